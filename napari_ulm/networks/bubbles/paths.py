"""Sums along straight paths through space and time, which lift a dim bubble out of the noise.

A cell is 2 pixels a side, and its paths pass through its first pixel.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from napari_ulm.data.grid import Array
from napari_ulm.processing.compiled import kernel

LEG = 8  # steps that the kernel sums in registers; a path has one leg or two
STRIP = 256  # cells whose sums stay in the first-level cache
# Cells of zeros between rows. The ends of the fastest paths cross it and read the far side of the
# frame, which looks to the network like any other crossing; a full gap would double the work.
GAP = {2: 7, 3: 3}

Velocities = Callable[[int, Array, tuple[Array, ...]], Array]
"""Takes a frame, and fans and cells; gives the velocities of their best paths with the phase."""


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


def lattice(radius: float, step: float, ndim: int) -> Array:
    """Return points that cover a ball; a body-centred lattice does that with the fewest."""
    count = math.ceil(radius / step)
    corners = np.array(list(product(range(-count, count + 1), repeat=ndim)), float)
    points = np.concatenate([corners, corners + 0.5]) * step
    return np.asarray(points[np.linalg.norm(points, axis=1) <= radius])


@cache
def displacements(fan: Fan, ndim: int) -> Array:
    """Return each path's whole-pixel offset in each of its frames, (path, frame, axis)."""
    velocity, frames = lattice(fan.speed, fan.step, ndim), np.arange(-fan.reach, fan.reach + 1)
    return np.unique(np.rint(velocity[:, None] * frames[:, None]).astype(np.int64), axis=0)


def path_sums(
    field: Array,
    fans: Sequence[Fan],
    keep: slice,
    each: Callable[..., Iterator[None]] = map,
    zeros: Callable[..., Array] = np.zeros,
) -> tuple[Array, Velocities]:
    """Return for each fan the best mean power along a path, and the best with the phase's help.

    `field` is (t, *space) with even sides; the sums are (frames in `keep`, 2 * fans, *cells). The
    second adds the magnitude of the lag-one autocorrelation along the path, which is large whatever
    the bubble's Doppler shift. `each` may be a thread pool's `map`, and `zeros` may lend the array
    that it lent last time.
    """
    ndim, cells = field.ndim - 1, np.array(field.shape[1:]) // 2
    offsets = [displacements(fan, ndim) for fan in fans]
    reach, gap, frames = max(fan.reach for fan in fans), GAP[ndim], range(len(field))[keep]
    # Each of a cell's pixels gets a plane of its own, with zeros between the rows, so that a step
    # along a path is one offset into a flat array, the same for every cell. Two empty planes keep
    # a path that leaves its frame out of the next one.
    parts = 2 if field.dtype.kind == "c" else 1
    shape = (len(frames) + 2 * reach + 2, parts, 2**ndim + 2, *(cells + gap))
    planes = zeros(shape, np.float32)
    flat_axis = (None,) * (3 - ndim)  # an image is a volume of one slice

    def lay_out(t: int) -> None:
        room = planes[t - frames[0] + reach + 1]
        if 0 <= t < len(field):
            _lay_out(field[t][flat_axis], room[:, :, *flat_axis])
        else:
            room[:] = 0

    per_frame, per_part, per_plane, *per_axis = np.array(planes.strides) // 4
    sums = np.zeros((len(frames), 2 * len(fans), cells[0], *(cells[1:] + gap)), np.float32)
    best = np.zeros((len(frames), len(fans), *sums.shape[2:]), np.int32)
    flat, real = sums.reshape(len(frames), len(fans), 2, -1), planes.ravel()
    imaginary = real[per_part:] if parts == 2 else None
    steps = [
        offset // 2 @ per_axis
        + offset % 2 @ (2 ** np.arange(ndim)[::-1]) * per_plane
        + (np.arange(-fan.reach, fan.reach + 1) + reach + 1) * per_frame
        for fan, offset in zip(fans, offsets, strict=True)
    ]

    def search(row: int) -> None:
        for n, step in enumerate(steps):
            starts, (plain, phased) = (step + row * per_frame).astype(np.uint64), flat[row, n]
            _best_paths(real, imaginary, starts, plain, phased, best[row, n].ravel())

    every = np.concatenate([o[:, -1] / fan.reach for fan, o in zip(fans, offsets, strict=True)])
    firsts = np.cumsum([0, *map(len, offsets)])

    def velocities(row: int, fan: Array, cell: tuple[Array, ...]) -> Array:
        return np.asarray(every[firsts[fan] + best[row, fan, *cell]])

    list(each(lay_out, range(frames[0] - reach, frames[-1] + reach + 1)))
    list(each(search, range(len(frames))))
    inside: Any = tuple(slice(n) for n in cells)
    return sums[:, :, *inside], velocities


@kernel
def _lay_out(frame: Array, parts: Array) -> None:
    for z in range(frame.shape[0]):
        for y in range(frame.shape[1]):
            for odd in range(2):
                plane = z % 2 * 4 + y % 2 * 2 + odd
                for x in range(frame.shape[2] // 2):
                    value = frame[z, y, 2 * x + odd]
                    parts[-1, plane, z // 2, y // 2, x] = value.imag
                    parts[0, plane, z // 2, y // 2, x] = value.real


@kernel
def _best_paths(
    real: Array, imaginary: Array | None, starts: Array, plain: Array, phased: Array, best: Array
) -> None:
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
                    a = real[at[0] + base + i]
                    b = np.float32(0) if imaginary is None else imaginary[at[0] + base + i]
                    p, c, q = a * a + b * b, np.float32(0), np.float32(0)
                    if leg:
                        p, c, q = power[i], cosine[i], sine[i]
                    for tap in range(1, LEG + 1):
                        u = real[at[tap] + base + i]
                        p, c = p + u * u, c + u * a
                        if imaginary is not None:
                            v = imaginary[at[tap] + base + i]
                            p, c, q, b = p + v * v, c + v * b, q + v * a - u * b, v
                        a = u
                    power[i], cosine[i], sine[i] = p, c, q
            for i in range(count):
                lag = np.sqrt(cosine[i] * cosine[i] + sine[i] * sine[i])
                plain[base + i] = max(plain[base + i], power[i] * scale)
                value, most = (power[i] + lag + lag) * scale, phased[base + i]
                best[base + i] = np.int32(path) if value > most else best[base + i]
                phased[base + i] = max(most, value)
