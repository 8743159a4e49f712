"""Checkpoints of each released format, which every later release must run."""

import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import napari_ulm as ulm
from napari_ulm.networks.bubbles.models import load_model
from napari_ulm.networks.bubbles.settings import BubbleTraining
from napari_ulm.networks.bubbles.training import train_bubbles
from napari_ulm.networks.recipe import Recipe

FOLDER = Path(__file__).parents[1] / "fixtures" / "checkpoints-1"


@pytest.mark.parametrize("name", ["vessels", "dblink"])
def test_a_vessel_checkpoint_runs(name):
    tree = ulm.simulate_tree(frames=30, pixel_size=0.1)
    vessels = ulm.reconstruct_vessels(tree.tracks, tree.grid, 100, FOLDER / f"{name}.safetensors")
    assert vessels.shape == tree.grid.shape
    assert 0 <= vessels.min() < vessels.max() <= 1


@pytest.mark.parametrize(
    ("name", "probe"),
    [
        ("bubbles", "linear"),
        ("unet4d", "matrix"),
        ("../checkpoints-2/bubbles", "linear"),
        ("../checkpoints-3/bubbles", "linear"),
    ],
)
def test_a_bubble_checkpoint_runs(name, probe):
    rec = ulm.highpass_filter(ulm.simulate_recording(probe=probe, size=16, frames=12).recording)
    frames = ulm.enhance_bubbles(rec, FOLDER / f"{name}.safetensors").read()
    assert frames.shape == rec.shape
    assert 0 <= frames.min() <= frames.max() <= 1


@pytest.mark.parametrize("version", [1, 2])
def test_a_network_keeps_its_weights_and_ignores_the_inputs_that_it_never_saw(version):
    path = FOLDER.with_name(f"checkpoints-{version}") / "bubbles.safetensors"
    stored, weight = load_file(path)["enter.weight"], load_model(path, 2).network.enter.weight
    opinions, known, later = weight.tensor_split([6, 6 + stored.shape[1]], dim=1)
    assert torch.equal(known, stored)
    assert not opinions.any()
    assert not later.any()


@pytest.mark.parametrize("version", [1, 3])
def test_a_run_resumes(tmp_path, version):
    state = FOLDER.with_name(f"checkpoints-{version}") / "bubbles-state.safetensors"
    shutil.copy(state, tmp_path / "state.safetensors")
    begun = []
    recipe = Recipe(epochs=2, steps_per_epoch=2, batch_size=1)
    train_bubbles(BubbleTraining(dimensions=2, width=4), recipe, tmp_path, on_epoch=begun.append)
    assert [epoch["epoch"] for epoch in begun] == [2]


def test_an_old_run_saves_its_new_epochs_though_the_scenes_have_become_harder(tmp_path):
    shutil.copy(FOLDER / "bubbles-state.safetensors", tmp_path / "state.safetensors")
    recipe = Recipe(epochs=2, steps_per_epoch=2, batch_size=1)
    curves = train_bubbles(BubbleTraining(dimensions=2, width=4), recipe, tmp_path)
    assert curves["score"][1] < curves["score"][0]
    assert load_model(tmp_path / "model.safetensors", 2).info["trained"]["epoch"] == 2
