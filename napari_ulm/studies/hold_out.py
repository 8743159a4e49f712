"""Checking a reconstruction with no truth: the first part of an acquisition against the rest."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.progress import Progress, part, quiet
from napari_ulm.data.settings import Setting, checked
from napari_ulm.data.table import between, check_points
from napari_ulm.evaluation.baselines import conventional
from napari_ulm.networks.vessels.reconstruct import reconstruct_vessels
from napari_ulm.networks.vessels.settings import Model
from napari_ulm.processing.raster import draw_tracks
from napari_ulm.studies.vessel_scores import score_methods

CAVEAT = "A vessel that no bubble visited in the rest of the acquisition counts as FP."
FirstPart = Annotated[
    float, Setting("Part of the acquisition to reconstruct from; the rest checks it", gt=0, le=0.99)
]


@dataclass(frozen=True)
class HoldOut:
    """`vessels` comes from the tracks `seen`; `reference` is what the later tracks cross."""

    seen: pd.DataFrame
    vessels: Array
    reference: Array
    scores: pd.DataFrame


def split_frames(tracks: pd.DataFrame, first_part: float) -> tuple[int, int]:
    """Return the start and stop of the frames to reconstruct from."""
    check_points(tracks, linked=True)
    first, last = int(tracks["frame"].min()), int(tracks["frame"].max())
    if first == last:
        raise UlmError("These tracks span one frame, which leaves none to hold out.")
    return first, min(first + max(1, round(first_part * (last + 1 - first))), last)


def even_stops(start: int, stop: int, count: int) -> list[int]:
    """Return up to `count` stops at even steps after `start`, ending with `stop`."""
    return sorted({int(n) for n in np.ceil(np.linspace(start, stop, count + 1)[1:])})


@checked
def hold_out(
    tracks: pd.DataFrame,
    grid: Grid,
    frame_rate: float,
    first_part: FirstPart = 0.25,
    model: Model = "default",
    times: Annotated[int, Setting("Points on the curve of agreement", ge=1, le=100)] = 4,
    progress: Progress = quiet,
) -> HoldOut:
    """Score `model`, conventional ULM and the best blur against the rest of the tracks."""
    start, stop = split_frames(tracks, first_part)
    seen = between(tracks, start, stop)
    vessels = reconstruct_vessels(seen, grid, frame_rate, model, part(progress, 0, 0.1))
    reference = conventional(draw_tracks(between(tracks, stop), grid, frame_rate))
    stops = even_stops(start, stop, times)
    scores = score_methods(
        seen, grid, frame_rate, reference, stops, [model], progress=part(progress, 0.1, 1)
    )
    return HoldOut(seen, vessels, reference, scores)
