"""The networks on a real CUDA device, against the CPU. These are skipped where there is none."""

import numpy as np
import pandas as pd
import pytest
import torch

import napari_ulm as ulm
from napari_ulm.cli.main import main
from napari_ulm.networks.bubbles.cellnet import HALO_CELLS
from napari_ulm.networks.bubbles.features import channel_count
from napari_ulm.networks.bubbles.models import load_model
from napari_ulm.networks.memory import Runner
from napari_ulm.networks.vessels.settings import VESSEL_MODELS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def on_both(monkeypatch, compute):
    torch.cuda.reset_peak_memory_stats()
    idle, on_gpu = torch.cuda.memory_allocated(), compute()
    assert torch.cuda.max_memory_allocated() > idle
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    return on_gpu, compute()


@pytest.mark.parametrize(
    ("model", "probe"), [("default", "linear"), ("default", "matrix"), ("unet4d", "matrix")]
)
def test_bubbles_come_out_as_on_the_cpu(monkeypatch, model, probe):
    made = ulm.simulate_recording(probe=probe, size=24, frames=16, bubbles=4, mixing=5)
    rec = ulm.highpass_filter(made.recording)
    on_gpu, on_cpu = on_both(monkeypatch, lambda: ulm.enhance_bubbles(rec, model).read())
    assert on_cpu.max() > 0.5
    np.testing.assert_allclose(on_gpu, on_cpu, atol=0.02)


@pytest.mark.parametrize("model", VESSEL_MODELS)
def test_vessels_come_out_as_on_the_cpu(monkeypatch, model):
    tree = ulm.simulate_tree(frames=90)
    on_gpu, on_cpu = on_both(
        monkeypatch, lambda: ulm.reconstruct_vessels(tree.tracks, tree.grid, 100, model)
    )
    assert on_cpu.max() > 0.5
    assert np.mean(abs(on_gpu - on_cpu) > 0.02) < 1e-3


def test_running_out_of_memory_leads_to_smaller_tiles():
    network, x = load_model("default", 2).network, torch.rand(12, channel_count(2) + 4, 512, 512)
    with torch.no_grad():
        whole = network(x)
    run = Runner(network, range(2, 4), HALO_CELLS)
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + x.nbytes // 2
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        tiled = run(x)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert run.device.type == "cuda"
    assert run.limit < x.numel()
    torch.testing.assert_close(tiled, whole, atol=0.1, rtol=0.01)


@pytest.mark.parametrize(
    "command",
    [
        "bubbles --dimensions=2 --workers=1",
        "bubbles --model=unet4d --recordings=2 --learning-rate=0.003",
        "vessels --width=0.25 --patch-size=32 --validation-trees=1",
        "vessels --model=dblink-base --patches=4 --patch-size=32 --validation-trees=1",
    ],
)
def test_training_learns_and_resumes(tmp_path, command):
    for epochs in (1, 2):
        flags = f"--epochs={epochs}", "--steps-per-epoch=25"
        assert main(["train", *command.split(), *flags, str(tmp_path)]) == 0
    first, second = pd.read_csv(tmp_path / "curves.csv")["loss"]
    assert second < first
