"""What a clutter filter leaves in a random scene: noise, tissue, and ghosts of the bubbles."""

import math

import numpy as np
from numpy.random import Generator
from scipy import fft

from napari_ulm.data.grid import Array
from napari_ulm.simulation.scene_spectra import (
    frequencies,
    log_uniform,
    noise,
    point_spectra,
)


def clutter_filter(rng: Generator, length: int, margin: int, *, likely: bool) -> Array:
    """Return the matrix from all simulated frames to the filtered ones that are kept."""
    lag = np.arange(length)[:, None] + margin - np.arange(length + 2 * margin)
    removed = np.zeros(lag.shape)
    choice = rng.random() if likely else rng.random() * 3
    if choice < 0.45:  # a rolling mean
        removed = 1.0 * (np.abs(lag) <= rng.choice([2, 3, 5, 5, 5, 5, 10]))
        removed /= removed.sum(1, keepdims=True)
    elif choice < 0.6:  # a band about zero frequency
        band = log_uniform(rng, 0.02, 0.2)
        removed = band * np.sinc(band * lag)
    return np.asarray((lag == 0) - removed, np.complex64)


def svd_matrix(rng: Generator, spectra: Array, psf: Array) -> Array:
    """Return the matrix of an SVD filter for the bubbles' `spectra` (t, frequency).

    Tissue takes its slowest components. Bright bubbles take the rest, and so each frame gets ghosts
    of the others.
    """
    length, weights = len(spectra), np.abs(psf).ravel().astype(float) ** 2
    sample = spectra[:, rng.choice(len(weights), 1024, p=weights / weights.sum())]
    gram = sample @ sample.conj().T
    lag = np.arange(length) - np.arange(length)[:, None]
    tissue = np.sinc(lag * log_uniform(rng, 0.003, 0.04))
    _, vectors = np.linalg.eigh(gram / (np.abs(gram).max() + 1e-12) + 100 * tissue)
    removed = vectors[:, -math.ceil(length * rng.uniform(0.03, 0.1)) :]
    return np.asarray(np.eye(length) - removed @ removed.conj().T, np.complex64)


def random_background(
    rng: Generator, shape: tuple[int, ...], psf: Array, filtering: Array
) -> tuple[Array, float, float]:
    """Return noise and tissue residue of about unit power, the share that is speckle, and the
    part of the rest that passes a matched filter."""
    length = shape[0]
    shares = [0, log_uniform(rng, 0.01, 0.5), rng.uniform(0.5, 0.9), rng.uniform(0.9, 1)]
    speckle = float(rng.choice(shares, p=[0.3, 0.2, 0.17, 0.33]))
    frames = noise(rng, shape) * np.float32(math.sqrt(1 - speckle))
    matched = 1 / float(np.mean(np.abs(psf) ** 2))
    if rng.random() < 0.3:  # a beamformer's noise is white in depth, and has grain only across
        across = np.abs(psf[0]) / np.sqrt(np.mean(np.abs(psf[0]) ** 2) / psf[0].size)
        frames = fft.ifftn(frames * across, axes=range(2, len(shape)))
        matched = 1 / float(
            np.mean(np.abs(psf.reshape(len(psf), -1)[:, 0] / psf.mean(0).flat[0]) ** 2)
        )
    if length > 8:
        frames = (filtering @ frames.reshape(length, -1)).reshape(shape)
    if not speckle:
        return frames, speckle, matched
    spectra, tissue = noise(rng, shape), rng.random() < 0.6
    if tissue:
        share = rng.uniform(0.05, 1) ** 0.4
        spectra = spectra * math.sqrt(1 - share) + _tissue(rng, shape, psf) * math.sqrt(share)
    grain = psf if tissue or rng.random() < 0.6 else np.abs(psf) ** log_uniform(rng, 0.1, 1.5)
    grain = grain * math.sqrt(speckle * grain.size / np.mean(np.abs(grain) ** 2))
    coloured: Array = fft.ifftn(spectra * grain, axes=range(1, len(shape)), overwrite_x=True)
    if tissue and rng.random() < 0.6:
        coloured *= _organs(rng, shape)
    return frames + coloured, speckle, matched


def _relief(rng: Generator, space: list[int]) -> Array:
    """Return two smooth random landscapes of unit height, as real and imaginary parts."""
    scale = log_uniform(rng, 3, 12) * np.exp(rng.normal(0, 0.4, len(space)))
    blur = np.exp(-sum((k * s) ** 2 for k, s in zip(frequencies(space), scale, strict=True)) / 2)
    relief = fft.ifftn(noise(rng, tuple(space)) * blur.astype(np.float32))
    return np.asarray((relief - relief.mean()) / (relief.real.std() + 1e-12))


def _organs(rng: Generator, shape: tuple[int, ...]) -> Array:
    """Return the gain of brighter and darker patches, which may swell with each heartbeat."""
    length, *space = shape
    relief = _relief(rng, space)
    beat = np.arange(length) * rng.uniform(0.05, 0.6) + rng.uniform(0, 7)
    if rng.random() < 0.4:  # organs with sharp edges
        relief = 1.5 * np.tanh(4 * relief.real - rng.uniform(0, 4)) + 1j * np.tanh(4 * relief.imag)
    swell = np.sin(beat).astype(np.float32).reshape(-1, *[1] * len(space)) * rng.random() ** 2
    uneven = 0.6 * rng.random() * relief.real + swell * (0.4 + 0.4 * relief.imag)
    return np.asarray(np.exp(uneven - 0.15), np.float32)


def _tissue(rng: Generator, shape: tuple[int, ...], psf: Array) -> Array:
    """Return the spectra of speckle of unit power that changes slowly and drifts as a whole."""
    length, *space = shape
    modes, time = int(rng.choice([1, 2, 4, 6, 12])), np.arange(length)[:, None]
    rates = rng.normal(0, 0.4) + rng.normal(0, log_uniform(rng, 0.05, 0.8), modes)
    courses = np.exp(1j * (time * rates + rng.uniform(0, 7, modes))) / math.sqrt(modes)
    if rng.random() < 0.5:  # tissue that sways to and fro has no one Doppler shift
        courses = courses.real * math.sqrt(2)
    for from_end in (time, time[::-1]):
        if rng.random() < 0.3:  # a rolling mean fits worst in the first and last frames
            near = np.maximum(1 - from_end / rng.uniform(1, 6), 0)
            courses = courses + near * rng.normal(0, rng.uniform(0.5, 3), modes) / math.sqrt(modes)
    patterns = noise(rng, (modes, *space))
    if rng.random() < 0.5:  # few scatterers to a spot, which gives speckle more bright grains
        share = min(log_uniform(rng, 0.7, 6) / float(np.mean(np.abs(psf) ** 2)), 1)
        patterns = patterns * (rng.random(space) < share) / math.sqrt(share)
        patterns = patterns * (rng.normal(size=space) if rng.random() < 0.5 else 1)
    if rng.random() < 0.5:  # organs that move each in its own way, and some far more than others
        angle = np.angle(_relief(rng, space)) + rng.normal(0, 0.4 * rng.random(), space)
        strengths = np.exp(rng.normal(0, 0.8 * rng.random(), modes))
        organs = np.diag(strengths)[:, (angle * modes // (2 * np.pi)).astype(int) % modes]
        patterns = patterns * organs / np.sqrt(np.mean(organs**2))
    patterns = fft.fftn(patterns.astype(np.complex64), axes=range(1, len(shape)), norm="ortho")
    spectra = (courses.astype(np.complex64) @ patterns.reshape(modes, -1)).reshape(shape)
    if rng.random() < 0.5:  # strong reflectors: as bright as faint bubbles, but going nowhere
        count = int(rng.integers(2, 12))
        sway = np.cos(time * rng.uniform(0.12, 0.5, count) + rng.uniform(0, 7, count))
        peaks = rng.uniform(2, 5.5, count) * np.exp(7j * rng.random(count)) * sway
        places = np.broadcast_to(rng.random((count, len(space))) * space, (*sway.shape, len(space)))
        spectra += point_spectra(
            places, peaks * np.sqrt(np.mean(np.abs(psf) ** 2) / psf.size), space
        )
    drift = time * rng.normal(0, log_uniform(rng, 0.003, 0.2), len(space))
    return np.asarray(spectra * point_spectra(drift[:, None], np.ones((length, 1)), space))
