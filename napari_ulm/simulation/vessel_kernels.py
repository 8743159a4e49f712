"""The compiled loops of `Vessels`."""

import math
import random

import numpy as np

from napari_ulm.data.grid import Array
from napari_ulm.processing.compiled import kernel


@kernel
def paint_segments(
    start: Array, end: Array, radius: Array, order: Array, tip: Array, spacing: Array, out: Array
) -> None:
    for s in range(len(start)):
        z0, x0, z1, x1, r = start[s, 0], start[s, 1], end[s, 0], end[s, 1], radius[s]
        dz, dx = z1 - z0, x1 - x0
        length2 = dz * dz + dx * dx
        top = max(math.ceil((min(z0, z1) - r) / spacing[0]), 0)
        bottom = min(math.floor((max(z0, z1) + r) / spacing[0]), out.shape[0] - 1)
        left = max(math.ceil((min(x0, x1) - r) / spacing[1]), 0)
        right = min(math.floor((max(x0, x1) + r) / spacing[1]), out.shape[1] - 1)
        for i in range(top, bottom + 1):
            for j in range(left, right + 1):
                z, x = i * spacing[0] - z0, j * spacing[1] - x0
                along, across = z * dz + x * dx, z * dx - x * dz
                inside = 0 <= along < length2 and across * across <= r * r * length2
                if inside or (not tip[s] and (z - dz) ** 2 + (x - dx) ** 2 <= r * r):
                    out[i, j] = max(out[i, j], order[s])


@kernel
def move_bubbles(
    geometry: Array,
    parent: Array,
    tips: Array,
    chance: Array,
    clock: Array,
    flat: bool,
    seed: int,
    track: Array,
    position: Array,
) -> None:
    """A row of `geometry` is a segment's start, axis and radius vector, its length and speed."""
    random.seed(seed)
    path = np.empty(len(parent), np.int64)  # from the tip back to the root
    passage = -1
    for first in range(0, len(track), len(clock)):
        frame = 0
        while frame < len(clock):
            passage += 1
            pick, low, high = random.random() * chance[-1], 0, len(tips) - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if chance[middle] < pick else (low, middle)
            depth, s, total = -1, tips[low], 0.0
            while s >= 0:
                depth += 1
                path[depth], total, s = s, total + geometry[s, 6], parent[s]
            while True:
                offset = 2 * random.random() - 1
                profile = 1 - offset**2 - (0.0 if flat else (2 * random.random() - 1) ** 2)
                if random.random() < profile:
                    break
            along = random.random() * total if frame == 0 else 0.0
            while depth > 0 and along > geometry[path[depth], 6]:
                along -= geometry[path[depth], 6]
                depth -= 1
            # The time that the bubble has spent in its segment, were it on the axis.
            spent = along / geometry[path[depth], 7]
            while depth >= 0:
                s = path[depth]
                crossing = geometry[s, 6] / geometry[s, 7]
                if spent > crossing:
                    spent, depth = spent - crossing, depth - 1
                    continue
                track[first + frame] = passage
                for a in range(2):
                    position[first + frame, a] = (
                        geometry[s, a]
                        + geometry[s, 2 + a] * spent / crossing
                        + geometry[s, 4 + a] * offset
                    )
                frame += 1
                if frame == len(clock):
                    break
                spent += (clock[frame] - clock[frame - 1]) * profile
