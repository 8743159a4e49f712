"""The channel signals of bubbles and of clutter, made apart so that they can be mixed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator

from napari_ulm.data.frames import Frames
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.recording import Recording
from napari_ulm.data.table import make_points
from napari_ulm.processing.beamform import delay_and_sum
from napari_ulm.processing.clutter import highpass_filter
from napari_ulm.processing.mixture import WINDOW
from napari_ulm.processing.probe import Probe, in_space
from napari_ulm.simulation.bubble_scene import BubbleScene
from napari_ulm.simulation.drift import drift_bubbles
from napari_ulm.simulation.echoes import Skull, echoes

FRAME_RATE = 1000.0
ORGANS = 6  # parts of the tissue that move each in its own way
POSES = 5  # displacements at which an organ is simulated; those between are interpolated
SWAY = 0.06  # largest displacement of tissue, in wavelengths
TISSUE_OVER_NOISE = 30.0  # dB in the image, behind a skull of 10 dB

Sounder = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Phantom:
    """Lazy IQ channels (t, element, sample) of the bubbles at λ = 1, and of tissue plus noise.

    At λ = 1 a typical bubble's peak equals the root mean square of the high-passed clutter.
    """

    bubbles: Frames
    clutter: Frames
    probe: Probe
    grid: Grid
    truth: pd.DataFrame


def make_phantom(seed: int, scene: BubbleScene) -> Phantom:
    rng = np.random.default_rng([seed, 4])
    probe, grid, samples = _geometry(scene)
    ripples = np.column_stack(
        [rng.normal(0, 0.25 / probe.wavelength, (12, 2)), rng.uniform(0, 7, 12)]
    )
    skull = Skull(ripples, scene.aberration, scene.attenuation)
    sound = partial(echoes, probe=probe, skull=skull, samples=samples)
    poses, weights = _tissue(rng, grid, probe, sound, max(scene.frames, 32), scene.tissue_motion)

    # Levels are set in the image, on a small grid at the centre of the field.
    middle = grid.to_mm((np.array(grid.shape) - 1) / 2)
    side = 9 if grid.ndim == 3 else 31
    spot = Grid((side,) * grid.ndim, grid.spacing, middle - side // 2 * np.array(grid.spacing))
    shape = (scene.frames, *poses.shape[1:])

    def level(channels: Array) -> float:
        return float(np.sqrt(np.mean(np.abs(delay_and_sum(channels, probe, spot)[0]) ** 2)))

    tissue, hiss = (level(_clutter(poses, weights * w, seed, 1 - w, 0, 8)) for w in (1, 0))
    decibels = scene.noise + scene.attenuation - 10 - TISSUE_OVER_NOISE
    clutter = partial(_clutter, poses, weights, seed, tissue / hiss * 10 ** (decibels / 20))
    residue = level(highpass_filter(Recording(clutter(0, 32), 1.0, 1.0), WINDOW).read())
    peak = np.abs(delay_and_sum(sound(in_space(middle[None]), np.ones(1))[None], probe, spot)[0])

    index, track = drift_bubbles(
        rng, grid.shape, scene.frames, scene.bubbles, (scene.slowest, scene.fastest), scene.vessels
    )
    strength = 10 ** (rng.normal(0, 1.5, track.max(initial=0) + 1) / 20) * residue / peak.max()
    position = grid.to_mm(index)
    bubbles = partial(_bubbles, sound, in_space(position), strength[track])
    seen = grid.contains(position)
    truth = make_points(np.nonzero(seen)[0], position[seen], track=track[seen])
    truth.attrs["frame_rate"] = FRAME_RATE
    return Phantom(
        Frames(bubbles, shape, np.complex64),
        Frames(clutter, shape, np.complex64),
        probe,
        grid,
        truth,
    )


def _geometry(scene: BubbleScene) -> tuple[Probe, Grid, int]:
    """Voxels are half a wavelength, so that a bubble spans about five of them."""
    matrix = scene.probe == "matrix"
    frequency, columns = (2.0, 32) if matrix else (15.0, 128)
    wavelength = 1.54 / frequency
    sides = scene.shape
    half = (sides[0] - 1) * wavelength / 4
    near = 37 * wavelength
    grid = Grid(sides, wavelength / 2, (near, *[-half] * (len(sides) - 1)))
    far, aside = near + 2 * half, (half + columns * wavelength / 2) * math.sqrt(len(sides) - 1)
    paths = 2 * near - 4 * wavelength, far + math.hypot(far, aside) + 4 * wavelength
    probe = Probe(
        columns,
        wavelength,
        frequency,
        1.5 * frequency,
        rows=columns if matrix else 1,
        start=paths[0] / 1.54,
        f_number=0.0 if matrix else 1.5,
    )
    return probe, grid, math.ceil((paths[1] - paths[0]) / wavelength * 1.5)


def _tissue(
    rng: Generator, grid: Grid, probe: Probe, sound: Sounder, frames: int, motion: float
) -> tuple[Array, Array]:
    """Return the channels of each organ in each pose, and the weights (t, pose) that move them.

    Tissue sways by a fraction of a wavelength, over which its echo is close to a polynomial.
    """
    count = min(grid.size // 12, 8000) if grid.ndim == 3 else grid.size // 2
    index = rng.uniform(-3, np.array(grid.shape) + 2, (count, grid.ndim))
    centres = rng.random((ORGANS, grid.ndim)) * grid.shape
    distance = np.linalg.norm(index[:, None] - centres, axis=-1)
    organ = (distance + rng.normal(0, 2, distance.shape)).argmin(axis=1)
    strength = rng.normal(size=count) * 10 ** (rng.normal(0, 2, ORGANS)[organ] / 20)
    nodes = np.polynomial.chebyshev.chebpts1(POSES)
    to_nodes = np.linalg.inv(np.vander(nodes))
    poses, weights = [], []
    for n in range(ORGANS):
        heading = rng.normal(0, 0.5, grid.ndim) + np.eye(grid.ndim)[0]
        sway = heading / np.linalg.norm(heading) * SWAY * probe.wavelength * motion
        points = grid.to_mm(index[organ == n])
        poses += [sound(in_space(points + node * sway), strength[organ == n]) for node in nodes]
        # A slow pulse, and a weaker tremor that a rolling mean lets through.
        rates, phases = rng.uniform([0.01, 0.05, 0.15], [0.03, 0.1, 0.4]), rng.uniform(0, 7, 3)
        course = np.sin(np.arange(frames)[:, None] * rates + phases) @ [0.6, 0.3, 0.1]
        weights.append(np.vander(course, POSES) @ to_nodes)
    return np.stack(poses), np.hstack(weights).astype(np.float32)


def _clutter(poses: Array, weights: Array, seed: int, noise: float, start: int, stop: int) -> Array:
    parts = weights[start:stop] @ poses.view(np.float32).reshape(len(poses), -1)
    for t, frame in enumerate(parts, start):
        frame += noise * np.random.default_rng([seed, 5, t]).standard_normal(len(frame), np.float32)
    return np.asarray(parts.view(np.complex64).reshape(-1, *poses.shape[1:]))


def _bubbles(sound: Sounder, points: Array, strength: Array, start: int, stop: int) -> Array:
    return np.stack([sound(points[t], strength[t]) for t in range(start, stop)])
