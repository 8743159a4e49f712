"""An array as its file stores it, and what the file says about it."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_ulm.data.grid import SPACE_AXES, Array

Key = tuple[slice, ...]

# Each pattern matches the name of a real part, and its replacement names the imaginary part.
_PARTS = [(r"(?<![A-Za-z])I(?![a-z])", "Q"), (r"(?<![A-Za-z])i(?![a-z])", "q"), ("^Idata", "Qdata")]
_PARTS += [("real", "imag"), ("Real", "Imag"), (r"(?<![A-Za-z])re(?![a-z])", "im")]


@dataclass(frozen=True)
class Block:
    """One array in one file. `read` takes a slice for every axis; it pickles and keeps no handle.

    `chunk` is the shape of the least that has to be decoded at once, if that is more than a value.
    """

    path: Path
    read: Callable[[Key], Array]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunk: tuple[int, ...] | None = None
    label: str = ""
    """Names the block in messages, where one file holds several."""

    def whole(self) -> Array:
        return self.read((slice(None),) * len(self.shape))

    def taking(self, axis: int, index: int) -> "Block":
        """Return one position along `axis`, such as one channel."""
        shape, chunk = (s and s[:axis] + s[axis + 1 :] for s in (self.shape, self.chunk or ()))
        return Block(self.path, partial(_take, self, axis, index), shape, self.dtype, chunk or None)

    def astype(self, dtype: str) -> "Block":
        return replace(self, read=partial(_cast, self, dtype), dtype=np.dtype(dtype))

    def with_leading_axis(self) -> "Block":
        return Block(self.path, partial(_as_one_frame, self), (1, *self.shape), self.dtype)


@dataclass(frozen=True)
class Stored:
    """Blocks that follow one another in time. Whatever the file leaves unsaid is empty.

    `axes` has a letter for each stored axis: t, z, y, x, or c for colour. `spacing` and `origin`
    are in mm, by axis. `notes` is what this package wrote into the file, if it did. In a
    folder, `rest` is the files after this one, in which the same variable `name` goes on.
    """

    blocks: tuple[Block, ...]
    axes: str | None = None
    spacing: Mapping[str, float] = field(default_factory=dict)
    origin: Mapping[str, float] = field(default_factory=dict)
    frame_rate: float | None = None
    coherence: tuple[Block, ...] = ()
    notes: Mapping[str, Any] = field(default_factory=dict)
    rest: tuple[Path, ...] = ()
    name: str = ""
    gaps: tuple[int, ...] = ()
    """The blocks before which a file is missing."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.blocks[0].shape

    @property
    def may_be_recording(self) -> bool:
        if self.notes:
            return "frame_rate" in self.notes
        return "t" in self.axes if self.axes else sum(n > 1 for n in self.shape) in (3, 4)

    @property
    def may_be_map(self) -> bool:
        if self.axes:
            return "t" not in self.axes
        return len(self.shape) in SPACE_AXES and min(self.shape) > 1


def with_notes(block: Block, notes: Mapping[str, Any], coherence: Block | None) -> Stored:
    """Describe an array of this package's own making, whose notes hold its exact geometry."""
    space = SPACE_AXES[len(notes["spacing"])]
    return Stored(
        (block.astype(notes["dtype"]),),  # The format may only have a wider type.
        notes["axes"],
        dict(zip(space, notes["spacing"], strict=True)),
        dict(zip(space, notes["origin"], strict=True)),
        notes.get("frame_rate"),
        (coherence,) if coherence else (),
        notes,
    )


def by_rows(shape: tuple[int, ...], order: str = "C") -> tuple[int, ...]:
    """Return the `chunk` of uncompressed values: a row is as quick to fetch as one value."""
    ones = (1,) * (len(shape) - 1)
    return (*ones, *shape[-1:]) if order == "C" else (*shape[:1], *ones)


def positive(value: Any) -> float | None:
    """Return `value` if it is one usable number; files put 0, NaN or nothing for unknown."""
    values = np.ravel(value)
    usable = values.size == 1 and values.dtype.kind in "iuf" and 0 < values[0] < math.inf
    return float(values[0]) if usable else None


def complex_block(real: Block, imag: Block) -> Block:
    dtype = np.result_type(real.dtype, imag.dtype, np.complex64)
    return Block(real.path, partial(_read_parts, real, imag), real.shape, dtype, real.chunk)


def to_complex(real: Array, imag: Array, dtype: Any = np.complex64) -> Array:
    """Join two parts in one pass, in the narrowest complex type that holds them and `dtype`."""
    values = np.empty_like(real, np.result_type(real, imag, dtype))
    values.real, values.imag = real, imag
    return values


def join_parts(blocks: Mapping[str, Block]) -> dict[str, Block]:
    """Replace each pair such as IData and QData by one complex block, named "IData+QData"."""
    joined = dict(blocks)
    for name, real in blocks.items():
        for other in {re.sub(pattern, new, name) for pattern, new in _PARTS} - {name}:
            imag = joined.get(other)
            if imag and name in joined and imag.shape == real.shape and real.dtype.kind != "c":
                joined[f"{name}+{other}"] = complex_block(joined.pop(name), joined.pop(other))
    return joined


def _take(block: Block, axis: int, index: int, key: Key) -> Array:
    return block.read((*key[:axis], slice(index, index + 1), *key[axis:])).squeeze(axis)


def _cast(block: Block, dtype: str, key: Key) -> Array:
    return block.read(key).astype(dtype, copy=False)


def _as_one_frame(block: Block, key: Key) -> Array:
    return block.read(key[1:])[None]


def _read_parts(real: Block, imag: Block, key: Key) -> Array:
    return to_complex(real.read(key), imag.read(key))
