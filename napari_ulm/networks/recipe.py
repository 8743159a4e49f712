"""The settings of a training run, shared by every network."""

from dataclasses import dataclass
from typing import Annotated, Literal

from napari_ulm.data.settings import CheckedFields, Setting


@dataclass(frozen=True)
class Recipe(CheckedFields):
    """How long and how fast to train. An epoch ends with a validation and a checkpoint."""

    epochs: Annotated[int, Setting("Most epochs to train", ge=1)] = 20
    steps_per_epoch: Annotated[int, Setting("Batches between validations", ge=1)] = 200
    batch_size: Annotated[int, Setting("Patches in a batch", ge=1)] = 4
    learning_rate: Annotated[float, Setting("Peak learning rate of AdamW", gt=0)] = 3e-3
    weight_decay: Annotated[float, Setting("Weight decay", ge=0, advanced=True)] = 1e-4
    beta1: Annotated[float, Setting("Adam's first moment", ge=0, le=0.999, advanced=True)] = 0.9
    schedule: Annotated[
        Literal["cosine", "plateau"],
        Setting("cosine: fall to 0 by the last epoch; plateau: a tenth when validation stalls"),
    ] = "cosine"
    patience: Annotated[
        int, Setting("Epochs without gain that make a plateau", ge=0, advanced=True)
    ] = 3
    stop_after: Annotated[
        int | None, Setting("Stop after this many epochs without gain", ge=1, advanced=True)
    ] = None
    seed: Annotated[int, Setting("Seed of the weights and the batches", ge=0, advanced=True)] = 0
    workers: Annotated[
        int,
        Setting(
            "Processes that make batches of bubbles",
            ge=0,
            le=256,
            advanced=True,
        ),
    ] = 0
