"""What can be chosen about a vessel model and its training. Importing this loads no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, get_args

from napari_ulm.data.settings import CheckedFields, Setting

Shipped = Literal["default", "dblink-base", "dblink-dilated", "dblink-dilated-velocity"]
Architecture = Literal[Shipped, "dblink-base-velocity"]
VESSEL_MODELS: tuple[str, ...] = get_args(Shipped)
Recurrence = Annotated[
    Literal["summed", "last", "every"],
    Setting(
        "DBlink only. summed: set the onward LSTM to add its maps up and train the rest; "
        "last, every: train through time, on the last output or on all"
    ),
]
Model = Annotated[
    str | Path, Setting("A shipped model, or the path of a checkpoint", suggestions=VESSEL_MODELS)
]


@dataclass(frozen=True)
class VesselTraining(CheckedFields):
    """Which network to train, and on what."""

    model: Annotated[Architecture, Setting("The network")] = "default"
    width: Annotated[
        float | None,
        Setting("Scales the channels; at 1 DBlink's head is the thesis's", gt=0, le=4),
    ] = None
    loss: Annotated[Literal["bce", "mse-tv"], Setting("Cross-entropy, or MSE + TV")] = "bce"
    tv_weight: Annotated[float, Setting("Weight of TV in mse-tv", ge=0, advanced=True)] = 0.01
    recurrence: Recurrence = "summed"
    lengths: Annotated[
        Literal["short", "uniform"],
        Setting("DBlink only: draw 1 to 50 maps uniformly, or with more short sequences"),
    ] = "short"
    recall_weight: Annotated[
        float,
        Setting(
            "DBlink only: in bce, vessel pixels weigh 1 + this / sqrt(maps), which puts the best "
            "F1 at the cut of 0.5",
            ge=0,
            le=10,
        ),
    ] = 1.0
    patch_size: Annotated[int, Setting("Side of a patch", "pixels", ge=32, le=512)] = 128
    patches: Annotated[int, Setting("DBlink only: patches in the training set", ge=1)] = 4000
    thesis_share: Annotated[
        float, Setting("default only: part of the patches from the thesis's trees", ge=0, le=1)
    ] = 0.45
    validation_trees: Annotated[int, Setting("Trees scored after each epoch", ge=1, le=100)] = 6
    optimiser: Annotated[Literal["muon", "adamw"], Setting("Optimiser", advanced=True)] = "muon"
    start_from: Annotated[
        Path | None, Setting("A checkpoint of the same network to continue from", advanced=True)
    ] = None
