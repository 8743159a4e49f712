"""Vessels of no particular organ: random branching trees, capillary beds, and measured trees."""

from pathlib import Path

import numpy as np

from napari_ulm.data.grid import Array
from napari_ulm.io.swc import read_swc
from napari_ulm.simulation.vessels import Vessels, perfused, strahler_orders

GENERATIONS = 9
MAX_TIPS = 400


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
    nodes = np.flatnonzero(parent >= 0)
    start, end = position[parent[nodes]], position[nodes]
    segment = np.full(len(parent), -1)
    segment[nodes] = np.arange(len(nodes))
    above = segment[parent[nodes]]
    tips = [0] * (len(nodes) + 1)
    for s, up in reversed(list(enumerate(above.tolist()))):
        tips[s] = tips[s] or 1
        tips[up] += tips[s]
    radii = radius_scale * (radius[nodes] + radius[parent[nodes]]) / 2
    length = np.maximum(np.linalg.norm(end - start, axis=1), 1e-9)
    flow, orders = np.array(tips[:-1], float), strahler_orders(above)
    return perfused(
        start[:, ::2], end[:, ::2], radii, above, orders, inlet_speed, flow, None, length
    )


def _heading(angle: Array) -> Array:
    return np.column_stack([np.cos(angle), np.sin(angle)])
