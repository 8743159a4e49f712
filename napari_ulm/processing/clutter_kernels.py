"""Compiled filters along time. Frames are float32 (t, pixel); a complex pixel counts as two."""

import numpy as np

from napari_ulm.data.grid import Array
from napari_ulm.processing.compiled import kernel

# Pixels filtered together: their state stays in the cache while time runs.
TILE = 2048


@kernel
def subtract_rolling_mean(frames: Array, window: int, first: int, out: Array) -> None:
    """Fill `out` with frames `first:`, each less the mean of the `window` frames nearest to it."""
    for left in range(0, frames.shape[1], TILE):
        right = min(left + TILE, frames.shape[1])
        total = np.zeros(right - left)
        stop = 0
        for t in range(first, first + len(out)):
            while stop < min(max(t - window // 2, 0) + window, len(frames)):
                entering = frames[stop, left:right]
                for i in range(len(total)):
                    total[i] += entering[i]
                if stop >= window:
                    leaving = frames[stop - window, left:right]
                    for i in range(len(total)):
                        total[i] -= leaving[i]
                stop += 1
            frame, result = frames[t, left:right], out[t - first, left:right]
            for i in range(len(total)):
                result[i] = (frame[i] * np.float64(window) - total[i]) * (1 / window)


@kernel
def filter_sections(frames: Array, sections: Array, backward: bool) -> None:
    """Run second-order sections over `frames` in place, from rest."""
    for left in range(0, frames.shape[1], TILE // 4):
        right = min(left + TILE // 4, frames.shape[1])
        state = np.zeros((len(sections), 2, right - left))
        for step in range(len(frames)):
            frame = frames[len(frames) - 1 - step if backward else step, left:right]
            for s in range(len(sections)):
                b0, b1, b2 = sections[s, 0], sections[s, 1], sections[s, 2]
                a1, a2 = sections[s, 4], sections[s, 5]
                near, far = state[s, 0], state[s, 1]
                for i in range(len(frame)):
                    x = frame[i]
                    y = b0 * x + near[i]
                    near[i] = b1 * x - a1 * y + far[i]
                    far[i] = b2 * x - a2 * y
                    frame[i] = y


@kernel
def add_squares(frames: Array, wanted: Array, total: Array) -> None:
    """Add the squares of the `wanted` frames to `total`, which is in double precision."""
    for t in range(len(frames)):
        if wanted[t]:
            frame = frames[t]
            for i in range(len(total)):
                total[i] += np.float64(frame[i]) ** 2
