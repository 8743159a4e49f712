import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_ulm import Grid, reconstruct_vessels, simulate_tree
from napari_ulm.cli.main import main
from napari_ulm.data.table import between
from napari_ulm.evaluation.baselines import SIGMAS, Blur, tune_blur
from napari_ulm.evaluation.counts import Outcome
from napari_ulm.evaluation.inspection import largest_regions
from napari_ulm.evaluation.ranking import average_precision, best_cut
from napari_ulm.io.maps import read_map
from napari_ulm.io.points import write_points
from napari_ulm.processing.raster import draw_tracks
from napari_ulm.studies.vessel_scores import seconds_saved

SMALL = {"anatomy": "random", "field": 2.5, "trees": 4, "radius_scale": 0.25, "wander": 0.01}


@given(st.integers(0, 10**6))
def test_ranking_scores_equal_a_sweep_of_every_threshold(seed):
    rng = np.random.default_rng(seed)
    values, reference = rng.integers(6, size=40), np.append(rng.random(39) < 0.3, True)
    precision, recall = np.array(
        [
            (reference[values >= t].mean(), (values[reference] >= t).mean())
            for t in np.unique(values)
        ]
    ).T
    area = (precision * -np.diff(recall, append=0)).sum()
    assert average_precision(values, reference) == pytest.approx(area)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-9)
    assert best_cut(values, reference)[0] == pytest.approx(f1.max())


def test_the_tuned_blur_is_as_good_as_an_exhaustive_search():
    tree = simulate_tree(1, 20, 60, **SMALL)
    sums = draw_tracks(tree.tracks, tree.grid, 100)
    every = [Blur(source, s) for source in ("crossed", "crossings", "count") for s in SIGMAS[:18]]
    best = max(average_precision(blur.values(sums), tree.mask) for blur in every)
    tuned = tune_blur([sums], [tree.mask], "average_precision")
    assert average_precision(tuned.values(sums), tree.mask) == pytest.approx(best)


def test_seconds_saved_is_the_wait_for_the_same_recall():
    slow = {"method": "conventional ULM", "seconds": [1, 2, 4], "recall": [1 / 2, 3 / 4, 15 / 16]}
    quick = {"method": ["a", "b"], "seconds": 1, "recall": [7 / 8, 0.99]}
    scores = pd.concat([pd.DataFrame(slow), pd.DataFrame(quick)]).assign(region="order 9")
    assert seconds_saved(scores)["seconds_saved"].tolist() == pytest.approx([2, np.inf])


def test_regions_come_largest_first_with_their_box():
    outcomes = np.zeros((10, 10), np.uint8)
    outcomes[0, :2], outcomes[4:7, 5:9], outcomes[9] = Outcome.FP, Outcome.FP, Outcome.FN
    large, small = largest_regions(outcomes, Outcome.FP, Grid((10, 10), 2.0))
    assert (large.pixels, small.pixels) == (12, 2)
    assert [*large.low, *large.high] == [7, 9, 13, 17]


def test_evaluate_writes_every_figure_with_both_baselines(tmp_path):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items()]
    flags += ["--test-trees=2", "--tuning-trees=1", "--times", "1", "5", "--models", "default"]
    flags += ["--concentrations", "10", "20", "--box", "0", "1", "0", "3"]
    assert main(["evaluate", "vessels", str(tmp_path), *flags]) == 0
    assert {p.stem for p in tmp_path.glob("*.png")} == {
        "time",
        "regions",
        "orders",
        "concentration",
    }
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert set(scores["method"]) == {"default", "conventional ULM", "best-tuned blur"}
    counts = scores.set_index(["region", "bubbles", "method", "seconds"])[["tp", "fp", "fn"]]
    parts = counts.loc["large vessels"] + counts.loc["small vessels"]
    pd.testing.assert_frame_equal(parts, counts.loc["whole field"])
    masks = [simulate_tree(seed, 1, 1, **SMALL).mask for seed in range(2)]
    for region, rows in (("whole field", 999), ("drawn region", 50)):
        true = counts.loc[region]["tp"] + counts.loc[region]["fn"]
        assert set(true) == {sum(mask[:rows].sum() for mask in masks)}


def test_reconstruct_projects_3d_tracks_and_writes_a_map_and_a_report(tmp_path, capsys):
    tree = simulate_tree(1, 20, 200, **SMALL)
    write_points(tree.tracks.assign(y=0.5), source := tmp_path / "tracks.csv")
    command = ["reconstruct", str(source), str(tmp_path / "map.tif"), "--frames", "0", "120"]
    assert main(command) == 1
    assert "--project or --slab" in capsys.readouterr().err
    assert main([*command, "--slab", "0", "1", "--report", str(tmp_path / "report.png")]) == 0
    assert "best-tuned blur" in capsys.readouterr().out
    written = read_map(tmp_path / "map.tif")
    expected = reconstruct_vessels(between(tree.tracks, 0, 120), written.grid, 100)
    assert np.abs(written.array - expected).max() < 0.05
    assert written.history[-1]["model"] == "default"
    assert (tmp_path / "report.png").stat().st_size > 50_000
