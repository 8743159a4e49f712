"""The shipped vessel models, through the public calls."""

import json
import tracemalloc

import numpy as np
import pytest
import safetensors.torch
import torch

import napari_ulm as ulm
from napari_ulm import Grid, UlmError, reconstruct_vessels, simulate_tree
from napari_ulm.data.table import between, positions
from napari_ulm.evaluation.baselines import tune_blur
from napari_ulm.evaluation.masks import mask_counts
from napari_ulm.evaluation.ranking import average_precision
from napari_ulm.networks import tiles
from napari_ulm.networks.checkpoints import WEIGHTS, write_checkpoint
from napari_ulm.networks.vessels import maps
from napari_ulm.networks.vessels.reconstruct import reconstruct_over_time
from napari_ulm.networks.vessels.settings import VESSEL_MODELS
from napari_ulm.processing.raster import draw_tracks

pytestmark = pytest.mark.filterwarnings("ignore:Most of the tracks")  # close-ups keep tests quick

BOTH = ["default", "dblink-dilated-velocity"]


@pytest.fixture(scope="module")
def tree():
    return simulate_tree(seed=0, frames=300)


@pytest.fixture(scope="module")
def crown(tree):
    return Grid((150, 200), tree.grid.spacing, tree.grid.to_mm([380, 480]))


@pytest.fixture(scope="module")
def blur_f1(tree):
    sums = draw_tracks(tree.tracks, tree.grid, 100)
    return mask_counts(tune_blur([sums], [tree.mask], "f1").mask(sums), tree.mask).f1


def blur_precision(tracks, grid, rate, reference):
    sums = draw_tracks(tracks, grid, rate)
    return average_precision(
        tune_blur([sums], [reference], "average_precision").values(sums), reference
    )


@pytest.mark.parametrize("model", sorted(set(VESSEL_MODELS) - set(BOTH)))
def test_models_that_see_only_counts_beat_conventional_ulm(tree, model):
    crossed = draw_tracks(tree.tracks, tree.grid, 100).crossings > 0
    vessels = reconstruct_vessels(tree.tracks, tree.grid, 100, model)
    assert mask_counts(vessels >= 0.5, tree.mask).f1 > mask_counts(crossed, tree.mask).f1 + 0.08


@pytest.mark.parametrize("model", BOTH)
def test_models_that_see_tracks_beat_a_blur_tuned_on_the_test_tree(tree, blur_f1, model):
    vessels = reconstruct_vessels(tree.tracks, tree.grid, frame_rate=100, model=model)
    assert (vessels.shape, vessels.dtype) == (tree.grid.shape, np.float32)
    assert 0 <= vessels.min() <= vessels.max() <= 1
    assert mask_counts(vessels >= 0.5, tree.mask).f1 > blur_f1


@pytest.mark.parametrize("model", BOTH)
def test_a_map_over_time_never_sees_later_frames(tree, crown, model):
    tracks = between(tree.tracks, 10)
    made = list(reconstruct_over_time(tracks, crown, 100, [5, 41, 115], model))
    assert not made[0].any()
    for stop, vessels in zip([41, 115], made[1:], strict=True):
        alone = reconstruct_vessels(between(tracks, 0, stop), crown, 100, model)
        assert np.array_equal(vessels, alone)


@pytest.mark.parametrize("model", BOTH)
def test_row_order_and_late_frame_numbers_change_nothing(tree, crown, model):
    untidy = tree.tracks.sample(frac=1, random_state=0)
    untidy = untidy.assign(frame=untidy["frame"] + 10**9, track=untidy["track"] * 7.0 - 3)
    expected = reconstruct_vessels(tree.tracks, crown, 100, model)
    assert np.array_equal(reconstruct_vessels(untidy, crown, 100, model), expected)


@pytest.mark.parametrize("model", BOTH)
def test_tiles_leave_no_seams(tree, model, monkeypatch):
    strip = Grid((96, 900), tree.grid.spacing, tree.grid.to_mm([300, 150]))
    whole = reconstruct_vessels(tree.tracks, strip, 100, model)
    monkeypatch.setattr(tiles, "TILE", 300)
    assert np.abs(reconstruct_vessels(tree.tracks, strip, 100, model) - whole).max() < 0.05


@pytest.mark.parametrize("spacing", [(0.04, 0.04), (0.004, 0.004), (0.012, 0.03)])
def test_any_grid_shows_the_same_vessels(tree, crown, spacing):
    shape = (np.array(crown.shape) * crown.spacing / spacing).astype(int)
    grid = Grid(shape, spacing, crown.origin)
    index = tree.grid.to_index(grid.to_mm(np.indices(shape).T)).round().astype(int).T
    vessels = reconstruct_vessels(tree.tracks, grid, 100)
    assert mask_counts(vessels >= 0.5, tree.mask[tuple(index)]).f1 > 0.7


def test_memory_beyond_the_table_does_not_grow_with_the_acquisition(crown):
    peaks = []
    for frames in (2000, 8000):
        tracks = simulate_tree(frames=frames).tracks
        tracemalloc.start()
        reconstruct_vessels(tracks, crown, 100)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 600_000 * 32  # one more copy of the added rows


def test_the_cover_changes_which_pixels_pass_the_cut_and_not_how_many(crown, monkeypatch):
    tracks = simulate_tree(frames=200, localisation_error=0.02).tracks
    covered = reconstruct_vessels(tracks, crown, 100) >= 0.5
    monkeypatch.setattr(maps, "COVER", 0.0)
    plain = reconstruct_vessels(tracks, crown, 100) >= 0.5
    assert (covered != plain).any()
    assert covered.sum() == pytest.approx(plain.sum(), rel=0.005)


def test_one_point_on_one_pixel_is_no_fault(tree):
    point = tree.tracks.iloc[:1]
    for model in BOTH:
        assert np.isfinite(
            reconstruct_vessels(point, Grid((1, 1), 0.02, positions(point)[0]), 100, model)
        )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.iloc[:0], "no tracks"),
        (lambda t: t.drop(columns="track"), "link them first"),
        (lambda t: t.assign(z=t["z"] + 50), "outside the grid"),
        (lambda t: t.assign(y=0.0), "projection or a slab"),
        (lambda t: t.assign(x=np.nan), "NaN"),
    ],
)
def test_unusable_tracks_name_the_cause(tree, change, cause):
    with pytest.raises(UlmError, match=cause):
        reconstruct_vessels(change(tree.tracks), tree.grid, 100)


def test_foreign_and_damaged_checkpoints_name_the_cause(tree, crown, tmp_path):
    shipped = (WEIGHTS / "vessels-default.safetensors").read_bytes()
    (tmp_path / "cut").write_bytes(shipped[: len(shipped) // 2])
    tensors = {"weight": torch.zeros(3)}
    safetensors.torch.save_file(tensors, tmp_path / "foreign", {"format": json.dumps("pt")})
    write_checkpoint(tmp_path / "bubbles", "bubbles", tensors, {})
    write_checkpoint(tmp_path / "unknown", "vessels", tensors, {"model": "x"})
    write_checkpoint(tmp_path / "unfit", "vessels", tensors, {"model": "default", "width": 1.0})
    causes = {"cut": "damaged", "foreign": "not a napari-ulm", "bubbles": "for bubbles"}
    for name, cause in (
        causes | {"unknown": "no known", "unfit": "not fit", "x": "no model"}
    ).items():
        with pytest.raises(UlmError, match=cause):
            reconstruct_vessels(tree.tracks, crown, 100, tmp_path / name)


def test_on_real_tracks_it_beats_the_best_blur(real_data):
    rat = real_data / "rat_brain/mb_ulm_4con.csv"
    rat = ulm.link(ulm.read_points(rat, 0.0986, {"z": "X", "x": "Z"}), 1000)
    mouse = ulm.read_points(real_data / "mouse_brain_tracks/LongEnsemble_1.mat", 0.035)
    for tracks, stop in ((rat, 200), (mouse, 1500)):
        grid, early = Grid.around(positions(tracks), 0.02), between(tracks, 0, stop)
        rest = draw_tracks(between(tracks, stop), grid, 1000).crossings > 0
        ours = average_precision(reconstruct_vessels(early, grid, 1000), rest)
        assert ours > blur_precision(early, grid, 1000, rest)


@pytest.mark.parametrize("name", ["seg1", "seg4"])
@pytest.mark.parametrize("frames", [30, 150])
def test_on_measured_trees_it_beats_the_best_blur(real_data, name, frames):
    tree = simulate_tree(swc=real_data / f"mouse_brain_vessels/{name}.swc", frames=frames)
    ours = average_precision(reconstruct_vessels(tree.tracks, tree.grid, 100), tree.mask)
    assert ours > blur_precision(tree.tracks, tree.grid, 100, tree.mask)
