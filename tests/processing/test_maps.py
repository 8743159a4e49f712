import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_ulm as ulm
from napari_ulm.data.table import between, make_points, positions
from napari_ulm.processing.maps import MapSums, Saturation, map_grid, saturation_curve, track_maps
from napari_ulm.processing.raster import draw_tracks
from napari_ulm.processing.smoothing import smooth_tracks
from tests.processing.spots import as_table, drifting


def straight(start, velocity, frames, track=0, rate=100):
    frames = np.asarray(frames)
    position = np.asarray(start) + np.outer((frames - frames[0]) / rate, velocity)
    return make_points(frames, position, track=np.full(len(frames), track))


@given(st.integers(2, 25), st.sets(st.integers(0, 40), min_size=2))
def test_smoothing_fits_a_line_to_the_nearest_points(window, frames):
    frames = np.array(sorted(frames))
    position = np.random.default_rng(window).random((len(frames), 3))
    others = (
        straight((9, 9, 9), (1, 2, 3), [5, 6, 9], track=-1),
        straight((0, 0, 0), (0, 0, 0), [3], 8),
    )
    table = pd.concat([make_points(frames, position, track=4), *others]).sample(
        frac=1, random_state=0
    )
    smooth = smooth_tracks(table, 100, window)
    np.testing.assert_allclose(smooth[["vz", "vy", "vx"]][:3], [[1, 2, 3]] * 3)
    assert smooth.iloc[-1][["vz", "vy", "vx"]].isna().all()
    for i, row in enumerate(smooth[smooth["track"] == 4].itertuples()):
        nearest = sorted(range(len(frames)), key=lambda j, i=i: (abs(j - i), j))[:window]
        line = np.polyfit(frames[nearest], position[nearest, 1], 1)
        assert (row.y, row.vy) == pytest.approx((np.polyval(line, frames[i]), 100 * line[0]))


def test_maps_of_straight_vessels_are_in_real_units():
    grid = ulm.Grid((21, 41), 0.1)
    vessels = [
        straight((0.5, 0), (0, 40), range(11)),
        straight((0.5, 0), (0, 20), range(5, 26), track=1),
        straight((2, 3), (-10, 0), range(11), track=2),
    ]
    maps = track_maps(pd.concat(vessels), grid, 100)
    assert [image.unit for image in maps.values()] == ["tracks", "mm/s", "mm/s", "degrees"]
    density, speed, axial, direction = (image.array for image in maps.values())
    np.testing.assert_array_equal(density[5], 2)
    assert density.sum() == 2 * 41 + 11
    np.testing.assert_allclose([speed[5, 7], speed[15, 30], speed[0, 0]], [30, 10, 0], rtol=1e-5)
    np.testing.assert_allclose([axial[5, 7], axial[15, 30]], [0, -10], rtol=1e-5)
    np.testing.assert_allclose(direction[[5, 15, 0], [7, 30, 0]], [0, -90, np.nan])


@pytest.mark.parametrize("shape", [(20, 30), (8, 9, 10)])
def test_saturation_is_the_area_drawn_so_far_and_batches_add_up(shape):
    tracks, grid = as_table(drifting(shape, 450, 4, 0)), ulm.Grid(shape, 1.0).refined(2)
    curve = saturation_curve(tracks, grid, 50)
    assert curve.iloc[-1][["frames", "time_s", "fraction"]].tolist() == [450, 9, 1]
    for stop, _, size, _ in curve[::40].itertuples(index=False):
        drawn = draw_tracks(between(tracks, 0, stop), grid, 50).crossings
        assert size == np.count_nonzero(drawn) * 0.5 ** len(shape)
    sums, saturation = MapSums(grid, 50), Saturation(grid, 50, 450)
    for _, batch in tracks.groupby(tracks["track"] % 2):
        sums.add(batch)
        saturation.add(batch)
    pd.testing.assert_frame_equal(saturation.curve(), curve)
    for name, image in track_maps(tracks, grid, 50).items():
        np.testing.assert_allclose(sums.maps()[name].array, image.array, atol=1e-2)
    assert grid.contains(positions(tracks)).all()


def test_the_automatic_grid_is_a_tenth_of_a_pixel_where_that_fits():
    assert map_grid(ulm.Grid((78, 118), 0.1)).shape == (780, 1180)
    assert map_grid(ulm.Grid((64, 64, 64), 0.1)).shape == (256, 256, 256)
    with pytest.raises(ulm.UlmError, match="limit"):
        map_grid(ulm.Grid((64, 64, 64), 0.1), refine=20)
