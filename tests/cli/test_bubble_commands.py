import numpy as np
import pandas as pd
import pytest

import napari_ulm as ulm
from napari_ulm.cli.main import main
from napari_ulm.data.errors import Cancelled
from napari_ulm.evaluation.detections import detection_counts
from napari_ulm.io.recordings import write_recording
from napari_ulm.networks.checkpoints import read_checkpoint
from tests.processing.spots import drifting, noise, render


def run(*words):
    return main([str(word) for word in words])


def test_enhance_resumes_a_cancelled_store_and_writes_the_bubbles(tmp_path, capsys):
    made = ulm.simulate_recording(1, "linear", 64, bubbles=5, mixing=10, frames=130)
    scan, out, table = (tmp_path / name for name in ("scan.zarr", "out.zarr", "points.csv"))
    write_recording(made.recording, scan)
    enhanced = ulm.enhance_bubbles(ulm.highpass_filter(ulm.open_recording(scan)))

    def cancel(fraction):
        if fraction > 0:
            raise Cancelled

    with pytest.raises(Cancelled):
        ulm.ResultStore(out, enhanced).fill(progress=cancel, frames=64)
    assert run("enhance", scan, out, "--points", table) == 0
    np.testing.assert_array_equal(ulm.open_recording(out).read(), enhanced.read())
    assert detection_counts(ulm.read_points(table), made.truth, enhanced.grid).f1 > 0.9
    for flags, words in [(["--window", 7], "other settings"), (["--remove", 3], "--filter svd")]:
        assert run("enhance", scan, out, *flags) == 1
        assert words in capsys.readouterr().err


def test_evaluate_writes_the_table_and_the_figures(tmp_path, capsys):
    scene = "--probe", "linear", "--size", 32, "--frames", 24, "--bubbles", 3
    assert (
        run("evaluate", "bubbles", tmp_path, *scene, "--recordings", 1, "--mixings", 0, 0.1, 20)
        == 0
    )
    f1 = pd.read_csv(tmp_path / "scores.csv").pivot(index="mixing", columns="method", values="f1")
    assert set(f1) == {"high-pass", "SVD", "high-pass + default", "SVD + default"}
    assert (f1.loc[0.1] < 0.3).all()
    assert (f1.loc[20] > 0.7).all()
    assert {"scores.png", "filters.png", "settings.json"} < {p.name for p in tmp_path.iterdir()}
    assert "reaches F1 0.7" in capsys.readouterr().out


@pytest.mark.parametrize(("model", "shape"), [("default", (24, 24)), ("unet4d", (16, 16, 16))])
def test_training_on_ones_own_tank_and_clutter(tmp_path, model, shape):
    paths = drifting(shape, 96, 1, margin=3, speed=0.6)
    tank = render(paths, shape, 3, np.exp(1j * np.arange(96))[:, None])
    for name, frames in {"tank": tank, "clutter": noise((64, *shape), kind=complex)}.items():
        coherence = (abs(frames) / abs(frames).max()).astype("f")
        write_recording(ulm.Recording(frames, 0.3, 100, coherence), tmp_path / f"{name}.zarr")
    files = "--tank", tmp_path / "tank.zarr", "--clutter", tmp_path / "clutter.zarr"
    short = "--epochs", 2, "--steps-per-epoch", 4, "--batch-size", 1, "--width", 4
    assert run("train", "bubbles", tmp_path / "run", "--model", model, *files, *short) == 0
    _, info = read_checkpoint(tmp_path / "run/model.safetensors", "bubbles")
    assert (info["model"], info["dimensions"], info["data"]) == (model, len(shape), "recorded")
    assert (info["recipe"]["schedule"] == "plateau") == (model == "unet4d")
    rec = ulm.open_recording(tmp_path / "clutter.zarr")
    assert ulm.enhance_bubbles(rec, tmp_path / "run/model.safetensors").read(0, 1).max() < 0.5
