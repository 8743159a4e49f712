"""Labelled bubbles, and the parts of a recording in which they are complete."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array
from napari_ulm.data.recording import Recording
from napari_ulm.data.table import between, check_points, positions, space_axes
from napari_ulm.evaluation.counts import Counts
from napari_ulm.evaluation.detections import count_outcomes, point_outcomes
from napari_ulm.processing.localize import localize

Box = tuple[int, int, Sequence[float], Sequence[float]]
"""Frames start:stop, and the low and high corners in mm."""

PIECE = 16  # frames


@dataclass(frozen=True)
class Reviewed:
    rec: Recording
    points: pd.DataFrame
    boxes: Sequence[Box]
    frames: Array
    """The reviewed frames to use, in order."""

    @classmethod
    def of(cls, rec: Recording, points: pd.DataFrame, boxes: Sequence[Box]) -> "Reviewed":
        check_points(points, allow_empty=True)
        if len(space_axes(points)) != rec.grid.ndim:
            raise UlmError("The labels and the recording differ in their axes; check both files.")
        covered = np.zeros(len(rec), bool)
        for start, stop, _, _ in boxes:
            covered[start:stop] = True
        return cls(rec, points, boxes, np.flatnonzero(covered))

    def split(self, share: float) -> tuple["Reviewed", "Reviewed"]:
        """Return the earlier frames, and the last `share` of them."""
        if len(self.frames) < 2:
            raise UlmError("Fine-tuning needs two reviewed frames or more; mark more as reviewed.")
        held = min(max(round(share * len(self.frames)), 1), len(self.frames) - 1)
        return replace(self, frames=self.frames[:-held]), replace(self, frames=self.frames[-held:])

    def spans(self) -> list[tuple[int, int]]:
        """Return short stretches, none across a break, that hold all the frames."""
        spans = []
        for start, stop in self.rec.chunks(PIECE):
            first, last = np.searchsorted(self.frames, [start, stop])
            if first < last:
                spans.append((int(self.frames[first]), int(self.frames[last - 1]) + 1))
        return spans

    def known(self, start: int, stop: int) -> Array:
        """Say for each pixel of frames `start:stop` whether it was reviewed."""
        grid = self.rec.grid
        mask = np.zeros((stop - start, *grid.shape), bool)
        for first, last, low, high in self.boxes:
            if first < stop and start < last:
                begin = np.ceil(grid.to_index(low)).clip(0).astype(int)
                end = (np.floor(grid.to_index(high)) + 1).clip(0).astype(int)
                mask[max(first - start, 0) : last - start, *map(slice, begin, end)] = True
        mask[~np.isin(np.arange(start, stop), self.frames)] = False
        return mask

    def bubbles(self, start: int, stop: int) -> tuple[Array, Array]:
        """Return the labels of frames `start:stop`: frames from `start`, and pixel positions."""
        rows = between(self.points, start, stop)
        return rows["frame"].to_numpy(int) - start, self.rec.grid.to_index(positions(rows))

    def counts(self, enhanced: Recording, start: int, stop: int) -> Counts:
        """Score the peaks of frames `start:stop` where they were reviewed, within 2 pixels."""
        grid, found = self.rec.grid, localize(enhanced, start=start, stop=stop)
        rows = point_outcomes(found, between(self.points, start, stop), 2 * np.array(grid.spacing))
        pixel = np.rint(grid.to_index(positions(rows))).clip(0, np.array(grid.shape) - 1)
        where = rows["frame"].to_numpy(int) - start, *pixel.astype(int).T
        return count_outcomes(rows[self.known(start, stop)[where]])
