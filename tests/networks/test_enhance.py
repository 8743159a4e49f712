"""The shipped bubble models, on bubbles drawn by the tests and on the channel simulator."""

import pickle
import tracemalloc
import weakref

import numpy as np
import pytest

import napari_ulm as ulm
from napari_ulm.data.frames import Frames
from napari_ulm.evaluation.detections import detection_counts
from napari_ulm.evaluation.peaks import best_counts, detector_counts, detector_images
from napari_ulm.io.store import fingerprint
from napari_ulm.networks.bubbles import streams
from tests.processing.spots import as_table, drifting, noise, render


def scene(shape, width, amplitude, speed=1.2, frames=24, count=5):
    paths = drifting(shape, frames, count, margin=2, speed=speed, seed=2)
    phase = np.exp(2.3j * paths[..., 0] + 1j * np.arange(count))
    bubbles = render(paths, shape, width, amplitude * phase)
    return bubbles + noise(bubbles.shape, kind=complex), as_table(paths)


def enhanced(frames, **options):
    return ulm.enhance_bubbles(ulm.Recording(frames, 1.0, 100.0, **options))


def f1(frames, truth):
    rec = enhanced(frames)
    return detection_counts(ulm.localize(rec), truth, rec.grid).f1


@pytest.fixture(scope="module")
def volumes():
    made = ulm.simulate_recording(7, size=20, frames=24, bubbles=5, mixing=3)
    return ulm.highpass_filter(made.recording), made.truth


@pytest.mark.parametrize(
    ("shape", "width", "speed"),
    [((64, 70), 3, 2), ((120, 120), 12, 1), ((64, 110), (3, 9), 0.1), ((26, 24, 28), (3, 4, 5), 1)],
)
def test_bright_bubbles_of_any_size_are_found(shape, width, speed):
    frames, truth = scene(shape, width, 25, speed, count=4)
    assert f1(frames, truth) > 0.95
    assert f1(abs(frames), truth) > 0.95


def test_it_beats_the_best_detector_that_has_4_db_more():
    louder, truth = scene((96, 96), 4, 0.85 * 10 ** (4 / 20), frames=48, count=10)
    grid = ulm.Grid((96, 96), 1.0)
    classical = best_counts([detector_counts(detector_images(louder), truth, grid)]).f1
    assert 0.5 < classical < 0.8
    assert f1(*scene((96, 96), 4, 0.85, frames=48, count=10)) > classical


@pytest.mark.parametrize("model", ["default", "unet4d"])
def test_both_models_beat_the_best_detector_on_channel_signals(volumes, model):
    rec, truth = volumes
    images = detector_images(rec.read(), rec.coherence.compute())
    classical = best_counts([detector_counts(images, truth, rec.grid)])
    found = detection_counts(ulm.localize(ulm.enhance_bubbles(rec, model)), truth, rec.grid)
    assert found.f1 > classical.f1


@pytest.mark.parametrize("shape", [(20, 64, 64), (12, 20, 20, 20), (1, 30, 31)])
def test_nothing_is_made_of_nothing(shape):
    hiss = noise(shape, kind=complex)
    for frames in (hiss * 1e-9, abs(hiss) * 1e6, hiss.real, np.full(shape, 7, np.uint8)):
        assert len(ulm.localize(enhanced(frames))) <= 1
    assert enhanced(np.zeros(shape)).read().max() < 0.1


def test_an_uneven_background_is_no_source_of_bubbles():
    hiss, (z, x) = noise((16, 64, 64), kind=complex), np.indices((64, 64))
    sector, step, ramp = abs(x - 32) < 0.8 * z + 5, 1 + 3 * (z > 30), 10 ** (z / 40)
    flash = 1 + 4 * (np.arange(16) == 8)[:, None, None]
    for gain in (sector, step, ramp, flash):
        assert len(ulm.localize(enhanced(hiss * gain))) <= 1
        assert len(ulm.localize(enhanced(abs(hiss) * gain))) <= 1


def test_decibels_and_thresholded_frames_are_understood():
    frames, truth = scene((64, 64), 4, 15)
    assert f1(20 * np.log10(abs(frames) / 20), truth) > 0.95
    assert f1(abs(frames) * (abs(frames) > 4), truth) > 0.95


def test_more_of_its_detections_link_in_a_real_kidney(real_data):
    path = real_data / "rat_kidney/normal_rat_kidney_frame50.mat"
    rec = ulm.open_recording(path, spacing=1.0, frame_rate=1.0, axes="zxt")
    ours = ulm.localize(ulm.enhance_bubbles(rec))
    classical = ulm.localize(rec, threshold=0.0).nlargest(len(ours), "score")
    assert len(classical) == len(ours) > 2000
    shares = [len(ulm.link(p, 1.0, max_speed=3, min_length=5)) / len(p) for p in (ours, classical)]
    print(f"{len(ours)} detections; in tracks of 5 frames: {shares[0]:.3f} and {shares[1]:.3f}")
    assert shares[0] > shares[1]


def test_the_gain_does_not_matter():
    frames, _ = scene((33, 41), 4, 3, frames=10)
    usual = enhanced(frames).read()
    assert usual.dtype == np.float32
    assert usual.min() >= 0
    assert 0.5 < usual.max() <= 1
    for gain in (3e-25, 7e30, np.exp(1j)):
        np.testing.assert_allclose(enhanced(frames.astype(complex) * gain).read(), usual, atol=0.01)


def test_no_seam_shows_between_blocks(monkeypatch, volumes):
    frames, _ = scene((32, 32), 4, 3, frames=70)
    recs = {"default": ulm.Recording(frames, 1, 1, breaks=[55]), "unet4d": volumes[0]}
    whole = {model: ulm.enhance_bubbles(rec, model).read() for model, rec in recs.items()}
    monkeypatch.setattr(streams, "BLOCK_FRAMES", (8, 9))
    for model, rec in recs.items():
        np.testing.assert_allclose(ulm.enhance_bubbles(rec, model).read(), whole[model], atol=3e-3)


def test_no_frame_sees_across_a_break():
    frames, _ = scene((32, 32), 4, 20, frames=20)
    frames[10:] = noise(frames[10:].shape, 5, complex)
    after = enhanced(frames, breaks=[10]).read(10, 20)
    frames[:10] = frames[9::-1].copy()
    np.testing.assert_allclose(enhanced(frames, breaks=[10]).read(10, 20), after, atol=1e-3)


def test_it_is_lazy_and_its_memory_is_flat():
    asked = []

    def read(start, stop):
        asked.append(stop - start)
        return noise((stop - start, 16, 16), start)

    rec = enhanced(Frames(read, (165_000, 16, 16), np.float32))
    assert not asked
    rec.read(90_000, 90_001)
    assert sum(asked) < 500
    tracemalloc.start()
    held = []
    for start in range(0, 1280, 128):
        rec.read(start, start + 128)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] < 1.3 * held[2]


def test_its_caches_go_with_the_recording_and_wait_for_no_collector():
    rec = enhanced(scene((16, 16), 4, 9, frames=6)[0])
    rec.read()
    enhancer = weakref.ref(rec.source.read)
    del rec
    assert enhancer() is None


def test_it_pickles_and_keeps_its_fingerprint():
    frames, _ = scene((16, 16), 4, 9, frames=6)
    rec = enhanced(frames)
    unread, values = fingerprint(rec), rec.read()
    assert unread == fingerprint(rec) == fingerprint(enhanced(frames))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(rec)).read(), values)


def test_mistakes_are_named(tmp_path):
    flat, volume = (ulm.Recording(noise(shape), 1, 1) for shape in ((9, 8, 8), (9, 8, 8, 8)))
    (tmp_path / "cut.safetensors").write_bytes(b"\0" * 20)
    huge = ulm.Recording(np.broadcast_to(0.0, (9, 300, 300, 300)), 1, 1)
    for rec, model, words in [
        (flat, "unet4d", "for 3D"),
        (volume, "unet4d", "coherence"),
        (flat, "best", "no model"),
        (flat, tmp_path / "cut.safetensors", "damaged"),
        (huge, "default", "crop"),
        (flat.read(), "default", "Recording"),
    ]:
        with pytest.raises(ulm.UlmError, match=words):
            ulm.enhance_bubbles(rec, model)
    with pytest.raises(ulm.UlmError, match="NaN"):
        enhanced(flat.read() * np.nan).read()
