"""HDF5: any numeric dataset, and ultratrace's numbered acquisitions as one recording."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_ulm.data.grid import Array
from napari_ulm.io.arrays.stored import (
    Block,
    Key,
    Stored,
    by_rows,
    join_parts,
    positive,
    to_complex,
)
from napari_ulm.io.failures import damaged
from napari_ulm.io.units import mm_per_unit_of_pixel

_IMAGE = "meta/compound_image"
_PARTS = [("real", "imag"), ("r", "i"), ("re", "im")]


def inspect(path: Path) -> dict[str, Stored]:
    with h5py.File(path) as file:
        rate = positive(file.attrs.get("frame_rate_hz"))
        numbers = sorted(filter(str.isdigit, file.get("acquisitions", ())), key=int)
        if numbers and _IMAGE in file["acquisitions"][numbers[0]]:
            return {"acquisitions": _ultratrace(path, file["acquisitions"], numbers, rate)}
        blocks = {}

        def add(name: str, node: Any) -> None:
            if isinstance(node, h5py.Dataset) and node.ndim >= 2 and is_numeric(node):
                blocks[name] = dataset_block(path, node)

        file.visititems(add)
    return {name: Stored((block,), frame_rate=rate) for name, block in join_parts(blocks).items()}


def is_numeric(dataset: Any) -> bool:
    return dataset.dtype.kind in "buifc" or dataset.dtype.names in _PARTS


def as_numbers(values: Array) -> Array:
    """Return `values`, with a compound of two parts as complex numbers."""
    names = values.dtype.names
    return to_complex(values[names[0]], values[names[1]]) if names else values


def dataset_block(path: Path, dataset: Any) -> Block:
    if dataset.size and not (dataset.is_virtual or dataset.id.get_storage_size()):
        claimed = math.prod(dataset.shape) * dataset.dtype.itemsize
        if claimed > 2**30:
            raise damaged(path, f"{dataset.name} claims {claimed:,} bytes, but none were written")
    dtype = as_numbers(np.empty(0, dataset.dtype)).dtype
    chunk = dataset.chunks or by_rows(dataset.shape)
    return Block(path, partial(_read, path, dataset.name), dataset.shape, dtype, chunk)


def _read(path: Path, name: str, key: Key) -> Array:
    with h5py.File(path) as file:
        return as_numbers(file[name][key])


def _reversed(block: Block, axis: int, key: Key) -> Array:
    """Read a block whose coordinates fall along `axis` as if they rose."""
    wanted = range(block.shape[axis])[::-1][key[axis]][::-1]
    mirrored = slice(wanted.start, wanted.stop, wanted.step)
    return np.flip(block.read((*key[:axis], mirrored, *key[axis + 1 :])), axis)


def _ultratrace(path: Path, group: Any, numbers: list[str], rate: float | None) -> Stored:
    blocks = [
        replace(dataset_block(path, group[n][_IMAGE]), label=f"{path.name}, acquisition {n}")
        for n in numbers
    ]
    first, shape = group[numbers[0]], blocks[0].shape
    axes = "tyzx" if len(shape) == 4 and shape[1] > 1 else "tzx"
    spacing, origin = {}, {}
    for axis, pixels in zip(axes[:0:-1], shape[::-1], strict=False):
        # The coordinates are a vector or a whole mesh; either way their ends give the spacing.
        where = next((p + axis for p in ("meta/grid/", "meta/", "") if p + axis in first), None)
        if where and pixels > 1:
            coordinates = first[where][()]
            step = float(np.ptp(coordinates)) / (pixels - 1)
            unit = mm_per_unit_of_pixel(step)
            spacing[axis], origin[axis] = step * unit, float(coordinates.min()) * unit
            if coordinates.flat[0] > coordinates.flat[-1]:
                index = len(shape) - len(axes) + axes.index(axis)
                blocks = [replace(b, read=partial(_reversed, b, index)) for b in blocks]
    return Stored(tuple(blocks), axes, spacing, origin, rate)
