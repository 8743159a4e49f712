"""What a layer holds. The layer only shows it: a magnitude, or the rows near the current frame."""

from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.provenance import History
from napari_ulm.data.recording import Recording
from napari_ulm.io.maps import Map

ITEM = "ulm"
"""The key of the item in a layer's metadata."""


@dataclass(frozen=True, eq=False)
class Table:
    """Points or tracks, with the grid of the recording or simulation they came from, if known."""

    rows: pd.DataFrame
    frame_rate: float
    grid: Grid | None = None

    @property
    def linked(self) -> bool:
        return "track" in self.rows


@dataclass(frozen=True, eq=False)
class VesselMaps:
    """Vessel scores, 0 to 1, as acquisition goes on. It fills while the model runs.

    `maps[stop]` is reconstructed from the frames of `source` from `frames[0]` up to `stop`; the
    last stop is `frames[1]`.
    """

    source: Table
    grid: Grid
    frames: tuple[int, int]
    history: History = ()
    maps: dict[int, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.frames[1]

    def at(self, frame: int) -> Array:
        return self.maps[stop_at(sorted(self.maps), frame)]


def stop_at(stops: list[int], frame: int) -> int:
    """Return which of the rising `stops` to show at `frame`: the last that is complete by then."""
    return stops[max(bisect_right(stops, frame + 1) - 1, 0)]


Item = Recording | Table | Map | VesselMaps
Kind = Literal["image", "labels", "points", "tracks"]
