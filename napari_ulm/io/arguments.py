"""The settings that say how to read a file, for those that do not say it themselves."""

from typing import Annotated

from napari_ulm.data.settings import Setting

PerAxis = tuple[float, ...] | float | None

Spacing = Annotated[PerAxis, Setting("Pixel size: one number, or one for each of z, [y,] x", "mm")]
Origin = Annotated[PerAxis, Setting("Position of the first pixel", "mm", advanced=True)]
FrameRate = Annotated[float | None, Setting("Frames acquired each second", "Hz", gt=0)]
Axes = Annotated[str | None, Setting("Order of the stored axes, such as zxt or tzyx")]
VariableName = Annotated[str | None, Setting("Which variable or dataset, if there are several")]
Crop = Annotated[
    tuple[int, ...] | None, Setting("Start and stop along each of z, [y,] x", "pixels")
]
Contiguous = Annotated[bool, Setting("The scanner did not pause between blocks")]
SkipMissing = Annotated[bool, Setting("Accept gaps in the numbers of the blocks")]
