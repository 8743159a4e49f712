"""The rat renal arterial tree of the DBlink thesis (its section 3-2)."""

import numpy as np

from napari_ulm.data.grid import Array, Grid
from napari_ulm.simulation.vessels import Vessels, perfused

# Strahler order: mean and standard deviation of the length, then of the radius, in µm.
SEGMENTS = {
    10: (666.67, 22.22, 216.10, 3.16),
    9: (960.00, 143.78, 191.42, 11.86),
    8: (5983.33, 295.78, 139.83, 13.41),
    7: (1677.33, 456.22, 86.15, 16.04),
    6: (687.33, 149.78, 53.87, 8.34),
    5: (340.67, 44.44, 44.23, 6.54),
    4: (667.33, 48.00, 39.29, 0.72),
    3: (437.33, 63.56, 29.87, 0.23),
}
FORK_ANGLE = (np.pi / 6, np.pi / 24)
INLET_SPEED = 10.0
FRAME_RATE = 100.0
FRAMES = 1500
FRAMES_PER_MAP = 30
TIMES = (1, 10, 20, 30, 40, 50)  # the numbers of maps at which the thesis scores
# Seeds of `simulate_tree`: test trees count from 0, and trees for validation and tuning from here.
VALIDATION_SEED = 1000
PIXEL = 1.54 / 7.6 / 10
GRID = Grid((655, 1185), PIXEL)
ROOT = np.array([0.0, 592 * PIXEL])


def renal_tree(
    rng: np.random.Generator, inlet_speed: float = INLET_SPEED, radius_scale: float = 1.0
) -> Vessels:
    """Grow one tree, its root at the middle of the top edge of `GRID`, pointing down."""
    levels = []
    start, angle = ROOT[None], np.zeros(1)
    for order, (length_mean, length_sd, radius_mean, radius_sd) in SEGMENTS.items():
        n = len(angle)
        # A normal draw can be negative, which no vessel is.
        length = np.maximum(rng.normal(length_mean, length_sd, n), length_mean / 10) / 1000
        radius = np.maximum(rng.normal(radius_mean, radius_sd, n), radius_mean / 10) / 1000
        end = start + length[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
        levels.append((start, end, radius, np.full(n, order)))
        start = end.repeat(2, axis=0)
        angle = angle.repeat(2) + rng.normal(*FORK_ANGLE, 2 * n) * np.tile([-1, 1], n)
    start, end, radius, orders = (np.concatenate(column) for column in zip(*levels, strict=True))
    parent, radius = (np.arange(len(start)) - 1) // 2, radius * radius_scale
    # Sisters share one pressure gradient, so they divide the flow as R⁴; bubbles divide as R².
    return perfused(start, end, radius, parent, orders, inlet_speed, radius**4, radius**2)


def field(pixel: float) -> Grid:
    """Return the field of `GRID` in pixels of another size."""
    return Grid([max(1, round(n * PIXEL / pixel)) for n in GRID.shape], pixel)


def vessel_patch(
    vessels: Vessels, size: int, rng: np.random.Generator, whole: Grid = GRID
) -> tuple[Grid, Array]:
    """Draw uniformly among the square patches of `whole` with 5% vessel; return it and its mask."""
    best, places = (whole, np.zeros(1, bool)), np.maximum(np.array(whole.shape) - size + 1, 1)
    # A large patch of a thin tree may never hold 5%.
    for _ in range(100):
        grid = Grid((size, size), whole.spacing, whole.to_mm(rng.integers(places)))
        orders = np.zeros(grid.shape, np.uint8)
        vessels.paint(grid, orders)
        best = max((grid, orders > 0), best, key=lambda patch: patch[1].sum())
        if best[1].mean() >= 0.05:
            break
    return best


def moved_at_random(vessels: Vessels, rng: np.random.Generator) -> Vessels:
    """Turn a tree by any angle about the middle of `GRID`, and shift it by a millimetre or two."""
    angle, middle = rng.uniform(0, 2 * np.pi), GRID.to_mm(np.array(GRID.shape) / 2)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return vessels.moved(turn, middle - turn @ middle + rng.normal(0, 1.5, 2))
