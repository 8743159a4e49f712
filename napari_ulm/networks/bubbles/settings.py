"""What a bubble model is trained on. Importing this does not import torch."""

from dataclasses import dataclass
from typing import Annotated, Literal

from napari_ulm.data.settings import CheckedFields, Setting
from napari_ulm.networks.recipe import Recipe

RECIPES = {"default": Recipe(), "unet4d": Recipe(learning_rate=3e-4, schedule="plateau")}

BubbleModel = Annotated[
    str, Setting("A shipped model, or a checkpoint's path", suggestions=("default", "unet4d"))
]


@dataclass(frozen=True)
class BubbleTraining(CheckedFields):
    """The network to train; `Recipe` says for how long."""

    model: Annotated[Literal["default", "unet4d"], Setting("The architecture")] = "default"
    dimensions: Annotated[int, Setting("2 for images, 3 for volumes", ge=2, le=3)] = 3
    width: Annotated[
        int | None, Setting("Channels of the finest level; automatic is as shipped", ge=4, le=256)
    ] = None
    start: Annotated[
        str | None, Setting("Model or checkpoint whose weights to start from; automatic is random")
    ] = None
    recordings: Annotated[
        int, Setting("Recordings to simulate for unet4d", ge=2, advanced=True)
    ] = 40
    reuse: Annotated[
        int,
        Setting("Times that default sees each scene", ge=1, advanced=True),
    ] = 3
    pool: Annotated[
        int, Setting("Scenes kept to be seen again, at up to 20 MB each", ge=1, advanced=True)
    ] = 150
