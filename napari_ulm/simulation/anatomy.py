"""Vessels of no particular organ: branching trees, perfused blocks, capillaries, measured trees."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_ulm.data.grid import Array
from napari_ulm.io.swc import read_swc
from napari_ulm.simulation.vessels import Vessels, perfused, strahler_orders

GENERATIONS = 9
MAX_TIPS = 400
GROWTH = 2.2  # new branches in each round of a perfused block, over those of the round before


def branching_trees(
    rng: np.random.Generator, count: int, field: float, radius: float, inlet_speed: float
) -> Vessels:
    """Grow `count` trees in a slice `field` mm square; their roots have about `radius` mm.

    Forks follow Murray's law. Branches tilt out of the plane, and some leave the slice.
    """
    slenderness, thinnest = 8 * 9 ** rng.random(), radius * rng.uniform(0.08, 0.5)
    leaving, lopsided, spread = rng.uniform(0, 0.3), rng.uniform(0.03, 0.5), rng.uniform(0.7, 1.6)
    angle = rng.uniform(0, 2 * np.pi) + rng.normal(0, rng.choice([0.15, 3.0]), count)
    start = field * (rng.random((count, 2)) - 0.3 * _heading(angle))
    radii, parent = radius * rng.lognormal(0, 0.35, count), np.full(count, -1)
    levels, total = [], 0
    for _ in range(GENERATIONS):
        n = len(parent)
        length = slenderness * np.sqrt(radii * radius) * rng.lognormal(0, 0.5, n)
        length = np.minimum(length, field * rng.uniform(0.4, 0.9, n))
        flatness = np.maximum(np.cos(rng.normal(0, 0.6, n)), 0.1)
        end = start + (length * flatness)[:, None] * _heading(angle)
        levels.append((start, end, radii, parent, length))
        inside = (np.abs(end / field - 0.5) < 0.55).all(axis=1)
        forks = np.flatnonzero(inside & (radii > thinnest) & (rng.random(n) > leaving))[:MAX_TIPS]
        part = rng.uniform(lopsided / 2, min(2 * lopsided, 0.5), len(forks))
        part = np.column_stack([part, 1 - part]).ravel()
        # The thinner daughter turns the more.
        side = np.outer(rng.choice([-1, 1], len(forks)), [1, -1]).ravel()
        turn = side * spread * (1 - part) * rng.lognormal(0, 0.25, len(part))
        forks = forks.repeat(2)
        start, angle, radii = end[forks], angle[forks] + turn, radii[forks] * np.cbrt(part)
        parent, total = total + forks, total + n
        if not len(forks):
            break
    start, end, radii, parent, length = (np.concatenate(c) for c in zip(*levels, strict=True))
    orders = strahler_orders(parent)
    return perfused(start, end, radii, parent, orders, inlet_speed, radii**3, length=length)


@dataclass(frozen=True)
class Block:
    """A block of tissue with rounded edges, in mm along (z, y, x)."""

    centre: Array
    axes: Array
    """Each row runs from the centre to a face."""
    roundness: float
    grain: float
    """How much further a branch goes along the first axis than across it."""

    @classmethod
    def random(cls, rng: np.random.Generator, field: float) -> "Block":
        (c, s), half = _heading(rng.uniform(0, 7, 1))[0], field * rng.uniform(0.3, 0.65, 3)
        half[1] *= 0.1 ** rng.random()
        axes = half[:, None] * [[c, 0, s], [0, 1, 0], [-s, 0, c]]
        return cls(field * rng.normal(0.5, 0.07, 3), axes, rng.random(), 4 ** rng.random() ** 2)

    def place(self, cube: Array) -> Array:
        """Map points of the cube from -1 to 1 into the block."""
        ball = np.abs(cube).max(axis=1) / np.linalg.norm(cube, axis=1)
        return np.asarray(self.centre + cube * ball[:, None] ** self.roundness @ self.axes)

    def evened(self, position: Array) -> Array:
        """Return positions between which a branch's cost is the distance."""
        along = self.axes[0] / np.linalg.norm(self.axes[0])
        return np.asarray(position - np.outer(position @ along, along) * (1 - 1 / self.grain))


def perfusing_tree(
    rng: np.random.Generator,
    block: Block,
    branches: int,
    radius: float,
    inlet_speed: float,
    tortuosity: float,
) -> Vessels:
    """Grow a tree in 3D until its `branches` fill `block`, and view it along y.

    Each branch runs to a random place from the nearest vessel, so the first ones become trunks.
    """
    from scipy.spatial import KDTree

    root = rng.uniform(-1, 1, (1, 3))
    position, parent = block.place(root / np.abs(root).max()), np.array([-1])
    grown, count = 0, 1
    while grown < branches:
        ends = block.place(rng.uniform(-1, 1, (count, 3)))
        source = KDTree(block.evened(position)).query(block.evened(ends))[1]
        pieces = 5 + 30 // count
        along, waves = np.arange(1, pieces + 1) / pieces, np.arange(1, 4)
        axis = ends - position[source]
        size = tortuosity * np.linalg.norm(axis, axis=1)[:, None, None] / waves[:, None] ** 1.5
        aside = np.sin(np.pi * np.outer(along, waves)) @ (size * rng.normal(size=(count, 3, 3)))
        curve = position[source, None] + along[:, None] * axis[:, None] + aside
        above = len(parent) - 1 + np.arange(count * pieces)
        above[::pieces] = source
        position, parent = np.vstack([position, *curve]), np.append(parent, above)
        grown += count
        count = min(math.ceil(count * GROWTH), branches - grown)
    flow = _carried(parent, rng.lognormal(0, rng.uniform(0, 1.2), len(parent)))
    # Murray's exponent is 3; measured capillaries are wider than it says.
    radii = radius * (_carried(parent, np.ones(len(parent))) / branches) ** (
        1 / rng.uniform(3, 4.5)
    )
    return _seen_along_y(position, radii, parent, flow, inlet_speed)


def capillary_bed(
    rng: np.random.Generator, count: int, field: float, radius: float, speed: float
) -> Vessels:
    """Scatter `count` short vessels, of about `radius` mm, in clumps over a square `field`."""
    clumps = rng.random((int(rng.integers(1, 12)), 2))
    centre = rng.choice(clumps, count) + rng.normal(0, rng.uniform(0.08, 0.5), (count, 2))
    radii = radius * rng.lognormal(0, 0.3, count)
    length = np.minimum(radius * rng.uniform(15, 80) * rng.lognormal(0, 0.6, count), field)
    half = (length * rng.uniform(0.15, 1, count) / 2)[:, None] * _heading(rng.uniform(0, 7, count))
    flow, roots = radii**3 * rng.lognormal(0, 0.8, count), np.full(count, -1)
    ends = field * centre - half, field * centre + half
    return perfused(*ends, radii, roots, np.ones(count, int), speed, flow, length=length)


def measured_tree(path: Path, inlet_speed: float, radius_scale: float) -> Vessels:
    """Read an SWC file and view it along y. Every tip takes the same flow."""
    position, radius, parent = read_swc(path)
    flow = _carried(parent, np.ones(len(parent)))
    return _seen_along_y(position, radius_scale * radius, parent, flow, inlet_speed)


def _carried(parent: Array, outflow: Array) -> Array:
    """Return what passes each node when each tip lets out its `outflow`."""
    flow, own = [0.0] * (len(parent) + 1), outflow.tolist()
    for node, above in reversed(list(enumerate(parent.tolist()))):
        flow[node] = flow[node] or own[node]
        flow[above] += flow[node]
    return np.array(flow[:-1])


def _seen_along_y(
    position: Array, radius: Array, parent: Array, flow: Array, inlet_speed: float
) -> Vessels:
    """Join each node (z, y, x) to its parent, which comes before it."""
    nodes = np.flatnonzero(parent >= 0)
    start, end = position[parent[nodes]], position[nodes]
    segment = np.full(len(parent), -1)
    segment[nodes] = np.arange(len(nodes))
    above = segment[parent[nodes]]
    radii = (radius[nodes] + radius[parent[nodes]]) / 2
    length = np.maximum(np.linalg.norm(end - start, axis=1), 1e-9)
    orders = strahler_orders(above)
    return perfused(
        start[:, ::2], end[:, ::2], radii, above, orders, inlet_speed, flow[nodes], None, length
    )


def _heading(angle: Array) -> Array:
    return np.column_stack([np.cos(angle), np.sin(angle)])
