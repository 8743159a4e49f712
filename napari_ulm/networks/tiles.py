"""Running an image network over a large field in tiles, with the result of one pass."""

import math
from collections.abc import Callable, Sequence
from itertools import product

import torch
from torch import Tensor

from napari_ulm.data.progress import Progress, tracked

TILE = 1280
ALIGN = 32  # tiles start on multiples of every network's stride


def in_tiles(
    network: Callable[..., Tensor], inputs: Sequence[Tensor], reach: int, progress: Progress
) -> Tensor:
    """Return (z, x) from `inputs` (1, c, z, x); an output sees `reach` pixels to each side."""
    shape = inputs[0].shape[2:]
    result = torch.empty(shape)
    for (rows, own_rows, kept_rows), (columns, own_columns, kept_columns) in tracked(
        list(product(*(spans(n, reach) for n in shape))), progress
    ):
        output = network(*(x[..., rows, columns] for x in inputs))
        result[own_rows, own_columns] = output[0, 0, kept_rows, kept_columns]
    return result


def spans(size: int, reach: int) -> list[tuple[slice, slice, slice]]:
    """Cut an axis; return for each piece what it reads, what it owns, and that within the first."""
    halo = ALIGN * math.ceil(reach / ALIGN)
    step = ALIGN * math.ceil(size / math.ceil(size / TILE) / ALIGN)
    pieces = []
    for start in range(0, size, step):
        stop, low = min(start + step, size), max(start - halo, 0)
        read = slice(low, min(stop + halo, size))
        pieces.append((read, slice(start, stop), slice(start - low, stop - low)))
    return pieces
