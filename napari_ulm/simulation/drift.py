"""Bubbles that cross a field of view, stirred freely or carried by vessels. Lengths in voxels."""

import numpy as np
from numpy.random import Generator

from napari_ulm.data.grid import Array

MARGIN = 3.0  # bubbles start and end this far outside, so that none appears from nothing
VESSEL_RADIUS = 1.5


def drift_bubbles(
    rng: Generator,
    shape: tuple[int, ...],
    frames: int,
    count: int,
    speeds: tuple[float, float],
    vessels: int,
) -> tuple[Array, Array]:
    """Return positions (t, count, axis) and track numbers (t, count).

    A bubble that leaves is replaced by a new one. Without `vessels`, each has a path of its own.
    """
    size = np.array(shape, float)
    tubes = [_arc(rng, size, rng.uniform(0.25, 0.75, len(size))) for _ in range(vessels)]
    position, track = np.empty((frames, count, len(size))), np.empty((frames, count), np.int64)
    number = 0
    for slot in range(count):
        t = 0
        while t < frames:
            if tubes:
                across = rng.normal(size=len(size))
                radius = rng.random() ** (1 / (len(size) - 1))
                path = (
                    tubes[slot % vessels] + across / np.linalg.norm(across) * radius * VESSEL_RADIUS
                )
                speed = speeds[1] - (speeds[1] - speeds[0]) * radius**2  # fastest on the axis
            else:
                path, speed = _arc(rng, size, rng.random(len(size))), rng.uniform(*speeds)
            begin = rng.uniform(0, len(path) - 1 if t == 0 else min(speed, len(path) - 1))
            along = begin + speed * np.arange(frames - t)
            along = along[along <= len(path) - 1]
            for axis, line in enumerate(path.T):
                position[t : t + len(along), slot, axis] = np.interp(along, range(len(path)), line)
            track[t : t + len(along), slot] = number
            t, number = t + len(along), number + 1
    return position, track


def _arc(rng: Generator, size: Array, through: Array) -> Array:
    """Return points one voxel apart along a bending path, from edge to edge of the field."""
    half = int(np.linalg.norm(size + 2 * MARGIN))
    heading, bend = rng.normal(size=(2, len(size)))
    step = heading / np.linalg.norm(heading) + 0.012 * bend * np.arange(-half, half)[:, None]
    path = np.cumsum(step / np.linalg.norm(step, axis=1, keepdims=True), axis=0)
    path += through * (size - 1) - path[half]
    outside = np.flatnonzero(((path < -MARGIN) | (path > size - 1 + MARGIN)).any(axis=1))
    first = outside[outside < half].max(initial=0)
    return np.asarray(path[first : outside[outside > half].min(initial=len(path)) + 1])
