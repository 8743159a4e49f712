"""The compiled loop of `raster.draw_steps`."""

import numpy as np

from napari_ulm.data.grid import Array
from napari_ulm.processing.compiled import kernel


@kernel
def add_steps(
    position: Array,
    move: Array,
    starts: Array,
    values: Array,
    origin: Array,
    spacing: Array,
    shape: Array,
    out: Array,
    visitor: Array,
) -> None:
    """`visitor` holds the last track to cross each pixel, so that a track counts there once."""
    track = 0
    end, step = np.empty(len(shape)), np.empty(len(shape))
    for i in range(len(position)):
        track += starts[i]
        # Clip the step to the grid, so that a wild point costs no more than any other.
        near, far, extent = 0.0, 1.0, 0.0
        for axis in range(len(shape)):
            end[axis] = (position[i, axis] - origin[axis]) / spacing[axis] + 0.5
            step[axis] = move[i, axis] / spacing[axis]
            extent = max(extent, abs(step[axis]))
            if abs(step[axis]) > 1:
                a, b = (end[axis] + 1) / step[axis], (end[axis] - shape[axis] - 1) / step[axis]
                near, far = max(near, min(a, b)), min(far, max(a, b))
        if not near <= far:
            continue
        samples = int(extent * (far - near)) + 1
        for k in range(samples - 1, -1, -1):
            back = near + (far - near) * k / samples
            cell = 0
            for axis in range(len(shape)):
                at = end[axis] - back * step[axis]
                if not 0 <= at < shape[axis]:
                    cell = -1
                    break
                cell = cell * shape[axis] + int(at)
            if cell < 0:
                continue
            if back == 0:
                out[0, cell] += 1
            if visitor[cell] != track:
                visitor[cell] = track
                out[1, cell] += 1
                for c in range(values.shape[1]):
                    out[2 + c, cell] += values[i, c]
