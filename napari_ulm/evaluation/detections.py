"""Scores of detected bubbles against reference positions, paired one to one in each frame."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.table import positions, space_axes
from napari_ulm.evaluation.counts import Counts, Outcome


def pair_points(found: pd.DataFrame, truth: pd.DataFrame, radius: ArrayLike) -> tuple[Array, Array]:
    """Return the row numbers of the most pairs that lie within `radius`, and of those the nearest.

    `radius` is in mm, one number or one per axis.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching
    from scipy.spatial import KDTree

    if space_axes(found) != space_axes(truth):
        raise UlmError("One set of points is 2D and the other 3D; choose two of the same kind.")
    # In radii, with frames 2 apart so that no pair spans two of them.
    trees = [
        KDTree(np.column_stack([t["frame"].to_numpy(float) * 2, positions(t) / np.asarray(radius)]))
        for t in (found, truth)
    ]
    near = trees[0].sparse_distance_matrix(trees[1], 1.0, output_type="ndarray")
    i, j, distance = near["i"], near["j"], near["v"]
    # Most candidates have no rival, and the solver's time grows faster than their number.
    alone = (np.bincount(i)[i] == 1) & (np.bincount(j)[j] == 1)
    pairs = [(i[alone], j[alone])]
    rivals = np.flatnonzero(~alone)
    batch = found["frame"].to_numpy()[i[rivals]] // 64
    order = np.argsort(batch, kind="stable")
    for edges in np.split(rivals[order], np.flatnonzero(np.diff(batch[order])) + 1):
        if not len(edges):
            continue
        (rows, row), (columns, column) = (np.unique(k[edges], return_inverse=True) for k in (i, j))
        n, m = len(rows), len(columns)
        # Each row may instead stay unpaired, at a cost above that of any rearrangement.
        cost = np.r_[1 + distance[edges], np.full(n, 3.0 + n)]
        where = np.r_[row, np.arange(n)], np.r_[column, m + np.arange(n)]
        a, b = min_weight_full_bipartite_matching(coo_array((cost, where)).tocsr())
        pairs.append((rows[a[b < m]], columns[b[b < m]]))
    return np.concatenate([p[0] for p in pairs]), np.concatenate([p[1] for p in pairs])


def point_outcomes(found: pd.DataFrame, truth: pd.DataFrame, radius: ArrayLike) -> pd.DataFrame:
    """Return every found point and every missed true one, with its `outcome`."""
    hit, seen = pair_points(found, truth, radius)
    columns = ["frame", *space_axes(found)]
    outcome = np.full(len(found), int(Outcome.FP))
    outcome[hit] = Outcome.TP
    missed = truth[columns].iloc[np.delete(np.arange(len(truth)), seen)]
    parts = [found[columns].assign(outcome=outcome), missed.assign(outcome=int(Outcome.FN))]
    return pd.concat(parts, ignore_index=True)


def count_outcomes(outcomes: pd.DataFrame) -> Counts:
    """Count the rows of `point_outcomes`."""
    return Counts(*np.bincount(outcomes["outcome"], minlength=4)[1:].tolist())


def detection_counts(
    found: pd.DataFrame, truth: pd.DataFrame, grid: Grid, radius: float = 2.0, border: float = 3.0
) -> Counts:
    """Score as the 4D U-Net paper does, `radius` and `border` in voxels of `grid`.

    Pairing comes before the border is dropped, so a pair astride it is no false positive or miss.
    """
    outcomes = point_outcomes(found, truth, radius * np.array(grid.spacing))
    index = grid.to_index(positions(outcomes))
    inner = ((index >= border) & (index <= np.array(grid.shape) - 1 - border)).all(axis=1)
    return count_outcomes(outcomes[inner])
