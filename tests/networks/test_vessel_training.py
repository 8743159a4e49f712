import numpy as np
import pandas as pd
import pytest
import torch

from napari_ulm import Grid, UlmError, reconstruct_vessels, simulate_tree
from napari_ulm.cli.main import main
from napari_ulm.networks.muon import Muon
from napari_ulm.networks.vessels import training as vessel_training
from napari_ulm.networks.vessels.inputs import Quality, draw_features, mirrored
from napari_ulm.networks.vessels.settings import VesselTraining
from napari_ulm.processing.raster import Points, sorted_points
from napari_ulm.studies.vessel_tuning import Tuning, tune_dblink

ROOT = Grid((48, 48), 0.02026, (0.0, 11.5))


@pytest.fixture(autouse=True)
def small_validation(monkeypatch):
    """Whole trees take seconds to score."""

    def small(seed):
        return simulate_tree(seed, 5, pixel_size=0.5)

    monkeypatch.setattr(vessel_training, "simulate_tree", small)


def train(folder, *flags):
    return main(
        ["train", "vessels", str(folder), "--patch-size=32", "--validation-trees=1", *flags]
    )


def test_dblink_learns_resumes_and_continues_through_time(tmp_path, capsys):
    flags = "--model=dblink-base", "--patches=4", "--steps-per-epoch=12", "--learning-rate=0.02"
    assert train(tmp_path, *flags, "--epochs=1") == train(tmp_path, *flags, "--epochs=3") == 0
    assert capsys.readouterr().out.count("epoch 1:") == 1
    loss = pd.read_csv(tmp_path / "curves.csv")["loss"]
    assert loss[2] < 0.8 * loss[0]
    start = f"--start-from={tmp_path / 'model.safetensors'}"
    more = "--recurrence=every", "--loss=mse-tv", "--epochs=1", "--steps-per-epoch=1"
    assert train(tmp_path / "more", *flags, start, *more) == 0
    tracks = simulate_tree(frames=90).tracks
    models = (tmp_path / "model.safetensors", tmp_path / "more/model.safetensors")
    assert not np.array_equal(*(reconstruct_vessels(tracks, ROOT, 100, model) for model in models))
    assert train(tmp_path / "other", start) == 1
    assert "train that same model" in capsys.readouterr().err


def test_the_compact_network_trains_and_its_checkpoint_runs(tmp_path):
    flags = "--width=0.25", "--epochs=2", "--steps-per-epoch=12", "--batch-size=2"
    assert train(tmp_path, *flags, "--thesis-share=1") == 0
    loss = pd.read_csv(tmp_path / "curves.csv")["loss"]
    assert loss[1] < loss[0]
    tracks = simulate_tree(frames=30).tracks
    assert reconstruct_vessels(tracks, ROOT, 100, tmp_path / "model.safetensors").std() > 0


def test_mse_tv_is_the_thesis_equations():
    y, mask = np.random.default_rng(0).random((2, 2, 1, 5, 6))
    variation = sum(
        ((y[..., i + 1, j] - y[..., i, j]) ** 2 + (y[..., i, j + 1] - y[..., i, j]) ** 2).sum()
        for i in range(4)
        for j in range(5)
    )
    settings = VesselTraining(loss="mse-tv", tv_weight=0.3)
    loss = vessel_training.mask_loss(torch.tensor(y).logit(), torch.tensor(mask), settings)
    assert loss.item() == pytest.approx(((y - mask) ** 2).mean() + 0.3 * 2 * variation / 60)


def test_a_muon_step_moves_every_direction_alike():
    weight = torch.zeros(8, 20, requires_grad=True)
    weight.grad = torch.eye(8, 20) * torch.logspace(0, -1.5, 8)[:, None]
    Muon([weight]).step()
    sizes = torch.linalg.svdvals(weight.detach())
    assert sizes.min() > 0.5 * sizes.max()


@pytest.mark.parametrize("axis", [0, 1])
def test_mirroring_the_tracks_mirrors_the_features(axis):
    points = sorted_points(simulate_tree(frames=60, localisation_error=0.02).tracks)
    position = points.position.copy()
    position[:, axis] = ROOT.to_mm([[0, 0], [47, 47]]).sum(axis=0)[axis] - position[:, axis]
    plain, other = (
        draw_features(p, ROOT, 100, Quality.of(points, 100), 1.0)
        for p in (points, Points(points.track, points.frame, position))
    )
    assert np.abs(mirrored(other, (axis,)) - plain).max() < 1e-3 < plain.max(axis=(0, 1)).min()


def test_the_tracks_error_is_measured_despite_wrong_links():
    tree = simulate_tree(frames=200, localisation_error=0.01, missed=0.1, wrong_links=2)
    assert Quality.of(sorted_points(tree.tracks), 100).error == pytest.approx(0.01, rel=0.25)


def test_tuning_runs_three_studies_and_resumes(tmp_path):
    small = {"epochs": 1, "patches": 1, "patch_size": 32, "width": 1 / 64, "validation_trees": 1}

    def interrupt(fraction):
        if fraction > 0.4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune_dblink(tmp_path, Tuning(1, recurrence="summed", **small), interrupt)
    (first,) = tmp_path.glob("S-1*/*/model.safetensors")
    written = first.stat().st_mtime_ns
    best = tune_dblink(tmp_path, Tuning(1, recurrence="summed", **small))
    assert first.stat().st_mtime_ns == written
    assert best["study"].tolist() == ["S-1", "S-2", "S-3"]
    assert best["model"][2].endswith("velocity")
    assert best["learning_rate"].between(2e-4, 2e-3).all()
    assert all(path.is_file() for path in best["checkpoint"])
    with pytest.raises(UlmError, match="other settings"):
        tune_dblink(tmp_path, Tuning(1, **small))
