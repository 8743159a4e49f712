import numpy as np
import pytest

import napari_ulm as ulm
from napari_ulm.data.table import positions
from napari_ulm.processing.beamform import coherence_factor, delay_and_sum
from napari_ulm.simulation.drift import drift_bubbles
from napari_ulm.simulation.echoes import Skull, echoes
from napari_ulm.simulation.scenes import random_scene

PROBE = ulm.Probe(32, 0.77, 2.0, 3.0, rows=32, start=36.0)
RIPPLES = np.random.default_rng(0).normal(0, [0.4, 0.4, 3], (40, 3))


def image(point, skull, grid):
    channels = echoes(np.array([point]), np.ones(1), PROBE, skull, 60)
    return delay_and_sum(channels[None], PROBE, grid)


def test_a_point_has_the_place_width_and_phase_that_physics_gives():
    water, grid = Skull(RIPPLES, 0, 0), ulm.Grid((3, 3, 201), (0.3, 0.3, 0.02), (33.7, 0.7, -2))
    das, energy = image([34, 1, 0], water, grid)
    assert np.unravel_index(abs(das).argmax(), grid.shape) == (1, 1, 100)
    assert coherence_factor(das, energy).max() > 0.99
    width = (abs(das[0, 1, 1]) > abs(das).max() / 2).sum() * 0.02
    assert width == pytest.approx(1.2 * 0.77 * 34 / (32 * 0.77), rel=0.12)
    deeper, _ = image([34 + 0.77 / 16, 1, 0], water, grid)
    turn = np.angle(deeper[0, 1, 1, 100] / das[0, 1, 1, 100])
    assert turn == pytest.approx(-np.pi / 4, rel=0.04)


def test_the_skull_attenuates_and_blurs():
    grid = ulm.Grid((1, 1, 1), 1.0, (34, 0, 0))
    skulls = Skull(RIPPLES, 0, 0), Skull(RIPPLES, 0, 12), Skull(RIPPLES, 0.12, 0)
    water, thick, rough = (image([34, 0, 0], skull, grid) for skull in skulls)
    assert 20 * np.log10(abs(water[0] / thick[0])).item() == pytest.approx(12, abs=1.5)
    # Maréchal's approximation for a random phase screen.
    assert coherence_factor(*rough).item() == pytest.approx(
        np.exp(-((2 * np.pi * 0.12) ** 2)), abs=0.08
    )


@pytest.mark.parametrize("vessels", [0, 2])
def test_bubbles_keep_to_their_speeds_and_vessels(vessels):
    rng = np.random.default_rng(1)
    position, track = drift_bubbles(rng, (32, 32, 32), 200, 20, (1, 3), vessels)
    steps = np.linalg.norm(np.diff(position, axis=0), axis=-1)[np.diff(track, axis=0) == 0]
    assert 0.98 < steps.min() < 1.3
    assert 2.7 < steps.max() < 3.001
    visited = len(np.unique(position.reshape(-1, 3) // 4, axis=0))
    assert visited < 120 if vessels else visited > 400


def test_lambda_is_a_bubbles_peak_over_the_filtered_clutter():
    made = {m: ulm.simulate_recording(3, "linear", 48, mixing=m, bubbles=6) for m in (0, 1, 10)}
    clutter, weak, strong = (made[m].recording.read() for m in made)
    np.testing.assert_allclose(
        strong - clutter, 10 * (weak - clutter), atol=1e-4 * abs(strong).max()
    )
    truth, rec = made[10].truth, made[0].recording
    pixel = np.rint(rec.grid.to_index(positions(truth))).astype(int)
    peak = np.median(abs(weak - clutter)[truth["frame"], *pixel.T])
    residue = ulm.highpass_filter(rec).read().std()
    assert peak / residue == pytest.approx(1, abs=0.3)
    assert clutter.std() > 10 * residue
    again = ulm.simulate_recording(3, "linear", 48, mixing=1, bubbles=6)
    np.testing.assert_array_equal(again.recording.read(), weak)


def test_settings_out_of_range_are_refused():
    for wrong in ({"slowest": 4}, {"size": 200}, {"frames": 10**6}, {"frames": 3}):
        with pytest.raises(ulm.UlmError):
            ulm.simulate_recording(**wrong)


@pytest.mark.parametrize("shape", [(12, 32, 40), (1, 16, 20, 12)])
def test_random_scenes_are_bright_where_their_labels_are(shape):
    ratios = []
    for seed in range(60):
        scene = random_scene(np.random.default_rng(seed), shape)
        assert scene.frames.shape == shape
        assert np.isfinite(scene.frames).all()
        if len(scene.frame):
            values, pixel = abs(scene.frames), np.rint(scene.position).astype(int) % shape[1:]
            ratios.append(values[scene.frame, *pixel.T].mean() / values.mean())
    assert 40 < len(ratios) < 60
    assert np.median(ratios) > 2
