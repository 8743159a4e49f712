import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_ulm import Grid, UlmError
from napari_ulm.data.table import make_points
from napari_ulm.processing.projection import project_tracks
from napari_ulm.processing.raster import draw_tracks

GRID = Grid((8, 12), (0.1, 0.05), (1.0, -0.2))


def track(indices, frames=None, grid=GRID, number=0):
    frames = np.arange(len(indices)) if frames is None else frames
    return make_points(frames, grid.to_mm(indices), track=number)


def test_a_line_carries_its_velocity_across_a_gap():
    sums = draw_tracks(track([[2, 1], [2, 4], [2, 10]], [0, 1, 3]), GRID, 200)
    assert np.argwhere(sums.count).tolist() == [[2, 1], [2, 4], [2, 10]]
    assert np.argwhere(sums.crossings).tolist() == [[2, x] for x in range(1, 11)]
    assert pytest.approx(np.tile([0, 30.0], (10, 1))) == sums.velocity[:, 2, 1:11].T
    assert sums.speed.sum() == pytest.approx(300)


def test_a_track_counts_once_in_a_pixel_and_tracks_are_not_joined():
    back_and_forth = track([[1, 1], [1, 3], [1, 1], [1, 3]])
    sums = draw_tracks(pd.concat([back_and_forth, track([[6, 9], [6, 10]], number=7)]), GRID, 100)
    assert (sums.crossings.max(), sums.crossings.sum(), sums.count.max()) == (1, 5, 2)


def test_a_wild_point_is_clipped_to_the_grid():
    sums = draw_tracks(track([[3, 2], [3, 1e12]]), GRID, 100)
    assert sums.crossings[3].tolist() == [0, 0] + [1] * 10


@given(st.integers(0, 10**6), st.sampled_from([(9, 14), (5, 7, 6)]))
def test_counts_are_a_histogram_and_lines_are_unbroken_in_any_row_order(seed, shape):
    from scipy.ndimage import label

    rng, grid = np.random.default_rng(seed), Grid(shape, 0.3, -1.0)
    index = rng.uniform(-0.5, np.array(shape) - 0.5, (6, len(shape)))
    table = track(index, grid=grid)
    sums = draw_tracks(table.sample(frac=1, random_state=seed), grid, 50)
    histogram = np.histogramdd(index, [np.arange(n + 1) - 0.5 for n in shape])[0]
    assert np.array_equal(sums.count, histogram)
    assert label(sums.crossings, np.ones((3,) * len(shape)))[1] == 1
    assert np.array_equal(sums.velocity, draw_tracks(table, grid, 50).velocity)


def test_a_slab_cuts_a_track_that_leaves_it():
    path = np.column_stack([np.arange(6.0), [0, 0, 5, 5, 0, 0], np.zeros(6)])
    tracks = make_points(np.arange(6), path, track=4)
    assert project_tracks(tracks).columns.tolist() == ["frame", "z", "x", "track"]
    slab = project_tracks(tracks, (-1, 1))
    assert (slab["z"].tolist(), slab["track"].tolist()) == ([0, 1, 4, 5], [0, 0, 1, 1])
    with pytest.raises(UlmError, match="y runs from 0 to 5"):
        project_tracks(tracks, (8, 9))
