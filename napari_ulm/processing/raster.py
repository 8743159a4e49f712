"""Tracks drawn as lines on a 2D or 3D grid: the sums that every map is made of."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.recording import check_frame_rate
from napari_ulm.data.table import check_points, positions, space_axes


@dataclass(frozen=True)
class Points:
    """A track table as arrays, sorted by track and then frame; `position` is (n, ndim) in mm."""

    track: Array
    frame: Array
    position: Array

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: Array | slice) -> Self:
        columns = vars(self).values()
        if isinstance(rows, slice):
            return type(self)(*(column[rows] for column in columns))
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return type(self)(*(column.take(rows, axis=0) for column in columns))

    def ends(self) -> tuple[Array, Array]:
        """Return for each point the rows of its track's first and last points."""
        first = np.flatnonzero(np.diff(self.track, prepend=np.nan))
        length = np.diff(first, append=len(self))
        return first.repeat(length), (first + length - 1).repeat(length)

    def smoothed(self, reach: int) -> "Points":
        """Average each point with `reach` points to each side, or fewer near its track's ends."""
        if reach == 0:
            return self
        (first, last), row = self.ends(), np.arange(len(self))
        side = np.minimum(np.minimum(row - first, last - row), reach)
        total = np.concatenate([np.zeros_like(self.position[:1]), self.position.cumsum(axis=0)])
        inside = total.take(row + side + 1, axis=0) - total.take(row - side, axis=0)
        return Points(self.track, self.frame, inside / (2 * side + 1)[:, None])

    def steps(self, frame_rate: float) -> "Steps":
        """Return each point with the step that led to it."""
        frames = np.diff(self.frame, prepend=self.frame[:1])
        frames[1:] *= self.track[1:] == self.track[:-1]
        move = np.diff(self.position, axis=0, prepend=self.position[:1])
        first = np.flatnonzero(frames == 0)
        move[first] = 0
        velocity = move * (frame_rate / np.maximum(frames, 1))[:, None]
        velocity[first] = velocity[np.minimum(first + 1, len(self) - 1)]
        return Steps(self.track, self.frame, self.position, move, velocity)


@dataclass(frozen=True)
class Steps(Points):
    """A track's first point has no `move` (mm), and the `velocity` (mm/s) of its second."""

    move: Array
    velocity: Array


@dataclass(frozen=True)
class TrackSums:
    """Sums for each pixel. A track counts once in a pixel, with its velocity on first entering."""

    count: Array
    """Localisations."""
    crossings: Array
    """Tracks whose line crosses the pixel."""
    velocity: Array
    """(ndim, *shape) in mm/s; divide by `crossings` for the mean."""
    speed: Array
    """In mm/s; divide by `crossings` for the mean."""


def track_order(tracks: pd.DataFrame) -> Array | slice:
    """Return the rows of `tracks` sorted by track and then frame."""
    track, frame = tracks["track"].to_numpy(), tracks["frame"].to_numpy()
    same = track[1:] == track[:-1]
    if np.where(same, frame[1:] >= frame[:-1], track[1:] > track[:-1]).all():
        return slice(None)
    return np.lexsort((frame, track))


def sorted_points(tracks: pd.DataFrame, order: Array | slice | None = None) -> Points:
    """Return a checked track table as `Points`."""
    table = Points(
        tracks["track"].to_numpy(), tracks["frame"].to_numpy(np.int64), positions(tracks)
    )
    return table[track_order(tracks) if order is None else order]


def draw_tracks(tracks: pd.DataFrame, grid: Grid, frame_rate: float) -> TrackSums:
    """Draw a track table. Velocities are its `vz`, [`vy`,] `vx` if it has them, else its steps."""
    check_points(tracks, linked=True, allow_empty=True)
    axes = space_axes(tracks)
    if len(axes) != grid.ndim:
        raise UlmError(f"These tracks are {len(axes)}D, so they need a {len(axes)}D grid.")
    check_frame_rate(frame_rate)
    order = track_order(tracks)
    steps = sorted_points(tracks, order).steps(frame_rate)
    velocity, names = steps.velocity, [f"v{axis}" for axis in axes]
    if set(names) <= set(tracks):
        given = tracks[names].to_numpy(float)[order]
        velocity = np.where(np.isfinite(given), given, velocity)
    speed = np.sqrt(np.einsum("ij,ij->i", velocity, velocity))
    sums = draw_steps(steps, np.column_stack([velocity, speed]), grid)
    return TrackSums(sums[0], sums[1], sums[2:-1], sums[-1])


def draw_steps(steps: Steps, values: Array, grid: Grid, out: Array | None = None) -> Array:
    """Return float32 sums (2 + c, *shape), added to `out` if it is given.

    They are the points in each pixel, the tracks that cross it, and their `values` (n, c).
    """
    from napari_ulm.processing.raster_kernel import add_steps

    if out is None:
        out = np.zeros((2 + values.shape[1], *grid.shape), np.float32)
    starts = np.ones(len(steps), bool)
    starts[1:] = steps.track[1:] != steps.track[:-1]
    add_steps(
        np.require(steps.position, np.float64, ("C", "W")),
        np.require(steps.move, np.float64, ("C", "W")),
        starts,
        np.require(values, np.float32, ("C", "W")),
        np.array(grid.origin),
        np.array(grid.spacing),
        np.array(grid.shape, np.int64),
        out.reshape(len(out), -1),
        np.zeros(grid.size, np.int32),
    )
    return out
