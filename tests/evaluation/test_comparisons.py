from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_ulm as ulm
from napari_ulm.data.table import make_points
from napari_ulm.evaluation.comparisons import MaskComparison, PointComparison, point_curve, resample
from napari_ulm.evaluation.counts import Counts
from napari_ulm.evaluation.detections import detection_counts, pair_points

seeds = st.integers(0, 2**31)


@given(seeds, st.integers(0, 100))
def test_mask_scores_equal_a_direct_count(seed, level):
    rng = np.random.default_rng(seed)
    values, truth, region = rng.random((20, 30)), *(rng.random((2, 20, 30)) < 0.6)
    comparison, found = MaskComparison({5: values}, truth, region), values > level / 100
    direct = [(a & b & region).sum() for a, b in [(found, truth), (found, ~truth), (~found, truth)]]
    assert comparison.counts(5, level / 100) == Counts(*direct)
    drawn = np.bincount(comparison.outcomes(5, level / 100).ravel(), minlength=4)
    assert drawn[1:].tolist() == direct


@given(seeds, st.integers(0, 5), st.integers(0, 5))
def test_pairing_finds_as_many_pairs_as_trying_every_way(seed, n, m):
    rng = np.random.default_rng(seed)
    a, b = rng.random((n, 2)) * 2, rng.random((m, 2)) * 2
    near = np.zeros((5, 5), bool)
    near[:n, :m] = np.linalg.norm(a[:, None] - b, axis=2) <= 0.8
    most = max(near[range(5), order].sum() for order in permutations(range(5)))
    i, j = pair_points(make_points(np.zeros(n), a), make_points(np.zeros(m), b), 0.8)
    assert len(set(i)) == len(set(j)) == len(i) == most
    assert near[i, j].all()


def test_points_pair_only_within_a_frame_and_above_the_threshold():
    where = np.array([[1.0, 1], [2, 2], [3, 3]])
    found = make_points([0, 1, 2], where, score=[0.9, 0.3, np.nan])
    comparison = PointComparison(found, make_points([0, 1, 3], where + 0.05), 0.1)
    assert comparison.counts() == Counts(2, 1, 1)
    assert comparison.counts(0.5) == Counts(1, 1, 2)
    assert point_curve(comparison.outcomes())["f1"].tolist() == [1, 1, 0, 0]


def test_a_pair_astride_the_border_is_no_error():
    found, truth = (make_points([0], np.array([[z, 8.0]])) for z in (2.9, 3.1))
    assert detection_counts(found, truth, ulm.Grid((16, 16), 1.0)) == Counts()


def test_scores_follow_their_definitions():
    counts = Counts(6, 2, 4)
    assert (counts.precision, counts.recall) == (0.75, 0.6)
    assert counts.f1 == pytest.approx(2 / (1 / 0.75 + 1 / 0.6))


def test_resampling_keeps_positions_in_mm():
    coarse, values = ulm.Grid((3, 4), (0.2, 0.5), (1, -1)), np.arange(12).reshape(3, 4)
    fine = resample(values, coarse, coarse.refined(3))
    np.testing.assert_array_equal(fine, np.kron(values, np.ones((3, 3))))
    shifted = resample(values, coarse, ulm.Grid((3, 4), (0.2, 0.5), (1.2, -1)))
    np.testing.assert_array_equal(shifted, [*values[1:], [0] * 4])
