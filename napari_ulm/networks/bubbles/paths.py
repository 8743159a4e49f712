"""Sums along straight paths through space and time, which lift a dim bubble out of the noise.

A cell is 2 pixels a side, and its paths pass through its first pixel.
"""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from napari_ulm.data.grid import Array
from napari_ulm.processing.compiled import kernel

LEG = 8  # steps that the kernel sums in registers; a path has one leg or two
STRIP = 512  # cells whose sums stay in the first-level cache
# Cells of zeros between rows. The ends of the fastest paths cross it and read the far side of the
# frame, which looks to the network like any other crossing; a full gap would double the work.
GAP = {2: 7, 3: 3}


@dataclass(frozen=True)
class Fan:
    """Paths of `legs * LEG + 1` frames, at velocities `step` apart up to `speed` pixels a frame."""

    legs: int
    speed: float
    step: float

    @property
    def reach(self) -> int:
        """Frames on each side of the middle one."""
        return self.legs * LEG // 2


@cache
def displacements(fan: Fan, ndim: int) -> Array:
    """Return each path's whole-pixel offset in each of its frames, (path, frame, axis)."""
    count = math.ceil(fan.speed / fan.step)
    corners = np.array(list(product(range(-count, count + 1), repeat=ndim)), float)
    # A body-centred lattice covers the velocities with the fewest paths.
    velocity = np.concatenate([corners, corners + 0.5]) * fan.step
    velocity = velocity[np.linalg.norm(velocity, axis=1) <= fan.speed]
    frames = np.arange(-fan.reach, fan.reach + 1)
    return np.unique(np.rint(velocity[:, None] * frames[:, None]).astype(np.int64), axis=0)


def path_sums(field: Array, fans: Sequence[Fan], keep: slice, threads: int = 1) -> Array:
    """Return for each fan the best mean power along a path, and the best with the phase's help.

    `field` is complex (t, *space) with even sides; the result is
    (frames in `keep`, 2 * fans, *cells). The second sum adds the magnitude of the lag-one
    autocorrelation along the path, which is large whatever the bubble's Doppler shift.
    """
    ndim, cells = field.ndim - 1, np.array(field.shape[1:]) // 2
    offsets = [displacements(fan, ndim) for fan in fans]
    reach = max(fan.reach for fan in fans)
    gap = GAP[ndim]
    # Each of a cell's pixels gets a plane of its own, with zeros between the rows, so that a step
    # along a path is one offset into a flat array, the same for every cell.
    planes = np.zeros((2, len(field) + 2 * reach + 2, 2**ndim, *(cells + gap)), np.float32)
    inside: Any = tuple(slice(n) for n in cells)

    def lay_out(t: int) -> None:
        for plane, corner in enumerate(product((0, 1), repeat=ndim)):
            pixels = field[t][*(slice(c, None, 2) for c in corner)]
            room = planes[:, reach + 1 + t, plane][:, *inside]
            room[0], room[1] = pixels.real, pixels.imag

    per_frame, per_plane, *per_axis = np.array(planes.strides[1:]) // 4
    frames = np.arange(len(field))[keep]
    sums = np.zeros((len(frames), 2 * len(fans), cells[0], *(cells[1:] + gap)), np.float32)
    flat, (real, imaginary) = sums.reshape(*sums.shape[:2], -1), planes.reshape(2, -1)
    steps = [
        offset // 2 @ per_axis
        + offset % 2 @ (2 ** np.arange(ndim)[::-1]) * per_plane
        + (np.arange(-fan.reach, fan.reach + 1) + reach + 1) * per_frame
        for fan, offset in zip(fans, offsets, strict=True)
    ]

    def search(row: int) -> None:
        for n, step in enumerate(steps):
            starts = (step + frames[row] * per_frame).astype(np.uint64)
            _best_paths(real, imaginary, starts, flat[row, 2 * n], flat[row, 2 * n + 1])

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lay_out, range(len(field))))
        list(pool.map(search, range(len(frames))))
    return sums[:, :, *inside]


@kernel
def _best_paths(real: Array, imaginary: Array, starts: Array, plain: Array, phased: Array) -> None:
    # Unsigned indices spare the test for negative ones, which would stop vectorisation.
    power, cosine, sine = np.empty((3, STRIP), np.float32)
    scale = np.float32(1 / starts.shape[1])
    for first in range(0, len(plain), STRIP):
        count = np.uint64(min(STRIP, len(plain) - first))
        base = np.uint64(first)
        for path in range(len(starts)):
            for leg in range(0, starts.shape[1] - 1, LEG):
                s = starts[path, leg : leg + LEG + 1]
                at = (s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7], s[8])
                for i in range(count):
                    a, b = real[at[0] + base + i], imaginary[at[0] + base + i]
                    p, c, q = a * a + b * b, np.float32(0), np.float32(0)
                    if leg:
                        p, c, q = power[i], cosine[i], sine[i]
                    for tap in range(1, LEG + 1):
                        u, v = real[at[tap] + base + i], imaginary[at[tap] + base + i]
                        p += u * u + v * v
                        c += u * a + v * b
                        q += v * a - u * b
                        a, b = u, v
                    power[i], cosine[i], sine[i] = p, c, q
            for i in range(count):
                lag = np.sqrt(cosine[i] * cosine[i] + sine[i] * sine[i])
                plain[base + i] = max(plain[base + i], power[i] * scale)
                phased[base + i] = max(phased[base + i], (power[i] + lag + lag) * scale)
