import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import napari_ulm as ulm
from napari_ulm.data import recording
from napari_ulm.data.frames import Frames
from napari_ulm.processing.clutter import bandpass_filter, singular_values
from napari_ulm.processing.doppler import PowerMeter, power_doppler
from tests.processing.spots import cluttered, noise


def rec(frames, **options):
    return ulm.Recording(frames, 0.1, 1000, **options)


def without_top(frames, remove):
    u, s, vh = np.linalg.svd(frames.reshape(len(frames), -1).astype(complex), full_matrices=False)
    return ((u[:, remove:] * s[remove:]) @ vh[remove:]).reshape(frames.shape)


def relative_error(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


@given(st.integers(2, 12), st.integers(0, 29), st.integers(1, 30), st.sets(st.integers(1, 29)))
def test_highpass_is_the_frame_less_its_nearest_frames_in_any_range(window, start, count, breaks):
    frames = noise((30, 8, 6, 7), kind=complex)
    source = rec(frames, breaks=sorted(breaks)[:3])
    exact = np.empty_like(frames)
    for begin, end in source.runs():
        for t in range(begin, end):
            nearest = sorted(range(begin, end), key=lambda f, t=t: (abs(f - t), f))[:window]
            exact[t] = frames[t] - frames[nearest].mean(axis=0)
    found = ulm.highpass_filter(source, window).read(start, start + count)
    np.testing.assert_allclose(found, exact[start : start + count], atol=1e-5)


def test_highpass_removes_drifting_tissue_from_the_first_and_last_frames_too():
    drift = noise((1, 4, 6), 1, complex) + np.arange(30)[:, None, None] * noise(
        (1, 4, 6), 2, complex
    )
    assert np.abs(ulm.highpass_filter(rec(drift, breaks=[14])).read()).max() < 1e-4


def test_highpass_leaves_no_more_of_swaying_tissue_at_the_ends_than_in_the_middle():
    phases = np.linspace(0, 2 * np.pi, 400, endpoint=False).reshape(20, 20)
    sway = np.sin(0.15 * np.arange(40)[:, None, None] + phases)
    left = ulm.highpass_filter(rec(sway)).read().std(axis=(1, 2))
    assert left.max() < 1.1 * left[20]


def test_highpass_of_a_still_integer_clip_is_exactly_zero():
    still = np.broadcast_to(np.arange(250, 10, -10, np.uint8).reshape(4, 6), (20, 4, 6))
    assert not ulm.highpass_filter(rec(still)).read().any()


@pytest.mark.parametrize("shape", [(30, 40), (10, 12, 11)])
def test_svd_is_exact_under_tissue_60_db_up(shape):
    frames = cluttered(shape, 96, 6, rank=12)[0]
    assert relative_error(ulm.svd_filter(rec(frames), 14).read(), without_top(frames, 14)) < 2e-3
    real = frames.real.copy()
    assert relative_error(ulm.svd_filter(rec(real), 14).read(), without_top(real, 14)) < 2e-3


def test_svd_blocks_keep_to_their_run_and_a_short_last_one_borrows_frames():
    frames = noise((103, 9, 8), kind=complex)
    found = ulm.svd_filter(rec(frames, breaks=[70, 100]), remove=3, block=32).read()
    exact = [
        without_top(frames[:32], 3),
        without_top(frames[32:64], 3),
        without_top(frames[38:70], 3)[-6:],
        without_top(frames[70:100], 3),
        without_top(frames[71:], 3)[-3:],
    ]
    np.testing.assert_allclose(found, np.concatenate(exact), atol=1e-4)


@pytest.mark.parametrize(("bubbles", "rank", "decibels"), [(30, 20, 60), (2, 5, 60), (10, 1, 40)])
def test_automatic_cutoff_is_the_tissue_rank_at_any_gain_and_phase(bubbles, rank, decibels):
    frames = cluttered((40, 48), 128, bubbles, rank, decibels)[0]
    for gain in (1, 1e-9j, -1e9):
        assert singular_values(rec(frames * gain)).cutoff == rank
    np.testing.assert_array_equal(
        ulm.svd_filter(rec(frames)).read().round(2),
        ulm.svd_filter(rec(frames), rank).read().round(2),
    )
    exact = np.linalg.svd(frames.reshape(128, -1).astype(complex), compute_uv=False)
    np.testing.assert_allclose(singular_values(rec(frames)).values, exact, rtol=1e-3)


def test_automatic_cutoff_removes_nothing_where_there_is_no_tissue():
    bubbles = cluttered((40, 48), 128, 5)[1] + noise((128, 40, 48), kind=complex) / 30
    for frames in (bubbles, noise((128, 40, 48)), np.zeros((16, 5, 5))):
        assert singular_values(rec(frames)).cutoff == 0


@pytest.mark.parametrize("high", [249, None])
def test_bandpass_equals_scipy_however_it_is_chunked(high, monkeypatch):
    monkeypatch.setattr(recording, "CHUNK_VOXELS", 1)
    frames = noise((900, 2, 3), kind=complex) + 1000
    band = ([50, high], "bandpass") if high else (50, "highpass")
    sections = signal.butter(2, *band, fs=1000, output="sos")
    causal = bandpass_filter(rec(frames, breaks=[600]), 50, high, zero_phase=False).read()
    for run in (slice(600), slice(600, None)):
        exact = signal.sosfilt(sections, frames[run] - frames[run][0], axis=0)
        np.testing.assert_allclose(causal[run], exact, atol=1e-5)
    exact = signal.sosfiltfilt(sections, frames.astype(complex), axis=0)
    found = bandpass_filter(rec(frames), 50, high).read()
    np.testing.assert_allclose(found[80:-80], exact[80:-80], atol=1e-5)


@pytest.mark.parametrize("apply", [ulm.highpass_filter, ulm.svd_filter, bandpass_filter])
def test_filters_pickle_keep_coherence_and_leave_the_input_alone(apply):
    frames, coherence = noise((40, 6, 5)), np.ones((40, 6, 5), "f4")
    filtered = apply(rec(frames, coherence=coherence))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(filtered)).read(), filtered.data)
    assert filtered.coherence_source is coherence
    assert filtered.history[-1]["step"] == apply.__name__
    np.testing.assert_array_equal(frames, noise((40, 6, 5)))
    assert frames.flags.writeable


@pytest.mark.parametrize(("apply", "most"), [(ulm.highpass_filter, 11), (ulm.svd_filter, 256)])
def test_one_frame_of_a_long_recording_reads_only_its_neighbours(apply, most):
    asked = []

    def read(start, stop):
        asked.append(stop - start)
        return noise((stop - start, 4, 4))

    apply(rec(Frames(read, (165_000, 4, 4), "f4"))).read(90_000, 90_001)
    assert asked == [most]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: ulm.highpass_filter(r, 21), "too few"),
        (lambda r: ulm.svd_filter(r, 20), "too few"),
        (lambda r: ulm.svd_filter(r, -1), "remove cannot be"),
        (lambda r: bandpass_filter(r, 50, 500), "half the frame rate"),
        (lambda r: bandpass_filter(r, 200, 100), "upwards"),
        (lambda r: ulm.svd_filter(rec(np.broadcast_to(0.0, (300, 200, 200, 200)))), "limit"),
    ],
)
def test_impossible_settings_are_refused_at_once(call, message):
    with pytest.raises(ulm.UlmError, match=message):
        call(rec(noise((20, 4, 4))))


def test_power_doppler_is_mean_power_and_counts_each_frame_once():
    frames = noise((50, 4, 3, 5), kind=complex) * np.arange(1, 6, dtype="f4")
    power = (np.abs(frames) ** 2).sum(axis=0)
    image = power_doppler(rec(frames))
    np.testing.assert_allclose(image.array, 10 * np.log10(power / power.max()), atol=1e-4)
    meter = PowerMeter(rec(frames), 10, 40)
    for span in ((0, 20), (15, 25), (38, 50)):
        meter.recording().read(*span)
    np.testing.assert_allclose(meter.total(), (np.abs(frames[10:40]) ** 2).sum(axis=0), rtol=1e-5)
