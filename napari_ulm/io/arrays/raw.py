"""Values that lie uncompressed and in order somewhere in a file."""

import math
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from napari_ulm.data.grid import Array
from napari_ulm.io.arrays.stored import Block, Key, by_rows
from napari_ulm.io.failures import require_bytes

Order = Literal["C", "F"]


def raw_block(
    path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any], order: Order = "C"
) -> Block:
    require_bytes(path, offset + math.prod(shape) * dtype.itemsize, path.stat().st_size)
    return Block(
        path, partial(_read, path, offset, shape, dtype, order), shape, dtype, by_rows(shape, order)
    )


def _read(
    path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any], order: Order, key: Key
) -> Array:
    # Mapped afresh and copied: memory stays flat, and no map outlives the file beneath it.
    return np.array(np.memmap(path, dtype, "r", offset, shape, order)[key])
