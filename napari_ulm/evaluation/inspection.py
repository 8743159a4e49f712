"""Where to distrust a vessel map: far from any bubble, and in its largest disagreements."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.table import check_points, positions
from napari_ulm.evaluation.counts import Outcome


def support(predicted: Array, points: pd.DataFrame, grid: Grid) -> Array:
    """Return for each pixel of the boolean `predicted` the mm to the nearest observed bubble.

    Other pixels are NaN. Bubbles count by the pixel they were localised in.
    """
    from scipy.ndimage import distance_transform_edt

    check_points(points)
    at = positions(points)
    if at.shape[1] != grid.ndim or not (inside := grid.contains(at)).any():
        raise UlmError("None of these bubbles lies on the map; choose the tracks it was made from.")
    unseen = np.ones(grid.shape, bool)
    unseen[tuple(np.floor(grid.to_index(at[inside]) + 0.5).astype(int).T)] = False
    distance = distance_transform_edt(unseen, grid.spacing)
    return np.where(predicted, distance, np.nan).astype(np.float32)


@dataclass(frozen=True)
class Region:
    """Connected pixels of one outcome, within the box from `low` to `high` in mm."""

    pixels: int
    low: Array
    high: Array


def largest_regions(outcomes: Array, which: Outcome, grid: Grid, count: int = 50) -> list[Region]:
    """Return up to `count` connected regions of the overlay `outcomes`, the largest first."""
    from scipy.ndimage import find_objects, label

    labels, _ = label(outcomes == which)
    sizes, boxes = np.bincount(labels.ravel())[1:], find_objects(labels)
    return [
        Region(
            int(sizes[n]),
            grid.to_mm([side.start - 0.5 for side in boxes[n]]),
            grid.to_mm([side.stop - 0.5 for side in boxes[n]]),
        )
        for n in np.argsort(-sizes, kind="stable")[:count]
    ]
