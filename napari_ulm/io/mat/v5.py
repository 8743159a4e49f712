"""MAT-files v5 to v7.

scipy decodes structs, cells and text. It can neither leave a numeric array on disk nor say whether
one is complex without loading it, so the headers of the top-level variables are read here.
"""

import io
import math
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from imagecodecs import deflate_decode

from napari_ulm.data.grid import Array
from napari_ulm.io.arrays.stored import Block, Key, to_complex
from napari_ulm.io.failures import damaged, require_bytes
from napari_ulm.io.mat.variable import Variable, leaves

_HEADER, _COMPRESSED, _COMPLEX_FLAG, _LOGICAL_FLAG = 128, 15, 0x800, 0x200
_BEST_COMPRESSION = 1032
_CLASSES = dict(enumerate(["f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], 6))
_STORAGE = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}


@dataclass(frozen=True)
class _Element:
    """One variable: bytes `start:stop` of the file, which are `size` bytes once inflated."""

    path: Path
    order: str
    start: int
    stop: int
    size: int
    compressed: bool

    def content(self) -> Any:
        stored: Any = np.memmap(self.path, np.uint8, "r", self.start, self.stop - self.start)
        if not self.compressed:
            return stored
        # libdeflate is about twice as quick as zlib, and inflating is most of a block's load time.
        return deflate_decode(stored[8:], out=np.empty(self.size, np.uint8).data)

    def fields(self, content: Any) -> Iterator[tuple[int, memoryview]]:
        """Yield the type and the bytes of the flags, the shape, the name and each part."""
        view, at = memoryview(content), 8
        while at + 8 <= len(view):
            kind, size = struct.unpack_from(f"{self.order}II", view, at)
            if kind >> 16:  # Up to four bytes share their tag.
                yield kind & 0xFFFF, view[at + 4 : at + 4 + (kind >> 16)]
                at += 8
            else:
                yield kind, view[at + 8 : at + 8 + size]
                at += 8 + size + -size % 8


class Mat5:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.variables: dict[str, Variable] = {}
        self._elements: dict[str, _Element] = {}
        self._dtypes: dict[str, np.dtype[Any]] = {}
        length = path.stat().st_size
        with path.open("rb") as file:
            self._header = file.read(_HEADER)
            order = {b"IM": "<", b"MI": ">"}.get(self._header[126:])
            if order is None:
                raise damaged(path, "it is not a MAT-file of version 5 to 7.3")
            while (start := file.tell()) < length:
                head = file.read(2048)
                kind, size = struct.unpack_from(f"{order}II", head)
                stop = start + 8 + size
                require_bytes(path, stop, length)
                if compressed := kind == _COMPRESSED:
                    head = zlib.decompressobj().decompress(head[8 : 8 + size], 512)
                    size = struct.unpack_from(f"{order}II", head)[1]
                    require_bytes(path, size / _BEST_COMPRESSION, stop - start)
                self._add(_Element(path, order, start, stop, size + 8, compressed), head)
                file.seek(stop)

    def block(self, name: str) -> Block:
        element, shape, dtype = self._elements[name], self.variables[name].shape, self._dtypes[name]
        read = partial(_read_numbers, element, shape, dtype)
        return Block(self.path, read, shape, dtype, shape if element.compressed else None)

    def load(self, name: str) -> Any:
        if self.variables[name].kind == "numeric":
            return self.block(name).whole()
        from scipy.io import loadmat

        alone: Any = io.BytesIO(self._header + bytes(self._elements[name].content()))
        return _plain(loadmat(alone)[name])

    def blocks_within(self, name: str) -> dict[str, Block]:
        return {
            leaf: Block(self.path, partial(self._read_leaf, name, leaf), a.shape, a.dtype, a.shape)
            for leaf, a in leaves(name, self.load(name))
            if isinstance(a, np.ndarray) and a.ndim > 2 and a.dtype.kind in "buifc"
        }

    def _read_leaf(self, name: str, leaf: str, key: Key) -> Array:
        return np.asarray(dict(leaves(name, self.load(name)))[leaf][key])

    def _add(self, element: _Element, head: bytes) -> None:
        fields = element.fields(head)
        flags = struct.unpack_from(f"{element.order}I", next(fields)[1])[0]
        code = flags & 0xFF
        if code not in (1, 2, 4, *_CLASSES):  # Objects, handles and sparse arrays hold no images.
            return
        shape = tuple(np.frombuffer(next(fields)[1], f"{element.order}u4").tolist())
        if not (name := bytes(next(fields)[1]).decode()):
            return
        require_bytes(self.path, math.prod(shape) * (code in (1, *_CLASSES)), element.size)
        kind = "numeric" if code in _CLASSES else {1: "cell", 2: "struct"}.get(code, "other")
        self.variables[name], self._elements[name] = Variable(kind, shape), element
        dtype = np.dtype(bool if flags & _LOGICAL_FLAG else _CLASSES.get(code))
        self._dtypes[name] = np.result_type(dtype, np.complex64) if flags & _COMPLEX_FLAG else dtype


def _read_numbers(
    element: _Element, shape: tuple[int, ...], dtype: np.dtype[Any], key: Key
) -> Array:
    # MATLAB stores whole numbers in the smallest type that holds them, whatever their class.
    parts = [
        np.frombuffer(values, element.order + _STORAGE[kind]).reshape(shape, order="F")[key]
        for kind, values in list(element.fields(element.content()))[3:]
    ]
    if dtype.kind == "c":
        return to_complex(parts[0], parts[1], dtype)
    return parts[0].astype(dtype, copy=not element.compressed)


def _plain(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return None
    if value.dtype.names:
        items = [{f: _plain(item[f]) for f in value.dtype.names} for item in value.ravel("F")]
        return items[0] if len(items) == 1 else items
    if value.dtype.kind == "O":
        return [_plain(item) for item in value.ravel("F")]
    return "".join(value.ravel()) if value.dtype.kind == "U" else value
