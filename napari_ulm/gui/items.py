"""What a layer holds. The layer only shows it: a magnitude, or the rows near the current frame."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.provenance import History
from napari_ulm.data.recording import Recording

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
class Map:
    """One picture on `grid`. Integer `values` with `labels` set show as a Labels layer."""

    values: Array
    grid: Grid
    unit: str = ""
    history: History = ()
    labels: bool = False


@dataclass(frozen=True, eq=False)
class VesselMaps:
    """Vessel probability, 0 to 1, as acquisition goes on. It fills while the model runs.

    `maps[stop]` is reconstructed from the frames of `source` before `stop`.
    """

    source: Table
    grid: Grid
    history: History = ()
    maps: dict[int, Array] = field(default_factory=dict)

    def stop_at(self, frame: int) -> int:
        """Return the stop of the map to show at `frame`: the last one that is complete by then."""
        stops = sorted(self.maps)
        return stops[max(int(np.searchsorted(stops, frame + 1, "right")) - 1, 0)]

    def at(self, frame: int) -> Array:
        return self.maps[self.stop_at(frame)]


Item = Recording | Table | Map | VesselMaps
Kind = Literal["image", "labels", "points", "tracks"]
