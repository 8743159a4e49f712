import pickle

import numpy as np
import pytest
from scipy.io import loadmat

from napari_ulm import Grid, Probe, Recording, UlmError, beamform
from napari_ulm.processing.beamform_kernel import turn
from napari_ulm.processing.mixture import Mixture
from tests.processing.spots import noise

LINEAR = Probe(16, 0.3, 5.0, 8.0, start=4.0, tilt=7.0, f_number=1.3)
MATRIX = Probe(5, 0.4, 3.0, 6.0, rows=3, start=4.0, sound_speed=1480)
PLANE, VOLUME = Grid((9, 7), 0.37, (3.1, -1.2)), Grid((6, 4, 5), 0.6, (2.6, -1, -1.1))


def direct(iq, probe, grid):
    """Delay and sum as the textbook writes it, one voxel and one element at a time."""
    das, factor = np.zeros((2, len(iq), *grid.shape), complex)
    speed, tilt = probe.sound_speed / 1000, np.radians(probe.tilt)
    for index in np.ndindex(grid.shape):
        z, *y, x = grid.to_mm(index)
        delayed = []
        for element in range(iq.shape[1]):
            row, column = divmod(element, probe.columns)
            dy = (row - (probe.rows - 1) / 2) * probe.pitch - sum(y)
            dx = (column - (probe.columns - 1) / 2) * probe.pitch - x
            time = (z * np.cos(tilt) + x * np.sin(tilt) + np.linalg.norm([z, dy, dx])) / speed
            at = (time - probe.start) * probe.sample_rate
            if 0 <= at <= iq.shape[2] - 1 and 2 * probe.f_number * max(abs(dx), abs(dy)) <= z:
                value = iq[:, element, int(at) : int(at) + 2] @ [1 - at % 1, at % 1]
                delayed.append(value * np.exp(2j * np.pi * probe.frequency * time))
        if delayed:
            total = np.sum(delayed, axis=0)
            das[:, *index] = total / iq.shape[1]
            factor[:, *index] = abs(total) ** 2 / (len(delayed) * (np.abs(delayed) ** 2).sum(0))
    return das, factor.real


@pytest.mark.parametrize(("probe", "grid"), [(LINEAR, PLANE), (MATRIX, VOLUME)])
def test_it_equals_a_direct_sum(probe, grid):
    iq = noise((35, probe.rows * probe.columns, 22), kind=complex)
    rec = pickle.loads(pickle.dumps(beamform(iq, probe, grid, 500)))
    das, factor = direct(iq, probe, grid)
    assert 0 < (das == 0).mean() < 0.6  # some voxels lie outside the record
    np.testing.assert_allclose(rec.read(), das, atol=2e-4)
    np.testing.assert_allclose(rec.coherence.compute(), factor, atol=2e-4)


def test_the_quick_sine_is_accurate():
    cycles = np.linspace(-300, 300, 4001) + 0.013
    exact = np.exp(2j * np.pi * cycles)
    np.testing.assert_allclose([complex(*turn.py_func(c)) for c in cycles], exact, atol=5e-5)


@pytest.mark.parametrize("rate", [20.0, 20 / 3])
def test_rf_gives_the_image_of_its_iq(rate):
    probe, grid = Probe(32, 0.3, 5.0, rate, start=8.05), Grid((21, 21), 0.1, (9, -0.5))
    arrival = (10 + np.hypot(10, probe.elements[:, 1:] - 0.5)) / 1.54
    time = probe.start + np.arange(round(12 * rate)) / rate
    iq = np.exp(-((time - arrival) ** 2) / 0.8 - 2j * np.pi * 5 * arrival)[None]
    rf = (iq * np.exp(2j * np.pi * 5 * time)).real
    from_rf, from_iq = (beamform(c, probe, grid, 1) for c in (rf, iq))
    np.testing.assert_allclose(from_rf.read(), from_iq.read(), atol=0.01)
    assert np.unravel_index(abs(from_rf.read()[0]).argmax(), grid.shape) == (10, 10)
    assert from_rf.coherence[0, 10, 10].compute() > 0.999


def test_a_mixture_equals_beamforming_the_mixed_channels():
    a, b = (noise((14, 15, 22), seed, complex) * gain for seed, gain in ((1, 1e-3), (2, 5)))
    mixture = Mixture.of_channels(a, b, MATRIX, VOLUME).scaled(1000)
    for mixing in (0.0, 3.0, 40.0):
        rec = beamform(1000 * mixing * a + b, MATRIX, VOLUME, 1, highpass=11)
        np.testing.assert_allclose(mixture.image(mixing), rec.read(), atol=1e-3)
        np.testing.assert_allclose(mixture.coherence(mixing), rec.coherence.compute(), atol=1e-3)


def test_images_mix_as_their_channels_do_where_the_bubble_is_coherent():
    probe, grid = Probe(16, 0.3, 5.0, 8.0), Grid((1, 1), 1.0, (5, 0))
    arrival = (5 + np.hypot(5, probe.elements[:, 1:])) / 1.54
    a = np.exp(-2j * np.pi * 5 * arrival) * np.ones((6, 1, 70))
    b = noise(a.shape, kind=complex)
    mixture = Mixture.of_images(*(beamform(c, probe, grid, 1) for c in (a, b)))
    wanted = beamform(2 * a + b, probe, grid, 1).coherence.compute()
    np.testing.assert_allclose(mixture.coherence(2), wanted, atol=1e-3)
    with pytest.raises(UlmError, match="one grid"):
        Mixture.of_images(Recording(a, 1, 1), Recording(b[:, :3], 1, 1))


def test_the_rotating_disk_matches_its_reference(real_data):
    rf = loadmat(real_data / "rotating_disk/PWI_disk.mat")["RF"].transpose(2, 1, 0)
    reference = loadmat(real_data / "rotating_disk/bmode_PWI_disk.mat")["I"].transpose(2, 0, 1)
    probe = Probe(128, 0.298, 5, 20 / 3, start=9.95, sound_speed=1480, f_number=1.12, bandwidth=15)
    image = abs(beamform(rf, probe, Grid((251, 251), 0.1, (10, -12.5)), 1e4).read())
    decibels = 20 * np.log10((image / image.max((1, 2), keepdims=True)).clip(10**-1.5))
    assert np.corrcoef(decibels.ravel(), reference.ravel())[0, 1] > 0.98


def test_mistakes_are_named():
    iq = noise((3, 16, 22), kind=complex)
    for channels, grid, words in [
        (iq.swapaxes(1, 2), PLANE, "transpose"),
        (iq, VOLUME, "linear array"),
        (iq, Grid((4, 4), 1, (300, 0)), "depth"),
        (iq * np.nan, PLANE, "NaN"),
    ]:
        with pytest.raises(UlmError, match=words):
            beamform(channels, LINEAR, grid, 1).read()
    with pytest.raises(UlmError, match="MHz"):
        Probe(128, 0.3, 5e6, 20e6)
    with pytest.raises(UlmError, match="alias"):
        beamform(iq.real, Probe(16, 0.3, 5, 10, start=4), PLANE, 1).read()
