"""The vessel reconstruction that the Compare dock shows, as plain values that a job can use."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array
from napari_ulm.data.table import between
from napari_ulm.evaluation.comparisons import MaskComparison
from napari_ulm.gui.items import VesselMaps, stop_at

if TYPE_CHECKING:
    from napari_ulm.gui.compare.dock import CompareDock


@dataclass(frozen=True)
class VesselView:
    """`result` as it is on screen: from the frames before `stop`, cut at `threshold`."""

    result: VesselMaps
    comparison: MaskComparison
    stop: int
    threshold: float

    @classmethod
    def of(cls, dock: "CompareDock") -> "VesselView":
        comparison, stop = masks_on_screen(dock)
        if dock.pairing is None or not isinstance(dock.pairing.result, VesselMaps):
            raise UlmError("Compare a vessel reconstruction first; Process or Hold out makes one.")
        return cls(dock.pairing.result, comparison, stop, dock.threshold)

    @property
    def values(self) -> Array:
        return self.result.maps[self.stop].astype("float32")

    @property
    def tracks(self) -> pd.DataFrame:
        return between(self.result.source.rows, self.result.frames[0], self.stop)

    @property
    def model(self) -> str:
        return str(self.result.history[-1]["model"])


def masks_on_screen(dock: "CompareDock") -> tuple[MaskComparison, int]:
    """Return the dock's comparison of two masks, and the stop that the time slider is at."""
    if not isinstance(comparison := dock.comparison, MaskComparison):
        raise UlmError("Compare a vessel map with a reference first.")
    return comparison, stop_at(comparison.stops, dock.frame)
