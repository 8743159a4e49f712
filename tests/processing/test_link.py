from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

import napari_ulm as ulm
from napari_ulm.data.table import make_points, positions
from tests.processing.spots import as_table, drifting

METHODS = ["optimal", "trackpy"]


def along_x(frames, x=None):
    x = np.asarray(frames if x is None else x, float)
    return make_points(frames, np.column_stack([np.zeros(len(x)), x]))


def chains(tracks, column="frame"):
    return sorted(list(values) for _, values in tracks.groupby("track")[column])


def links(tracks, column="row"):
    return {pair for chain in chains(tracks, column) for pair in pairwise(chain)}


@given(
    st.integers(1, 70),
    st.integers(1, 70),
    st.sampled_from([2, 3]),
    st.floats(0.2, 15),
    st.booleans(),
)
def test_links_cost_what_a_dense_optimal_assignment_does(n, m, ndim, gate, on_a_lattice):
    position = np.random.default_rng(n * m).random((n + m, ndim)) * 10
    position = position.round() if on_a_lattice else position
    linked = positions(ulm.link(make_points([0] * n + [1] * m, position), 1, gate))
    steps = ((linked[::2] - linked[1::2]) ** 2).sum(axis=1)
    cost = np.c_[((position[:n, None] - position[n:]) ** 2).sum(axis=-1), np.full((n, n), gate**2)]
    assert steps.sum() + (n - len(steps)) * gate**2 == pytest.approx(
        cost[linear_sum_assignment(cost)].sum()
    )


def test_both_methods_agree_on_shuffled_rows_and_keep_other_columns():
    points = as_table(drifting((30, 30, 30), 25, 60, 0, speed=0.5)).drop(columns="track")
    points = points.assign(row=np.arange(len(points)), note="seen").sample(frac=0.9, random_state=0)
    optimal, theirs = (ulm.link(points, 100, 200, method=method) for method in METHODS)
    assert links(optimal) == links(theirs)
    assert list(optimal) == [*points, "track"]
    np.testing.assert_array_equal(positions(optimal), positions(points.loc[optimal["row"]]))


@pytest.mark.parametrize("method", METHODS)
def test_empty_frames_are_time_passing_and_no_track_crosses_a_break(method):
    points = along_x([0, 1, 3, 4, 10**9, 10**9 + 1], [0] * 6)
    far = [10**9, 10**9 + 1]
    assert chains(ulm.link(points, 1, 1, method=method)) == [[0, 1], [3, 4], far]
    assert chains(ulm.link(points, 1, 1, 1, method=method)) == [[0, 1, 3, 4], far]
    assert chains(ulm.link(points, 1, 1, 1, 3, method=method)) == [[0, 1, 3, 4]]
    points.attrs["breaks"] = (2,)
    assert chains(ulm.link(points, 1, 1, 1, method=method)) == [[0, 1], [3, 4], far]
    assert chains(ulm.link(points, 1, 1, 1, method=method, breaks=())) == [[0, 1, 3, 4], far]


def test_the_gate_is_a_speed_so_it_widens_over_a_gap():
    points = along_x([0, 1, 4, 5])
    assert chains(ulm.link(points, 50, 51, max_gap=2)) == [[0, 1, 4, 5]]
    assert ulm.link(points, 50, 49, max_gap=2).empty
    assert chains(ulm.link(points, 50, 49, min_length=1)) == [[0], [1], [4], [5]]


def test_thousands_a_frame_link_truly_but_are_too_many_for_trackpy():
    truth = as_table(drifting((200, 200), 6, 5000, 0, speed=0.1)).rename(columns={"track": "true"})
    tracks = ulm.link(truth, 1, 4)
    assert np.mean([a == b for a, b in links(tracks, "true")]) > 0.95
    with pytest.raises(ulm.UlmError, match="too crowded for trackpy"):
        ulm.link(truth, 1, 4, method="trackpy")


def test_empty_and_bad_tables():
    assert list(ulm.link(along_x([]), 1, 1)) == ["frame", "z", "x", "track"]
    with pytest.raises(ulm.UlmError, match="NaN"):
        ulm.link(along_x([0, 1], [0, np.nan]), 1, 1)
    with pytest.raises(ulm.UlmError, match="max_speed cannot be"):
        ulm.link(along_x([0, 1]), 1, 0)
    with pytest.raises(ulm.UlmError, match="too large"):
        ulm.link(along_x([0, 1, 1], [0, 1e308, -1e308]), 1, 1)
    crowd = as_table(drifting((9, 9), 2, 20_000, 0))
    with pytest.raises(ulm.UlmError, match="check the units"):
        ulm.link(crowd, 1, 1000)


def test_real_rat_brain_has_matlabs_short_links(real_data):
    points = pd.read_csv(real_data / "rat_brain" / "mb_ulm_4con.csv")
    points = points.rename(columns={"X": "z", "Z": "x", "ImageIndex": "frame"})
    matlab = pd.read_csv(real_data / "rat_brain" / "tracks_original.csv")
    matlab.columns = ["track", "index", "z", "x", "frame"]

    def short_links(tracks):
        here = tracks[["frame", "z", "x"]].to_numpy().round(3)
        move = np.diff(here, axis=0)
        short = (np.diff(tracks["track"]) == 0) & (move[:, 0] == 1) & (np.hypot(*move.T[1:]) < 0.5)
        return set(map(tuple, np.c_[here[:-1], here[1:]][short]))

    theirs, ours = short_links(matlab), short_links(ulm.link(points, 1, 2))
    print(f"{len(theirs & ours)} of {len(theirs)}")
    assert len(theirs) > 30_000
    assert len(theirs & ours) >= 0.98 * len(theirs)


@pytest.mark.parametrize(("speed", "gate"), [(0.02, 100), (0.4, 640)])
def test_the_automatic_gate_follows_fast_bubbles_but_not_noise(speed, gate):
    rng = np.random.default_rng(0)
    start, heading = rng.random((10, 2)) * 30, rng.normal(size=(10, 2))
    paths = start + np.arange(30)[:, None, None] * speed * heading / np.hypot(*heading.T)[:, None]
    frames = np.repeat(np.arange(30), 10)
    tracks = ulm.link(make_points(frames, paths.reshape(-1, 2)), 1000)
    assert tracks["track"].value_counts().tolist() == [30] * 10
    assert tracks.attrs["history"][-1]["max_speed"] == gate
    unrelated = ulm.link(make_points(frames, rng.random((300, 2)) * 30), 1000)
    assert unrelated.attrs["history"][-1]["max_speed"] == 100
