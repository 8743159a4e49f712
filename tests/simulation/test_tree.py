"""The vessel simulator against the thesis's tables and against physics."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from napari_ulm import UlmError, simulate_tree
from napari_ulm.data.table import positions
from napari_ulm.processing.raster import sorted_points
from napari_ulm.simulation import renal
from napari_ulm.simulation.anatomy import Block, branching_trees, perfusing_tree
from napari_ulm.simulation.vessels import perfused, strahler_orders

SWC = "# a fork\n3 2 200 0 0 5 2\n1 2 0 0 0 10 -1\n2 2 100 0 0 10 1\n4 2 100 30 90 5 2\n"


def fork():
    """A root along z with a wide and a narrow daughter."""
    start, end = np.array([[0, 0], [1, 0], [1.0, 0]]), np.array([[1, 0], [2, -2], [2.0, 2]])
    radius = np.array([0.2, 0.2, 0.1])
    return perfused(
        start, end, radius, np.array([-1, 0, 0]), np.ones(3, int), 10, radius**4, radius**2
    )


def steps_of(tree):
    points = sorted_points(tree.tracks)
    return points.steps(tree.frame_rate)[np.diff(points.track, prepend=-1) == 0]


def test_segments_and_angles_follow_the_thesis():
    trees = [renal.renal_tree(np.random.default_rng(seed)) for seed in range(150)]
    assert np.bincount(trees[0].order)[3:].tolist() == [128, 64, 32, 16, 8, 4, 2, 1]
    for order, length, spread, radius in [(8, 5.983, 0.296, 0.1398), (3, 0.4373, 0.0636, 0.02987)]:
        lengths = np.concatenate([t.length[t.order == order] for t in trees])
        assert (lengths.mean(), lengths.std()) == pytest.approx((length, spread), rel=0.08)
        assert np.mean([t.radius[t.order == order] for t in trees]) == pytest.approx(radius, 0.02)
    heading = np.array([(t.end - t.start) @ [1, 1j] for t in trees])
    turns = np.abs(np.angle(heading[:, 1:] / heading[:, trees[0].parent[1:]]))
    assert (turns.mean(), turns.std()) == pytest.approx((np.pi / 6, np.pi / 24), rel=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_flow_is_conserved_at_every_fork(seed):
    rng = np.random.default_rng(seed)
    thesis = renal.renal_tree(rng)
    assert thesis.speed[0] == pytest.approx(10)
    gradient = thesis.speed / thesis.radius**2
    assert gradient[1::2] == pytest.approx(gradient[2::2])
    for tree in (thesis, branching_trees(rng, 3, 10, 0.1, 20).bent(0.2, rng)):
        flow = tree.speed * tree.radius**2
        onward = np.bincount(tree.parent + 1, flow, len(tree) + 1)[1:]
        assert onward[~tree.is_tip] == pytest.approx(flow[~tree.is_tip])


def test_bubbles_obey_poiseuille_and_the_path_rule():
    points = fork().flow(150, np.arange(3000) / 100, np.random.default_rng(0), flat=True)
    steps = points.steps(100)
    spawned = np.flatnonzero((np.diff(points.track, prepend=-1) != 0) & (points.frame > 0))[:-1]
    spawned = spawned[points.track[spawned + 1] == points.track[spawned]]
    assert not points.position[spawned, 0].any()
    r = points.position[spawned, 1] / 0.2
    assert steps.velocity[spawned, 0] == pytest.approx(10 * (1 - r**2))
    assert stats.kstest(r, lambda r: 0.5 + 0.75 * r - 0.25 * r**3).pvalue > 0.01
    ends = points.position[points.ends()[1][spawned]]
    assert (ends[ends[:, 0] > 1.5, 1] > 0).mean() == pytest.approx(0.2, abs=0.02)


def test_the_first_frame_is_uniform_along_the_path():
    z = fork().flow(4000, np.zeros(1), np.random.default_rng(0), flat=True).position[:, 0]
    assert (z < 0.8).mean() == pytest.approx(0.8 / (1 + np.sqrt(5)), abs=0.02)


def test_the_default_is_the_thesis_setting_and_is_seeded():
    tree = simulate_tree(seed=4)
    assert (tree.grid.shape, tree.frame_rate) == ((655, 1185), 100)
    assert tree.grid.spacing[0] == pytest.approx(0.02026, abs=1e-5)
    assert np.bincount(tree.tracks["frame"]).tolist() == [100] * 1500
    assert 0.045 < tree.mask.mean() < 0.065
    assert (
        tree.mask[tuple(np.rint(tree.grid.to_index(positions(tree.tracks))).astype(int).T)].mean()
        > 0.9
    )
    pd.testing.assert_frame_equal(tree.tracks, simulate_tree(seed=4).tracks)
    assert not np.array_equal(tree.orders, simulate_tree(seed=5, frames=1).orders)


def test_patches_hold_five_percent_vessel():
    rng = np.random.default_rng(0)
    masks = [renal.vessel_patch(renal.renal_tree(rng), 128, rng)[1] for _ in range(20)]
    assert all(mask.shape == (128, 128) and mask.mean() >= 0.05 for mask in masks)


def test_each_fault_has_the_size_it_is_given():
    def tree(**faults):
        return simulate_tree(1, 100, 300, **faults)

    clean = tree()
    truth, tracks = positions(clean.tracks), clean.tracks["track"].nunique()
    white = (positions(tree(localisation_error=0.01).tracks) - truth)[:, 0]
    slow = (positions(tree(wander=0.01, wander_frames=10).tracks) - truth)[:, 0]
    spiky = (positions(tree(localisation_error=0.01, spikes=0.1).tracks) - truth)[:, 0]
    assert (white.std(), slow.std()) == pytest.approx((0.01, 0.01), rel=0.25)
    assert abs(np.corrcoef(white[3:], white[:-3])[0, 1]) < 0.05
    assert np.corrcoef(slow[3:], slow[:-3])[0, 1] > 0.8
    assert stats.kurtosis(spiky) > 3 * stats.kurtosis(white)
    assert len(tree(missed=0.3).tracks) == pytest.approx(21_000, abs=2)
    assert len(tree(false_points=0.2).tracks) == pytest.approx(36_000, rel=0.02)
    assert tree(broken_links=0.05).tracks["track"].nunique() - tracks == pytest.approx(1500, 0.1)
    assert tree(broken_links=0.1, shortest_track=9).tracks["track"].value_counts().min() == 9
    jumps = [steps_of(tree(missed=0.3, wrong_links=reach)) for reach in (0, 3)]
    assert [np.hypot(*s.move.T).max() > 1 for s in jumps] == [False, True]
    assert np.hypot(*jumps[1].move.T).max() <= 3
    assert not tree(missed=0.3, wrong_links=3).tracks.duplicated(["track", "frame"]).any()


def test_the_pulse_swings_the_speed_at_the_heart_rate():
    steps = steps_of(simulate_tree(0, 100, 200, pulsatility=0.5, heart_rate=5))
    speed = np.bincount(steps.frame, np.hypot(*steps.velocity.T))[1:]
    beat = np.exp(2j * np.pi * 5 * np.arange(199) / 100)
    assert 2 * abs((speed * beat).sum()) / speed.sum() == pytest.approx(0.5, abs=0.05)


def test_curved_overlapping_trees_and_beds_carry_their_bubbles_inside():
    tree = simulate_tree(
        2, 200, 50, anatomy="random", field=5, trees=4, tortuosity=0.2, capillaries=80
    )
    index = np.floor(tree.grid.to_index(positions(tree.tracks)) + 0.5).astype(int)
    assert tree.mask[tuple(index.T)].mean() > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_a_bed_conserves_flow_and_carries_its_bubbles_inside(seed):
    rng = np.random.default_rng(seed)
    bed = perfusing_tree(rng, Block.random(rng, 2.0), 200, 0.03, 10.0, 0.1)
    flow, roots = bed.speed * bed.radius**2, bed.parent < 0
    assert 100 < bed.is_tip.sum() <= 200  # a branch that starts at a tip adds none
    fed = np.bincount(bed.parent[~roots], flow[~roots], len(bed))
    np.testing.assert_allclose(fed[~bed.is_tip], flow[~bed.is_tip])
    assert flow[bed.is_tip].sum() == pytest.approx(flow[roots].sum())
    tree = simulate_tree(seed, 100, 50, anatomy="bed", field=2, pixel_size=0.004, radius_scale=0.15)
    index = np.floor(tree.grid.to_index(positions(tree.tracks)) + 0.5).astype(int)
    assert tree.mask[tuple(index.T)].mean() > 0.9


def test_a_measured_tree_is_read_in_any_order(tmp_path):
    (path := tmp_path / "fork.swc").write_text(SWC, encoding="utf-8-sig")
    tree = simulate_tree(swc=path, frames=100, pixel_size=0.002)
    at = tree.grid.to_index([[0, 0.05], [0, 0.15], [0.05, 0.1], [0.05, 0.15]]).round().astype(int)
    assert tree.orders[tuple(at.T)].tolist() == [2, 1, 1, 0]
    assert strahler_orders(np.array([-1, 0, 0, 1, 1])).tolist() == [2, 2, 1, 1, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "no SWC tree"), ("a b c\n", "no SWC tree"), (SWC.replace("10 1\n", "10 3\n"), "loop")],
)
def test_a_bad_swc_file_names_its_fault(tmp_path, text, cause):
    (path := tmp_path / "bad.swc").write_text(text)
    with pytest.raises(UlmError, match=cause):
        simulate_tree(swc=path)


def test_too_many_points_are_refused_at_once():
    with pytest.raises(UlmError, match="over the limit"):
        simulate_tree(bubbles=10**6, frames=10**6)
