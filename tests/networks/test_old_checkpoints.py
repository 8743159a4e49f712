"""Checkpoints of format 1, one for each network, which every later release must run."""

from pathlib import Path

import pytest

import napari_ulm as ulm

FOLDER = Path(__file__).parents[1] / "fixtures" / "checkpoints-1"


@pytest.mark.parametrize("name", ["vessels", "dblink"])
def test_a_vessel_checkpoint_runs(name):
    tree = ulm.simulate_tree(frames=30, pixel_size=0.1)
    vessels = ulm.reconstruct_vessels(tree.tracks, tree.grid, 100, FOLDER / f"{name}.safetensors")
    assert vessels.shape == tree.grid.shape
    assert 0 <= vessels.min() < vessels.max() <= 1


@pytest.mark.parametrize(("name", "probe"), [("bubbles", "linear"), ("unet4d", "matrix")])
def test_a_bubble_checkpoint_runs(name, probe):
    rec = ulm.highpass_filter(ulm.simulate_recording(probe=probe, size=16, frames=12).recording)
    frames = ulm.enhance_bubbles(rec, FOLDER / f"{name}.safetensors").read()
    assert frames.shape == rec.shape
    assert 0 <= frames.min() <= frames.max() <= 1
