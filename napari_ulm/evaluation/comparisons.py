"""A result held against a reference, ready to be scored at any threshold and any time."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.progress import Progress, quiet, tracked
from napari_ulm.data.table import check_points, positions
from napari_ulm.evaluation.counts import Counts
from napari_ulm.evaluation.detections import count_outcomes, point_outcomes
from napari_ulm.evaluation.masks import mask_outcomes

LEVELS = 100
"""A threshold is a whole number of hundredths of a comparison's `scale`."""
CURVE_POINTS = 100


class MaskComparison:
    """`maps[stop]`, made from the frames before `stop`, against a boolean mask on the same grid.

    A pixel is a vessel where its map is above the threshold. Only the boolean `region` counts.
    """

    def __init__(
        self,
        maps: Mapping[int, Array],
        reference: Array,
        region: Array | None = None,
        progress: Progress = quiet,
    ) -> None:
        self.stops = sorted(maps)
        self.region = np.ones(reference.shape, bool) if region is None else region
        self.reference = reference & self.region
        if not self.reference.any():
            raise UlmError("The reference has no vessel there; check its units and the region.")
        self.scale = max(1.0, *(float(np.nanmax(values)) for values in maps.values()))
        self._levels, self._above = {}, {}
        for stop in tracked(self.stops, progress):
            scaled = np.nan_to_num(np.asarray(maps[stop], np.float32)) * (LEVELS / self.scale)
            levels = np.ceil(scaled.clip(0, LEVELS)).astype(np.uint8) * self.region
            # Row 0 counts false and row 1 true positives, for every threshold at once.
            both = (levels + self.reference * np.uint8(LEVELS + 1)).ravel()
            seen = np.bincount(both, minlength=2 * (LEVELS + 1)).reshape(2, -1)
            self._levels[stop] = levels
            self._above[stop] = seen.sum(axis=1, keepdims=True) - seen.cumsum(axis=1)
        self._vessel_pixels = int(np.count_nonzero(self.reference))

    def counts(self, stop: int, threshold: float = 0.5) -> Counts:
        fp, tp = self._above[stop][:, self._level(threshold)].tolist()
        return Counts(tp, fp, self._vessel_pixels - tp)

    def outcomes(self, stop: int, threshold: float = 0.5) -> Array:
        """Return the `Outcome` of each pixel."""
        return mask_outcomes(self._levels[stop] > self._level(threshold), self.reference)

    def curve(self, threshold: float = 0.5) -> pd.DataFrame:
        """Return the scores of each map; `frame` is the last one that it was made from."""
        return pd.DataFrame(
            [{"frame": stop - 1, **self.counts(stop, threshold).row()} for stop in self.stops]
        )

    def _level(self, threshold: float) -> int:
        return min(max(round(threshold / self.scale * LEVELS), 0), LEVELS)


class PointComparison:
    """Found points against reference points, paired within `radius` mm in each frame.

    Points whose `score` is below the threshold are left out. Only the pixels of the boolean
    `region` on `grid` count; pairing comes first, so a pair astride its edge is no error.
    """

    def __init__(
        self,
        found: pd.DataFrame,
        reference: pd.DataFrame,
        radius: ArrayLike,
        region: tuple[Array, Grid] | None = None,
    ) -> None:
        check_points(found, allow_empty=True)
        check_points(reference)
        self.found, self.reference, self.radius, self.region = found, reference, radius, region
        self.scored = "score" in found and bool(found["score"].notna().any())
        self.scale = max(1.0, float(found["score"].max())) if self.scored else 1.0

    def outcomes(self, threshold: float = 0.0) -> pd.DataFrame:
        """Return every found point and every missed one, with its `outcome`."""
        cut = self.scored and threshold > 0
        # A point that a person added has no score, and always counts.
        found = self.found[~(self.found["score"] < threshold)] if cut else self.found
        outcomes = point_outcomes(found, self.reference, self.radius)
        if self.region is None:
            return outcomes
        mask, grid = self.region
        where = positions(outcomes)[:, [0, -1]] if grid.ndim == 2 else positions(outcomes)
        pixel = np.rint(grid.to_index(where)).astype(int).clip(0, np.array(grid.shape) - 1)
        inside: Array = grid.contains(where) & mask[tuple(pixel.T)]
        return outcomes[inside]

    def counts(self, threshold: float = 0.0) -> Counts:
        return count_outcomes(self.outcomes(threshold))


def point_curve(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Score `PointComparison.outcomes` in runs of frames; `frame` is each run's middle."""
    frames = outcomes["frame"].to_numpy()
    width = int(np.ptp(frames)) // CURVE_POINTS + 1 if len(frames) else 1
    runs, run = np.unique(frames // width, return_inverse=True)
    seen = np.bincount(run * 4 + outcomes["outcome"].to_numpy(), minlength=4 * len(runs))
    rows = [Counts(*counts[1:]).row() for counts in seen.reshape(-1, 4).tolist()]
    curve = pd.DataFrame(rows, columns=list(Counts().row()))
    return curve.assign(frame=runs * width + (width - 1) / 2)


def resample(values: Array, source: Grid, target: Grid) -> Array:
    """Return the nearest pixel of `values` for each pixel of `target`; zero outside `source`."""
    if source.ndim != target.ndim:
        raise UlmError("One of these maps is 2D and the other 3D; choose two of the same kind.")
    if source == target:
        return values
    picks = []
    for axis, size in enumerate(source.shape):
        at = target.origin[axis] + np.arange(target.shape[axis]) * target.spacing[axis]
        index = np.rint((at - source.origin[axis]) / source.spacing[axis])
        picks.append(index.clip(-1, size).astype(int) + 1)
    return np.asarray(np.pad(values, 1)[np.ix_(*picks)])
