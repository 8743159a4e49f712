"""Gaussian bubbles at known positions, written without the package's own simulators."""

import numpy as np

from napari_ulm.data.table import make_points
from napari_ulm.evaluation.counts import Counts
from napari_ulm.evaluation.detections import pair_points


def drifting(shape, frames, count, margin, speed=0.3, seed=0):
    """Return positions (frame, bubble, axis) in pixels that bounce between the margins."""
    rng = np.random.default_rng(seed)
    room = np.array(shape) - 1 - 2 * np.asarray(margin)
    start, velocity = (
        rng.random((count, len(shape))) * room,
        rng.normal(0, speed, (count, len(shape))),
    )
    path = start + np.arange(frames)[:, None, None] * velocity
    return margin + room - np.abs(path % (2 * room) - room)


def render(paths, shape, width, amplitude=1.0):
    """Return frames with a Gaussian of this width at half height at each position."""
    sigma = np.broadcast_to(width, len(shape)) / 2.355
    lines = [
        np.exp(-0.5 * ((np.arange(n) - paths[..., axis, None]) / sigma[axis]) ** 2)
        for axis, n in enumerate(shape)
    ]
    lines[0] = lines[0] * np.asarray(amplitude)[..., None]
    rest = lines[1] if len(shape) == 2 else lines[1][..., None] * lines[2][..., None, :]
    frames = lines[0].swapaxes(1, 2) @ rest.reshape(*paths.shape[:2], -1)
    return frames.reshape(len(paths), *shape).astype(
        np.result_type(np.float32, 0j if frames.dtype.kind == "c" else 0)
    )


def as_table(paths):
    frames, count, ndim = paths.shape
    frame, track = np.divmod(np.arange(frames * count), count)
    return make_points(frame, paths.reshape(-1, ndim), track=track)


def noise(shape, seed=0, kind=float):
    """Return noise of standard deviation 1 in each of the real and imaginary parts."""
    parts = np.random.default_rng(seed).standard_normal((2 if kind is complex else 1, *shape), "f4")
    return parts[0] + 1j * parts[1] if kind is complex else parts[0]


def score(found, truth, radius=1.0):
    """Return the counts, and the RMS error of the pairs."""
    axes = [axis for axis in "zyx" if axis in truth]
    i, j = pair_points(found, truth, radius)
    error = found[axes].to_numpy()[i] - truth[axes].to_numpy()[j]
    rms = np.sqrt((error**2).sum() / max(len(i), 1))
    return Counts(len(i), len(found) - len(i), len(truth) - len(i)), rms


def cluttered(shape, frames, count, rank=20, decibels=60, width=2.8, seed=0):
    """Return complex frames, the bubbles in them, and their paths.

    The tissue is `rank` slow components that fall from `decibels` to 20 dB above the bubbles.
    """
    rng = np.random.default_rng(seed)
    paths = drifting(shape, frames, count, margin=3, seed=seed)
    doppler = rng.uniform(0.4, 1.4, count) * rng.choice([-1, 1], count)
    bubbles = render(paths, shape, width, np.exp(1j * np.arange(frames)[:, None] * doppler))
    slow = np.cos(np.pi * np.outer(np.linspace(0, 1, frames), np.arange(rank)))
    levels = 10 ** (np.linspace(decibels, 20, rank) / 20) * bubbles.std() / 2**0.5
    tissue = (slow * levels).astype("f4") @ noise((rank, bubbles[0].size), seed, complex)
    background = tissue.reshape(bubbles.shape) + noise(bubbles.shape, seed + 1, complex) / 30
    return background + bubbles, bubbles, paths
