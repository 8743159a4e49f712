"""The settings of a simulated contrast recording."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from napari_ulm.data.errors import UlmError
from napari_ulm.data.settings import CheckedFields, Setting

MAX_VOXELS = 2**28

ProbeKind = Annotated[
    Literal["matrix", "linear"],
    Setting("matrix: 32 x 32 at 2 MHz, volumes; linear: 128 elements at 15 MHz, images"),
]
Size = Annotated[
    int | None, Setting("Voxels a side; automatic is 32 in 3D and 96 in 2D", ge=16, le=256)
]
Length = Annotated[int, Setting("Length of the recording, at 1000 Hz", "frames", ge=11)]
Count = Annotated[int, Setting("Bubbles in or near the field at any time", ge=0, le=2000)]
Vessels = Annotated[
    int, Setting("Vessels that carry the bubbles; 0 leaves them free", ge=0, le=500)
]
Slowest = Annotated[float, Setting("Lowest speed", "voxels/frame", ge=0, le=10, advanced=True)]
Fastest = Annotated[float, Setting("Highest speed", "voxels/frame", ge=0, le=10, advanced=True)]
Motion = Annotated[
    float, Setting("Tissue motion; 1 is 0.06 wavelengths", ge=0, le=3, advanced=True)
]
Noise = Annotated[float, Setting("Extra electronic noise", "dB", ge=-60, le=60, advanced=True)]
Aberration = Annotated[
    float, Setting("Root-mean-square delay of the skull", "periods", ge=0, le=1, advanced=True)
]
Attenuation = Annotated[
    float, Setting("Loss in the skull, there and back", "dB", ge=0, le=60, advanced=True)
]


@dataclass(frozen=True)
class BubbleScene(CheckedFields):
    """Everything about a simulated recording but its seed and its mixing coefficient."""

    probe: ProbeKind = "matrix"
    size: Size = None
    frames: Length = 48
    bubbles: Count = 12
    vessels: Vessels = 0
    slowest: Slowest = 1.0
    fastest: Fastest = 3.0
    tissue_motion: Motion = 1.0
    noise: Noise = 0.0
    aberration: Aberration = 0.05
    attenuation: Attenuation = 10.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.slowest > self.fastest:
            raise UlmError("The lowest speed is above the highest; swap them.")
        if self.frames * math.prod(self.shape) > MAX_VOXELS or (
            self.shape[0] > 96 and len(self.shape) == 3
        ):
            raise UlmError(
                f"{self.frames} frames of {self.shape} are over the limit of {MAX_VOXELS:,} voxels "
                "in all, or of 96 a side in 3D; use fewer frames or a smaller size."
            )

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size or 32,) * 3 if self.probe == "matrix" else (self.size or 96,) * 2
