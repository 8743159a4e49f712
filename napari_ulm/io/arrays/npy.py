"""NumPy's .npy and .npz, which say nothing about axes or scale. Nothing is ever unpickled."""

import math
import zipfile
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from napari_ulm.data.grid import Array
from napari_ulm.io.arrays.raw import raw_block
from napari_ulm.io.arrays.stored import Block, Key, Stored, join_parts
from napari_ulm.io.failures import require_bytes


def inspect(path: Path) -> dict[str, Stored]:
    if zipfile.is_zipfile(path) or path.suffix.lower() == ".npz":
        return {name: Stored((block,)) for name, block in join_parts(_members(path)).items()}
    with path.open("rb") as file:
        shape, fortran, dtype = _header(file)
        if dtype.kind not in "buifc":
            return {}
        return {"": Stored((raw_block(path, file.tell(), shape, dtype, "F" if fortran else "C"),))}


def _members(path: Path) -> dict[str, Block]:
    blocks = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                shape, _, dtype = _header(file)
            if dtype.kind in "buifc":
                require_bytes(path, math.prod(shape) * dtype.itemsize, member.file_size)
                name = member.filename.removesuffix(".npy")
                blocks[name] = Block(path, partial(_read_member, path, name), shape, dtype, shape)
    return blocks


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    short = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(file)


def _read_member(path: Path, name: str, key: Key) -> Array:
    with np.load(path, allow_pickle=False) as archive:
        return np.asarray(archive[name][key])
