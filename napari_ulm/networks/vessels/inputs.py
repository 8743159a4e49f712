"""The compact network's input: maps of all tracks at once, so that its cost ignores their length.

Tracks are drawn twice: as given, and cut at implausible jumps and smoothed by as much as their own
noise calls for. Everything is in pixels, apart from speed.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from napari_ulm.data.grid import Array, Grid
from napari_ulm.processing.raster import Points, Steps, draw_steps

CHANNELS = 12
CONDITIONS = 4
VECTORS = ((3, 5), (4, 6))  # the channels that are z parts of vectors, and x parts
CHUNK = 2**17  # points prepared at once
SAMPLE = 4000  # points from which the noise is measured
WANDER_SECONDS = 0.008
DENSEST = 8.0  # visits to the mean visited pixel; longer acquisitions are scaled down to this


@dataclass(frozen=True)
class Quality:
    """What the tracks say of themselves; lengths in mm."""

    jitter: float
    """The error that changes from one frame to the next."""
    error: float
    """The error that changes within `WANDER_SECONDS`."""
    stride: float
    """The usual distance between frames."""
    seconds: float

    @classmethod
    def of(cls, points: Points, frame_rate: float) -> "Quality":
        seconds = (int(np.ptp(points.frame)) + 1) / frame_rate
        lag = min(max(1, round(WANDER_SECONDS * frame_rate)), 16)
        jitter, stride = _roughness(points, 1) or (0.0, 0.0)
        error, stride = _roughness(points, lag) or (jitter, stride)
        return cls(jitter, max(error, jitter), stride, seconds)

    @property
    def reach(self) -> int:
        """Points to each side over which a bubble moves further than it is displaced."""
        return min(round(4 * self.error / (self.stride + 1e-12)), 12)

    def conditions(self, pixel: float) -> Array:
        """Return the numbers that the network is told about the whole acquisition."""
        values = [
            np.clip(math.log(pixel / 0.02), -2.5, 1.5),
            np.clip(math.log(self.seconds / 2), -3, 3) / 2,
            *(math.log1p(min(10 * noise / pixel, 40)) / 2 for noise in (self.jitter, self.error)),
        ]
        return np.array(values, np.float32)


def _roughness(points: Points, lag: int) -> tuple[float, float] | None:
    """Return the error seen in second differences over `lag` points, and the move per point."""
    row = np.arange(lag, len(points) - lag, 1 + len(points) // SAMPLE)
    row = row[points.track[row - lag] == points.track[row + lag]]
    if len(row) < 5:
        return None
    window = points.position.take(row[:, None] + np.arange(-lag, lag + 1), axis=0)
    strides = _length(np.diff(window, axis=1))
    # Leave out wrong links, unless there is little else.
    steady = strides.max(axis=1) <= 8 * np.median(strides)
    before, here, after = window[steady if steady.sum() >= 5 else slice(None), ::lag].swapaxes(0, 1)
    # The lower third passes over spikes and corners; 2.2 is its value for an error of 1.
    bend = np.quantile(_length(before - 2 * here + after), 1 / 3) / 2.2
    return float(bend), float(np.quantile(_length(after - before), 0.4)) / (2 * lag)


def density_gain(points: Points, grid: Grid) -> float:
    """Return the factor that brings a long acquisition's sums into the range of training."""
    visited, visits = np.zeros(grid.size, bool), 0
    for chunk in _chunks(points):
        z, x = (
            np.floor((chunk.position[:, a] - grid.origin[a]) / grid.spacing[a] + 0.5)
            for a in (0, 1)
        )
        inside = (z >= 0) & (z < grid.shape[0]) & (x >= 0) & (x < grid.shape[1])
        cell = (z * grid.shape[1] + x)[inside].astype(np.int64)
        visited[cell] = True
        visits += int(np.count_nonzero(np.diff(cell, prepend=-1)))
    return min(1.0, DENSEST * int(np.count_nonzero(visited)) / max(visits, 1)) or 1.0


def draw_features(
    points: Points, grid: Grid, frame_rate: float, quality: Quality, gain: float
) -> Array:
    """Return (z, x, CHANNELS) on a grid of square pixels."""
    pixel = grid.spacing[0]
    raw, smooth = np.zeros((2, *grid.shape), np.float32), np.zeros((8, *grid.shape), np.float32)
    for chunk in _chunks(points):
        chunk = _touching(chunk, grid)
        steps = chunk.steps(frame_rate)
        draw_steps(steps, np.empty((len(steps), 0)), grid, raw)
        pieces = Points(
            _cut_jumps(steps, 3 * pixel + 6 * quality.jitter), chunk.frame, chunk.position
        )
        draw_steps(*_described(pieces, grid, frame_rate, quality.reach), grid, smooth)

    cells = np.flatnonzero(raw[1] + smooth[1] > 0)
    (count, crossed), (_, tracks, *sums) = (
        a.reshape(len(a), -1).take(cells, 1) for a in (raw, smooth)
    )
    down, right, moment, speed, travel, residual = np.array(sums) / np.maximum(tracks, 1)
    # How far the lines pass from the pixel's centre: thin vessels need this fraction of a pixel.
    z, x = np.divmod(cells, grid.shape[1])
    offset = 3 * np.clip(moment - (down * x - right * z), -1, 1)
    presence = np.minimum(gain * tracks, 1)
    means = [down, right, -offset * right, offset * down, np.log1p(speed), np.minimum(speed / 4, 4)]
    columns = [
        *(np.log1p(gain * total) for total in (count, crossed, tracks)),
        *(presence * mean for mean in (*means, travel, residual)),
        presence,
    ]
    features = np.zeros((grid.size, CHANNELS), np.float32)
    features[cells] = np.stack(columns, axis=1)
    return features.reshape(*grid.shape, CHANNELS)


def mirrored(features: Array, axes: tuple[int, ...]) -> Array:
    """Return the features that the same tracks would give, mirrored along `axes`."""
    flipped = np.flip(features, axes).copy()
    for axis in axes:
        for channel in VECTORS[axis]:
            flipped[..., channel] *= -1
    return flipped


def _chunks(points: Points) -> Iterator[Points]:
    """Yield whole tracks, about `CHUNK` points at a time."""
    start = 0
    while start < len(points):
        last = points.track[min(start + CHUNK, len(points)) - 1]
        stop = int(np.searchsorted(points.track, last, side="right"))
        yield points[start:stop]
        start = stop


def _touching(points: Points, grid: Grid) -> Points:
    """Keep the tracks whose bounding box meets the grid."""
    first = np.flatnonzero(np.diff(points.track, prepend=np.nan))
    low, high = (pick.reduceat(points.position, first) for pick in (np.minimum, np.maximum))
    near = ((grid.to_index(high) > -1) & (grid.to_index(low) < grid.shape)).all(axis=1)
    return points if near.all() else points[near.repeat(np.diff(first, append=len(points)))]


def _cut_jumps(steps: Steps, allowed: float) -> Array:
    """Return new track numbers, cut at long steps that neither neighbouring step agrees with."""
    starts = np.diff(steps.track, prepend=np.nan) != 0
    long = np.flatnonzero(_length(steps.move) > allowed)
    velocity, jump = steps.velocity.take(long, axis=0), np.ones(len(long), bool)
    for other in (long - 1, np.minimum(long + 1, len(steps) - 1)):
        agrees = _length(steps.velocity.take(other, axis=0) - velocity) < 0.5 * _length(velocity)
        jump &= ~agrees | starts[other] | (other == long)
    starts[long[jump]] = True
    return np.asarray(starts.cumsum())


def _described(pieces: Points, grid: Grid, frame_rate: float, reach: int) -> tuple[Steps, Array]:
    """Return the smoothed steps, and what each adds to the pixels it crosses."""
    pixel, smooth = grid.spacing[0], pieces.smoothed(reach)
    (first, last), row = pieces.ends(), np.arange(len(pieces))
    back = np.maximum(row - max(reach, 1), first)
    ahead = np.minimum(np.maximum(row + reach, back + 1), last)
    move = smooth.position.take(ahead, axis=0) - smooth.position.take(back, axis=0)
    distance = _length(move)
    down, right = move.T / (distance + 1e-12)
    z, x = ((smooth.position[:, a] - grid.origin[a]) / pixel for a in (0, 1))
    travel = _length(smooth.position.take(last, axis=0) - smooth.position.take(first, axis=0))
    values = [
        down,
        right,
        down * x - right * z,
        distance * frame_rate / np.maximum(pieces.frame[ahead] - pieces.frame[back], 1),
        np.log1p(np.minimum(travel / pixel, 100).astype(np.float32)) / 3,
        np.minimum(_length(pieces.position - smooth.position) / pixel, 8) / 2,
    ]
    return smooth.steps(frame_rate), np.stack(values, axis=1, dtype=np.float32)


def _length(vectors: Array) -> Array:
    return np.asarray(np.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2))
