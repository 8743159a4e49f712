"""MAT-files v7.3: HDF5 with the axes reversed, structs as groups and cells as references."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_ulm.data.grid import Array
from napari_ulm.io.arrays.hdf5 import as_numbers, dataset_block, is_numeric
from napari_ulm.io.arrays.stored import Block, Key
from napari_ulm.io.mat.variable import Variable

# A cell with more entries than this holds tracks, and is not searched for images.
_MOST_CELLS_OF_IMAGES = 64


class Mat73:
    def __init__(self, path: Path) -> None:
        self.path = path
        with h5py.File(path) as file:
            self.variables = {name: _describe(file[name]) for name in file if name[0] != "#"}

    def block(self, name: str) -> Block:
        with h5py.File(self.path) as file:
            return self._block(file[name])

    def load(self, name: str) -> Any:
        with h5py.File(self.path) as file:
            return _load(file[name])

    def blocks_within(self, name: str) -> dict[str, Block]:
        with h5py.File(self.path) as file:
            return self._within(name, file[name])

    def _within(self, name: str, node: Any) -> dict[str, Block]:
        variable = _describe(node)
        if variable.kind == "numeric":
            return {name: self._block(node)} if len(variable.shape) > 2 else {}
        inside = {}
        if variable.kind == "struct":
            inside = {f"{name}.{field}": node[field] for field in node}
        elif variable.kind == "cell" and np.prod(variable.shape) <= _MOST_CELLS_OF_IMAGES:
            inside = {f"{name}{{{i}}}": node.file[r] for i, r in enumerate(node[()].ravel(), 1)}
        return {n: b for item in inside.items() for n, b in self._within(*item).items()}

    def _block(self, dataset: Any) -> Block:
        block = dataset_block(self.path, dataset)
        chunk = block.chunk and block.chunk[::-1]
        return replace(block, read=partial(_reversed, block), shape=block.shape[::-1], chunk=chunk)


def _reversed(block: Block, key: Key) -> Array:
    return block.read(key[::-1]).T


def _class(node: Any) -> str:
    name = node.attrs.get("MATLAB_class", "")
    return name.decode() if isinstance(name, bytes) else str(name)


def _describe(node: Any) -> Variable:
    if isinstance(node, h5py.Group):
        return Variable("other" if "MATLAB_sparse" in node.attrs else "struct", (1, 1))
    if "MATLAB_empty" in node.attrs:  # Its values are its shape.
        return Variable("other", (0, 0))
    if node.dtype == h5py.ref_dtype:
        return Variable("cell", node.shape[::-1])
    numeric = (
        is_numeric(node) and _class(node) != "char" and "MATLAB_object_decode" not in node.attrs
    )
    return Variable("numeric" if numeric else "other", node.shape[::-1])


def _load(node: Any) -> Any:
    variable = _describe(node)
    if variable.kind == "struct":
        return {field: _load(node[field]) for field in node}
    if variable.kind == "cell":
        file = node.file
        return [_load_entry(file, reference) for reference in node[()].ravel()]
    if variable.kind == "numeric":
        return as_numbers(node[()]).T
    if _class(node) == "char":
        return "" if 0 in variable.shape else node[()].astype("<u2").tobytes().decode("utf-16-le")
    return np.empty((0, 0))


def _load_entry(file: Any, reference: Any) -> Any:
    # A cell may hold 200,000 tracks. h5py's high level is ten times slower on each, and asking
    # for an entry's name would search the whole file.
    entry = h5py.h5r.dereference(reference, file.id)
    if isinstance(entry, h5py.h5d.DatasetID) and entry.get_type().get_class() == h5py.h5t.FLOAT:
        values = np.empty(entry.shape)
        entry.read(h5py.h5s.ALL, h5py.h5s.ALL, values, h5py.h5t.NATIVE_DOUBLE)
        return values.T
    return _load(file[reference])
