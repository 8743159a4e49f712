"""A tree of straight vessel segments in the (z, x) plane, and the blood flow through it."""

from dataclasses import dataclass, replace

import numpy as np

from napari_ulm.data.grid import Array, Grid
from napari_ulm.processing.raster import Points

PIECES = 12  # straight pieces in a curved segment


@dataclass(frozen=True)
class Vessels:
    """Segments in mm, each after its `parent`, which is -1 for a root.

    `length` is longer than `end - start` where a vessel leaves the plane. `speed` is on the axis,
    in mm/s, and `share` is the part of all bubbles whose path takes the segment.
    """

    start: Array
    end: Array
    radius: Array
    parent: Array
    order: Array
    length: Array
    speed: Array
    share: Array

    def __len__(self) -> int:
        return len(self.parent)

    @property
    def is_tip(self) -> Array:
        return np.asarray(np.bincount(self.parent + 1, minlength=len(self) + 1)[1:] == 0)

    def moved(self, matrix: Array, shift: Array) -> "Vessels":
        """Return the tree turned or mirrored by `matrix` and then shifted."""
        return replace(self, start=self.start @ matrix.T + shift, end=self.end @ matrix.T + shift)

    def bent(self, tortuosity: float, rng: np.random.Generator) -> "Vessels":
        """Return the tree with each segment curved, by about `tortuosity` of its length."""
        axis, waves = self.end - self.start, np.arange(1, 5)
        span = np.hypot(*axis.T)
        # A wide, short segment has no room to turn.
        size = tortuosity * span / (span + 6 * self.radius)
        along = np.linspace(0, 1, PIECES + 1)
        amplitude = rng.normal(size=(len(self), len(waves))) * size[:, None] / waves**1.5
        aside = amplitude @ np.sin(np.pi * np.outer(waves, along))
        curve = self.start[:, None] + along[:, None] * axis[:, None]
        curve += aside[..., None] * (axis[:, ::-1] * [1, -1])[:, None]
        start, end = curve[:, :-1].reshape(-1, 2), curve[:, 1:].reshape(-1, 2)
        parent = np.arange(len(start)) - 1
        parent[::PIECES] = (self.parent + 1) * PIECES - 1
        length = np.hypot(*(end - start).T) * (self.length / span).repeat(PIECES)
        radius, order, speed, share = (
            values.repeat(PIECES) for values in (self.radius, self.order, self.speed, self.share)
        )
        return Vessels(start, end, radius, parent, order, length, speed, share)

    def paint(self, grid: Grid, orders: Array) -> None:
        """Raise `orders`, uint8 on `grid`, to the Strahler order of each pixel in a vessel.

        A segment is a rectangle, at least a pixel wide, plus a disc at its end unless it is a tip.
        """
        from napari_ulm.simulation.vessel_kernels import paint_segments

        origin, spacing = np.array(grid.origin), np.array(grid.spacing)
        ends = self.start - origin, self.end - origin
        radius = np.maximum(self.radius, spacing.min() / 2)
        paint_segments(*ends, radius, self.order, self.is_tip, spacing, orders)

    def flow(self, bubbles: int, clock: Array, rng: np.random.Generator, flat: bool) -> Points:
        """Keep `bubbles` bubbles in the tree; frame i is at `clock[i]` seconds of steady flow.

        Each picks a path from root to tip, and a fraction r/R of the radius that it keeps, with
        density 1 - (r/R)²: over the width if `flat`, else over the round cross-section.
        """
        from napari_ulm.simulation.vessel_kernels import move_bubbles

        tips = np.flatnonzero(self.is_tip)
        axis = self.end - self.start
        across = axis[:, ::-1] * [1, -1] * (self.radius / (np.hypot(*axis.T) + 1e-30))[:, None]
        geometry = np.column_stack([self.start, axis, across, self.length, self.speed])
        track, position = np.empty(bubbles * len(clock), int), np.empty((bubbles * len(clock), 2))
        chance, seed = np.cumsum(self.share[tips]), int(rng.integers(2**32))
        move_bubbles(geometry, self.parent, tips, chance, clock, flat, seed, track, position)
        return Points(track, np.tile(np.arange(len(clock)), bubbles), position)


def perfused(
    start: Array,
    end: Array,
    radius: Array,
    parent: Array,
    order: Array,
    inlet_speed: float,
    flow: Array,
    share: Array | None = None,
    length: Array | None = None,
) -> Vessels:
    """Return the segments with Poiseuille flow, `inlet_speed` mm/s on the axes of the roots.

    Sisters divide their parent's flow in proportion to `flow`, and its bubbles likewise unless
    `share` is given.
    """
    flow = _split(flow, parent)
    share = flow if share is None else _split(share, parent)
    speed = inlet_speed * (radius[parent < 0] ** 2).sum() * flow / radius**2
    length = np.hypot(*(end - start).T) if length is None else length
    return Vessels(start, end, radius, parent, order, length, speed, share)


def strahler_orders(parent: Array) -> Array:
    """Return each segment's order: 1 at a tip, and one more where two of the highest meet."""
    order, highest, ties = [1] * len(parent), [0] * (len(parent) + 1), [0] * (len(parent) + 1)
    for s, above in reversed(list(enumerate(parent.tolist()))):
        order[s] = max(1, highest[s] + (ties[s] > 1))
        if order[s] > highest[above]:
            highest[above], ties[above] = order[s], 0
        ties[above] += order[s] == highest[above]
    return np.array(order)


def _split(weight: Array, parent: Array) -> Array:
    """Return each segment's part of the whole when sisters divide their parent's by `weight`."""
    part = weight / np.bincount(parent + 1, weight)[parent + 1]
    # Pointer doubling: the product up to the root in log(depth) passes.
    above = parent.copy()
    while (below_root := above >= 0).any():
        part[below_root] *= part[above[below_root]]
        above[below_root] = above[above[below_root]]
    return np.asarray(part)
