"""The spatial spectra that random scenes are made of: of points, of their spread, and of noise."""

import math
from functools import cache, reduce

import numpy as np
from numpy.random import Generator
from scipy import fft

from napari_ulm.data.grid import Array


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def frequencies(space: list[int]) -> tuple[Array, ...]:
    return np.ix_(*(2 * np.pi * fft.fftfreq(n).astype(np.float32) for n in space))


def random_psf(rng: Generator, space: list[int], sigmas: Array) -> Array:
    """Return the spectrum of a point spread function of peak 1: tilted, with lobes, aberrated."""
    k = np.stack(np.broadcast_arrays(*frequencies(space)), axis=-1)
    if rng.random() < 0.3:
        k = k @ np.linalg.qr(rng.normal(size=(len(space), len(space))))[0]
    k = k * sigmas
    transfer = np.exp(-0.5 * (k**2).sum(-1))
    if rng.random() < 0.6:  # an aperture with an edge and a rough lens, which give side lobes
        edge = k[..., 1:] / 1.6
        taper = 1 - rng.random() ** 3 * np.minimum(np.abs(edge), 1) ** rng.choice([1, 2])
        rates = rng.uniform(1.5, rng.choice([6, 14, 14]), (3, len(space) - 1))
        ripples = rates, rng.uniform(0, 7, rates.shape)
        lens = np.cos(edge[..., None, :] * ripples[0] + ripples[1]).sum((-2, -1))
        transfer = np.exp(-0.5 * k[..., 0] ** 2 + 0.45j * rng.random() ** 0.6 * lens)
        transfer *= (taper / (1 + np.minimum(edge**2, 4) ** 12)).prod(-1)
    if rng.random() < 0.35:  # far lobes: of a grating, or of the echo of an aberrating layer
        waves, far = np.stack(np.broadcast_arrays(*frequencies(space)), axis=-1), 1 + 0j
        for _ in range(rng.integers(1, 5)):
            shift = rng.normal(0, [rng.choice([1, 5]), *[14] * (len(space) - 1)])
            shift *= max(3 / np.linalg.norm(shift / sigmas), 1)
            blur = np.exp(-(k[..., 1:] ** 2).sum(-1) * rng.choice([0, 1, 4]))
            strength = log_uniform(rng, 0.02, 0.16) * np.exp(7j * rng.random())
            far = far + strength * blur * np.exp(-1j * waves @ shift)
        transfer = transfer * far
    if rng.random() < 0.3:
        transfer = transfer * np.exp(1j * (k**2 @ rng.normal(0, 0.25, len(space))))
    return np.asarray(transfer / np.abs(transfer.mean()), np.complex64)


def point_spectra(position: Array, amplitude: Array, space: list[int]) -> Array:
    """Return the spectra (t, *space) of points, which are products of one wave an axis."""
    waves = []
    for axis, k in enumerate(frequencies(space)):
        angle = position[..., axis, None].astype(np.float32) * k.ravel()
        waves.append(np.cos(angle) - 1j * np.sin(angle))
    rest = reduce(lambda a, b: a[..., :, None] * b[..., None, :], waves[1:])
    first = (waves[0] * amplitude[..., None].astype(np.complex64)).swapaxes(1, 2)
    spectra = first @ rest.reshape(*amplitude.shape, math.prod(space[1:]))
    return np.asarray(spectra).reshape(len(position), *space)


@cache
def _noise_bank() -> Array:
    values = np.random.default_rng(0).standard_normal(2**24, np.float32) * np.float32(0.5**0.5)
    return values.view(np.complex64)


def noise(rng: Generator, shape: tuple[int, ...]) -> Array:
    """Cut unit noise from a bank, since drawing it would take as long as the rest of a scene."""
    size, bank = math.prod(shape), _noise_bank()
    start = rng.integers(len(bank) - size)
    return bank[start : start + size].reshape(shape) * np.complex64(np.exp(7j * rng.random()))
