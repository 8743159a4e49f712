"""Random scenes drawn straight in the image, as unlike one another as scanners are.

They train the default model, and cost a hundredth of channel signals. Lengths are in pixels and
time in frames. The field is periodic, so a bubble that leaves on one side enters on the other.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import fft

from napari_ulm.data.grid import Array
from napari_ulm.simulation.scene_clutter import clutter_filter, random_background, svd_matrix
from napari_ulm.simulation.scene_spectra import (
    log_uniform,
    point_spectra,
    random_psf,
)

MARGIN = 6  # frames simulated before and after, whose bubbles a clutter filter smears in
SVD_MARGINS = (16, 110)  # the fewest and the most in a block of an SVD filter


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
    sigma = log_uniform(rng, *rng.choice([(0.8, 2.4), (1.1, 4.0), (3.0, 5.6)], p=[0.5, 0.32, 0.18]))
    sigmas = np.clip(sigma * np.exp(rng.normal(0, rng.choice([0.1, 0.4]), len(space))), 0.65, 5.4)
    psf = random_psf(rng, space, sigmas)
    form = rng.choice(["complex", "magnitude", "signed"], p=[0.5, 0.42, 0.08])
    carrier = rng.uniform(-np.pi, np.pi) * (rng.random() < 0.6)
    phased = form == "complex" or rng.random() < 0.75
    # In decibels, where a matched filter starts to see a bubble at about 5.
    level = rng.uniform(len(space) - 1.5, 11) if rng.random() < 0.5 else rng.triangular(11, 30, 48)
    svd = phased and rng.random() < (0.55 if level > 20 else 0.15)  # only bright ghosts show
    margin = int(rng.integers(*SVD_MARGINS)) if svd else MARGIN
    position, amplitude = _bubbles(rng, length, margin, np.array(space), sigmas)
    if phased:
        amplitude = amplitude * np.exp(1j * _phases(rng, position[..., 0], carrier))
    spectra = point_spectra(position, amplitude, space).reshape(len(position), -1)
    if svd:
        filtering = svd_matrix(rng, spectra, psf)[margin:-margin]
    else:
        filtering = clutter_filter(rng, length, margin, likely=phased)

    background, speckle, matched = random_background(rng, shape, psf, filtering[:, margin:-margin])
    matched **= 0.5 if form == "magnitude" else 1
    gain = math.sqrt(10 ** (level / 10) * (speckle + (1 - speckle) * matched))
    spectra = (gain * filtering @ spectra).reshape(shape)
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
    present = np.abs(amplitude[margin:-margin]) > 0
    wrapped = (position[margin:-margin][present] + 0.5) % space - 0.5
    return Scene(frames, np.nonzero(present)[0], wrapped)


def _bubbles(
    rng: Generator, kept: int, margin: int, space: Array, sigmas: Array
) -> tuple[Array, Array]:
    """Return positions (t, bubble, axis) and real amplitudes (t, bubble), 0 while absent."""
    ndim, length = len(space), kept + 2 * margin
    crowd = np.clip((space / (2.35 * sigmas + 2)).prod() / (2.5 if ndim == 2 else 5), 3, 60)
    count = round(log_uniform(rng, max(1, crowd / (10 if ndim == 2 else 5)), crowd)) * (
        rng.random() > 0.14
    )
    top = rng.choice([0.6, 1.5, 3.2, 4.0 if ndim == 3 else 5.0], p=[0.15, 0.2, 0.5, 0.15])
    speed = top * rng.uniform(rng.choice([0, 0.3]), 1, (count, 1))
    bend = rng.normal(0, log_uniform(rng, 0.003, 0.12), (count, ndim))
    turns = bend + rng.normal(0, log_uniform(rng, 0.003, 0.15), (length, count, ndim))
    heading = np.cumsum(turns, 0)
    heading += rng.normal(size=(count, ndim)) - heading[length // 2]
    velocity = speed * heading / np.linalg.norm(heading, axis=-1, keepdims=True)
    time = np.arange(length)[:, None]
    if rng.random() < 0.2:  # a pulse
        velocity *= 1 + 0.4 * np.sin(time * rng.uniform(0.05, 0.4) + rng.uniform(0, 7))[..., None]
    if rng.random() < 0.25:  # a few vessels, each with bubbles one behind another
        vessel = rng.integers(0, max(1, count // rng.choice([3, 4, 10])), count)
        velocity = velocity[length // 2, vessel] * rng.uniform(0.6, 1.1, (count, 1)) + 0 * velocity
        along = velocity[0] / (np.linalg.norm(velocity[0], axis=1, keepdims=True) + 1e-9)
        start = (rng.random((count, ndim)) * space)[vessel] + rng.normal(0, 1, (count, ndim))
        start += along * rng.uniform(0, 2 * space.max(), (count, 1))
    else:
        start = rng.random((count, ndim)) * space
    position = start + np.cumsum(velocity, axis=0)
    position += rng.normal(0, 0.3 * rng.random() ** 3, position.shape)
    decibels = rng.normal(0, rng.choice([0.5, 2, 5, 8], p=[0.36, 0.38, 0.2, 0.06]), count)
    flicker = rng.normal(0, rng.choice([0.1, 1, 2.5], p=[0.5, 0.3, 0.2]), (length, count))
    life = rng.uniform(0.3, 1.7, count) * rng.choice([14, 40, 1000], p=[0.15, 0.35, 0.5])
    middle = rng.uniform(margin - MARGIN, length - margin + MARGIN, count)
    alive = np.abs(time - middle) < life / 2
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


def _displayed(rng: Generator, magnitude: Array, *, bright: bool) -> Array:
    """Treat magnitudes as labs do before they save them: compress, threshold, round."""
    choice = rng.random()
    if choice < 0.06:
        magnitude = magnitude**2
    elif choice < 0.16:
        magnitude = np.log1p(magnitude / (magnitude.mean() * log_uniform(rng, 0.2, 3)))
    if rng.random() < (0.35 if bright else 0.04):
        cut = np.quantile(magnitude.ravel()[::11], rng.uniform(0.5, 0.97))
        magnitude = np.where(magnitude > cut, magnitude - cut * rng.integers(2), 0)
    if rng.random() < 0.1:
        magnitude = np.rint(magnitude * (255 / max(magnitude.max(), 1e-9)))
    return magnitude.astype(np.float32, copy=False)
