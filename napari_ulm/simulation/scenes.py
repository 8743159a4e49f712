"""Random scenes drawn straight in the image, as unlike one another as scanners are.

They train the default model, and cost a hundredth of channel signals. Lengths are in pixels and
time in frames. The field is periodic, so a bubble that leaves on one side enters on the other.
"""

import math
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
from numpy.random import Generator
from scipy import fft

from napari_ulm.data.grid import Array

MARGIN = 6  # frames simulated before and after, whose bubbles a clutter filter smears in


@dataclass(frozen=True)
class Scene:
    """Frames (t, *space), and the frame (n,) and position (n, ndim) of each bubble in them."""

    frames: Array
    frame: Array
    position: Array


def random_scene(rng: Generator, shape: tuple[int, ...]) -> Scene:
    """Draw a clutter-filtered scene of `shape`, (t, *space)."""
    length, *space = shape
    axes = tuple(range(1, len(shape)))
    sigma = _log_uniform(
        rng, *rng.choice([(0.8, 2.4), (1.1, 4.0), (3.0, 5.6)], p=[0.5, 0.32, 0.18])
    )
    sigmas = np.clip(sigma * np.exp(rng.normal(0, rng.choice([0.1, 0.4]), len(space))), 0.65, 5.4)
    psf = _transfer(rng, space, sigmas)
    form = rng.choice(["complex", "magnitude", "signed"], p=[0.5, 0.42, 0.08])
    carrier = rng.uniform(-np.pi, np.pi) * (rng.random() < 0.6)
    position, amplitude = _bubbles(rng, length + 2 * MARGIN, np.array(space), sigmas)
    phased = form == "complex" or rng.random() < 0.75
    if phased:
        amplitude = amplitude * np.exp(1j * _phases(rng, position[..., 0], carrier))
    filtering = _clutter_filter(rng, length, likely=phased)

    background, speckle, matched = _background(rng, shape, psf, filtering)
    # Brightness is drawn about the level at which a matched filter starts to see the bubble.
    matched **= 0.5 if form == "magnitude" else 1
    level = rng.uniform(len(space) - 1.5, 11) if rng.random() < 0.62 else rng.uniform(11, 48)
    amplitude = amplitude * math.sqrt(10 ** (level / 10) * (speckle + (1 - speckle) * matched))
    spectra = _point_spectra(position, amplitude, space)
    spectra = (filtering @ spectra.reshape(len(spectra), -1)).reshape(shape)
    bubbles = fft.ifftn(spectra * psf, axes=axes, overwrite_x=True)

    ramp = np.exp(1j * carrier * np.arange(space[0])).reshape(-1, *[1] * (len(space) - 1))
    if not phased and rng.random() < 0.4:  # plain spots added to an image
        frames = bubbles.real + (np.abs(background) if form == "magnitude" else background.real)
    elif form == "signed" and rng.random() < 0.5:  # magnitudes, filtered afterwards
        frames = np.abs(bubbles + background)
        frames -= frames.mean(0) if length > 8 else frames.mean()
    elif form == "signed":
        frames = ((bubbles + background) * (ramp if phased else 1)).real.astype(np.float32)
    else:
        frames = (bubbles + background) * ramp.astype(np.complex64)
        if rng.random() < 0.3:  # off the probe's axis, echoes arrive at a slant
            aside = np.ix_(*(np.arange(n) - rng.uniform(0, n) for n in space[1:]))
            across = sum(x**2 for x in aside)
            frames *= np.exp(1j * rng.normal(0, 0.012) * across).astype(np.complex64)
    if rng.random() < 0.25:  # gain that changes with depth
        frames *= (10 ** np.linspace(0, rng.normal(0, 0.3), space[0])).reshape(ramp.shape)
    if form == "magnitude":
        frames = _displayed(rng, np.abs(frames), bright=level > 12)
    present = np.abs(amplitude[MARGIN:-MARGIN]) > 0
    wrapped = (position[MARGIN:-MARGIN][present] + 0.5) % space - 0.5
    return Scene(frames, np.nonzero(present)[0], wrapped)


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _frequencies(space: list[int]) -> tuple[Array, ...]:
    return np.ix_(*(2 * np.pi * fft.fftfreq(n).astype(np.float32) for n in space))


def _transfer(rng: Generator, space: list[int], sigmas: Array) -> Array:
    """Return the spectrum of a point spread function of peak 1: tilted, ringed or aberrated."""
    k = np.stack(np.broadcast_arrays(*_frequencies(space)), axis=-1)
    if rng.random() < 0.3:
        k = k @ np.linalg.qr(rng.normal(size=(len(space), len(space))))[0]
    k = k * sigmas
    transfer = np.exp(-0.5 * (k**2).sum(-1))
    if rng.random() < 0.5:  # an aperture with an edge and a rough lens, which give side lobes
        edge = k[..., 1:] / 1.6
        taper = 1 - rng.random() ** 3 * np.minimum(np.abs(edge), 1) ** rng.choice([1, 2])
        ripples = rng.uniform(1.5, 6, (3, len(space) - 1)), rng.uniform(0, 7, (3, len(space) - 1))
        lens = np.cos(edge[..., None, :] * ripples[0] + ripples[1]).sum((-2, -1))
        transfer = np.exp(-0.5 * k[..., 0] ** 2 + 0.4j * rng.random() * lens)
        transfer *= (taper / (1 + np.minimum(edge**2, 4) ** 12)).prod(-1)
    if rng.random() < 0.3:
        transfer = transfer * np.exp(1j * (k**2 @ rng.normal(0, 0.25, len(space))))
    return np.asarray(transfer / np.abs(transfer.mean()), np.complex64)


def _bubbles(rng: Generator, length: int, space: Array, sigmas: Array) -> tuple[Array, Array]:
    """Return positions (t, bubble, axis) and real amplitudes (t, bubble), 0 while absent."""
    ndim = len(space)
    crowd = np.clip((space / (2.35 * sigmas + 2)).prod() / (2.5 if ndim == 2 else 5), 3, 60)
    count = round(_log_uniform(rng, max(1, crowd / (10 if ndim == 2 else 5)), crowd)) * (
        rng.random() > 0.14
    )
    top = rng.choice([0.6, 1.5, 3.2, 4.0 if ndim == 3 else 5.0], p=[0.15, 0.2, 0.5, 0.15])
    speed = top * rng.uniform(rng.choice([0, 0.3]), 1, (count, 1))
    bend = rng.normal(0, _log_uniform(rng, 0.003, 0.12), (count, ndim))
    turns = bend + rng.normal(0, _log_uniform(rng, 0.003, 0.15), (length, count, ndim))
    heading = rng.normal(size=(count, ndim)) + np.cumsum(turns, 0) - turns.sum(0) / 2
    velocity = speed * heading / np.linalg.norm(heading, axis=-1, keepdims=True)
    time = np.arange(length)[:, None]
    if rng.random() < 0.2:  # a pulse
        velocity *= 1 + 0.4 * np.sin(time * rng.uniform(0.05, 0.4) + rng.uniform(0, 7))[..., None]
    if rng.random() < 0.25:  # a few vessels, each with bubbles one behind another
        vessel = rng.integers(0, max(1, count // 4), count)
        velocity = velocity.mean(0)[vessel] * rng.uniform(0.6, 1.1, (count, 1)) + 0 * velocity
        along = velocity[0] / (np.linalg.norm(velocity[0], axis=1, keepdims=True) + 1e-9)
        start = (rng.random((count, ndim)) * space)[vessel] + rng.normal(0, 1, (count, ndim))
        start += along * rng.uniform(0, 2 * space.max(), (count, 1))
    else:
        start = rng.random((count, ndim)) * space
    position = start + np.cumsum(velocity, axis=0)
    position += rng.normal(0, 0.3 * rng.random() ** 3, position.shape)
    decibels = rng.normal(0, rng.choice([0.5, 2, 5]), count)
    flicker = rng.normal(0, rng.choice([0.1, 1, 2.5], p=[0.5, 0.3, 0.2]), (length, count))
    life = rng.uniform(0.3, 1.7, count) * rng.choice([14, 40, 1000], p=[0.15, 0.35, 0.5])
    alive = np.abs(time - rng.uniform(0, length, count)) < life / 2
    return position, 10 ** ((decibels + flicker) / 20) * alive


def _phases(rng: Generator, depth: Array, carrier: float) -> Array:
    """Return each bubble's phase (t, bubble): from its depth, a steady step, or no rule at all."""
    count = depth.shape[1]
    wavenumber = carrier + 2 * np.pi * rng.choice([0, 1]) if carrier else rng.uniform(0.5, 7)
    steady = np.arange(len(depth))[:, None] * rng.uniform(-np.pi, np.pi, count)
    phase = [-wavenumber * depth, steady, 0 * depth][rng.choice(3, p=[0.6, 0.3, 0.1])]
    wander = rng.choice([0.02, 0.3, 3.0], p=[0.7, 0.17, 0.13])
    return np.asarray(
        phase + rng.normal(0, wander, depth.shape).cumsum(0) + rng.uniform(0, 7, count)
    )


def _clutter_filter(rng: Generator, length: int, *, likely: bool) -> Array:
    """Return the matrix from all simulated frames to the filtered ones that are kept."""
    lag = np.arange(length)[:, None] + MARGIN - np.arange(length + 2 * MARGIN)
    removed = np.zeros(lag.shape)
    choice = rng.random() if likely else rng.random() * 3
    if choice < 0.4:  # a rolling mean
        removed = 1.0 * (np.abs(lag) <= rng.choice([2, 3, 5, 5, 5, 5, 10]))
        removed /= removed.sum(1, keepdims=True)
    elif choice < 0.65:  # an SVD filter takes out a band about zero frequency
        band = _log_uniform(rng, 0.02, 0.2)
        removed = band * np.sinc(band * lag)
    return np.asarray((lag == 0) - removed, np.complex64)


def _point_spectra(position: Array, amplitude: Array, space: list[int]) -> Array:
    """Return the spectra (t, *space) of points, which are products of one wave an axis."""
    waves = []
    for axis, k in enumerate(_frequencies(space)):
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


def _noise(rng: Generator, shape: tuple[int, ...]) -> Array:
    """Cut unit noise from a bank, since drawing it would take as long as the rest of a scene."""
    size, bank = math.prod(shape), _noise_bank()
    start = rng.integers(len(bank) - size)
    return bank[start : start + size].reshape(shape) * np.complex64(np.exp(7j * rng.random()))


def _background(
    rng: Generator, shape: tuple[int, ...], psf: Array, filtering: Array
) -> tuple[Array, float, float]:
    """Return noise and tissue residue of about unit power, the share that is speckle, and the
    part of the rest that passes a matched filter."""
    length, *space = shape
    shares = [0, _log_uniform(rng, 0.01, 0.5), rng.uniform(0.5, 0.9), rng.uniform(0.9, 1)]
    speckle = float(rng.choice(shares, p=[0.3, 0.2, 0.17, 0.33]))
    frames = _noise(rng, shape) * np.float32(math.sqrt(1 - speckle))
    matched = 1 / float(np.mean(np.abs(psf) ** 2))
    if rng.random() < 0.3:  # a beamformer's noise is white in depth, and has grain only across
        across = np.abs(psf[0]) / np.sqrt(np.mean(np.abs(psf[0]) ** 2) / psf[0].size)
        frames = fft.ifftn(frames * across, axes=range(2, len(shape)))
        matched = 1 / float(
            np.mean(np.abs(psf.reshape(len(psf), -1)[:, 0] / psf.mean(0).flat[0]) ** 2)
        )
    if length > 8:
        frames = (filtering[:, MARGIN:-MARGIN] @ frames.reshape(length, -1)).reshape(shape)
    if not speckle:
        return frames, speckle, matched
    spectra, tissue = _noise(rng, shape), rng.random() < 0.55
    if tissue:
        share = rng.uniform(0.05, 1) ** 0.4
        spectra = spectra * math.sqrt(1 - share) + _tissue(rng, shape, psf) * math.sqrt(share)
    grain = psf if tissue or rng.random() < 0.6 else np.abs(psf) ** _log_uniform(rng, 0.1, 1.5)
    grain = grain * math.sqrt(speckle * grain.size / np.mean(np.abs(grain) ** 2))
    coloured: Array = fft.ifftn(spectra * grain, axes=range(1, len(shape)), overwrite_x=True)
    if tissue and rng.random() < 0.7:
        coloured *= _organs(rng, shape)
    if tissue and rng.random() < 0.3:  # a rolling mean fits worst in the first and last frames
        from_end = np.arange(length)[:: rng.choice([-1, 1])].reshape(-1, *[1] * len(space))
        coloured *= 1 + rng.uniform(0, 3) * np.maximum(1 - from_end / 5, 0)
    return frames + coloured, speckle, matched


def _organs(rng: Generator, shape: tuple[int, ...]) -> Array:
    """Return the gain of brighter and darker patches, which may swell with each heartbeat."""
    length, *space = shape
    scale = _log_uniform(rng, 3, 12) * np.exp(rng.normal(0, 0.4, len(space)))
    blur = np.exp(-sum((k * s) ** 2 for k, s in zip(_frequencies(space), scale, strict=True)) / 2)
    relief = fft.ifftn(_noise(rng, tuple(space)) * blur.astype(np.float32))
    relief = (relief - relief.mean()) / (relief.real.std() + 1e-12)
    beat = np.arange(length) * rng.uniform(0.05, 0.6) + rng.uniform(0, 7)
    if rng.random() < 0.4:  # organs with sharp edges
        relief = 1.5 * np.tanh(4 * relief.real - rng.uniform(0, 4)) + 1j * np.tanh(4 * relief.imag)
    swell = np.sin(beat).astype(np.float32).reshape(-1, *[1] * len(space)) * rng.random() ** 2
    uneven = 0.6 * rng.random() * relief.real + swell * (0.4 + 0.4 * relief.imag)
    return np.asarray(np.exp(uneven - 0.15), np.float32)


def _tissue(rng: Generator, shape: tuple[int, ...], psf: Array) -> Array:
    """Return the spectra of speckle of unit power that changes slowly and drifts as a whole."""
    length, *space = shape
    modes, time = int(rng.choice([1, 1, 2, 4, 12])), np.arange(length)[:, None]
    rates = rng.normal(0, 0.4) + rng.normal(0, _log_uniform(rng, 0.05, 0.8), modes)
    courses = np.exp(1j * (time * rates + rng.uniform(0, 7, modes))) / math.sqrt(modes)
    if rng.random() < 0.5:  # tissue that sways to and fro has no one Doppler shift
        courses = courses.real * math.sqrt(2)
    patterns = _noise(rng, (modes, *space))
    if rng.random() < 0.4:  # few scatterers to a spot, which gives speckle more bright grains
        share = min(_log_uniform(rng, 0.7, 6) / float(np.mean(np.abs(psf) ** 2)), 1)
        patterns = patterns * (rng.random(space) < share) / math.sqrt(share * psf.size)
        patterns = fft.fftn(patterns, axes=range(1, len(shape)))
    spectra = (courses.astype(np.complex64) @ patterns.reshape(modes, -1)).reshape(shape)
    if rng.random() < 0.6:  # strong reflectors: as bright as faint bubbles, but going nowhere
        count = int(rng.integers(2, 12))
        sway = np.cos(time * rng.uniform(0.12, 0.5, count) + rng.uniform(0, 7, count))
        peaks = rng.uniform(2, 5.5, count) * np.exp(7j * rng.random(count)) * sway
        places = np.broadcast_to(rng.random((count, len(space))) * space, (*sway.shape, len(space)))
        spectra += _point_spectra(
            places, peaks * np.sqrt(np.mean(np.abs(psf) ** 2) / psf.size), space
        )
    drift = time * rng.normal(0, _log_uniform(rng, 0.003, 0.2), len(space))
    return np.asarray(spectra * _point_spectra(drift[:, None], np.ones((length, 1)), space))


def _displayed(rng: Generator, magnitude: Array, *, bright: bool) -> Array:
    """Treat magnitudes as labs do before they save them: compress, threshold, round."""
    choice = rng.random()
    if choice < 0.06:
        magnitude = magnitude**2
    elif choice < 0.16:
        magnitude = np.log1p(magnitude / (magnitude.mean() * _log_uniform(rng, 0.2, 3)))
    if rng.random() < (0.35 if bright else 0.04):
        cut = np.quantile(magnitude.ravel()[::11], rng.uniform(0.5, 0.97))
        magnitude = np.where(magnitude > cut, magnitude - cut * rng.integers(2), 0)
    if rng.random() < 0.1:
        magnitude = np.rint(magnitude * (255 / max(magnitude.max(), 1e-9)))
    return magnitude.astype(np.float32, copy=False)
