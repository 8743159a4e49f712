"""From stored blocks in any axis order to lazy frames (t, z, [y,] x)."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from napari_ulm.data.errors import UlmError
from napari_ulm.data.frames import Blocks, Frames, read_across
from napari_ulm.data.grid import MAX_CELLS, Array
from napari_ulm.io.arrays.stored import Block
from napari_ulm.io.failures import reading

MAX_FRAMES = 20_000_000
# Frames that are decoded together are kept together, unless the chunks are spread over more.
_KEPT_VOXELS = 2**26
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def label_axes(block: Block, axes: str, *, timed: bool = True) -> str:
    """Return a letter for each axis of `block`, with "-" for axes of length 1 that `axes` skips."""
    letters = "".join(filter(str.isalpha, axes.lower()))
    if not set(letters) >= {"z", "x"}:  # Imaging software calls the rows of a 2D image y.
        letters = letters.replace("y", "z")
    wanted = ("tzx", "tzyx") if timed else ("zx", "zyx")
    if sorted(letters.replace("c", "", 1)) not in [sorted(option) for option in wanted]:
        raise UlmError(
            f"The axes {axes!r} do not fit; give the letters of {wanted[0]} or {wanted[1]} "
            "once each, in the order that they are stored."
        )
    single = [i for i, n in enumerate(block.shape) if n == 1]
    spare = len(block.shape) - len(letters)
    if not 0 <= spare <= len(single):
        raise UlmError(
            f"{block.path.name} has shape {block.shape}, which the axes {axes!r} do not fit; "
            "give one letter for each axis."
        )
    rest = iter(letters)
    return "".join("-" if i in single[:spare] else next(rest) for i in range(len(block.shape)))


def arranged(values: Array, labels: str) -> Array:
    """Return a view of `values` with its axes in the order t, z, y, x, c."""
    kept = labels.replace("-", "")
    squeezed = values.squeeze(tuple(i for i, a in enumerate(labels) if a == "-"))
    return squeezed.transpose([kept.index(a) for a in "tzyxc" if a in kept])


class Series:
    """Reads frame ranges across `blocks`. `crop` is a start and a stop for each of z, [y,] x."""

    def __init__(self, blocks: Sequence[Block], axes: str, crop: Sequence[int] | None) -> None:
        first = blocks[0]
        self._blocks, self._labels = blocks, label_axes(first, axes)
        self._time = self._labels.index("t")
        self.space = [a for a in "zyx" if a in self._labels]
        sizes = dict(zip(self._labels, first.shape, strict=True))
        self.window = _window(crop, {a: sizes[a] for a in self.space})
        self._check_alike()
        self.edges = [0, *accumulate(block.shape[self._time] for block in blocks)]
        self.shape = (self.edges[-1], *(s.stop - s.start for s in self.window.values()))
        self.dtype = np.result_type(*{block.dtype for block in blocks}).newbyteorder("=")
        if self.shape[0] > MAX_FRAMES or math.prod(self.shape[1:]) > MAX_CELLS:
            raise UlmError(
                f"{first.path.name} claims shape {self.shape}, over the limit of {MAX_FRAMES:,} "
                f"frames of {MAX_CELLS:,} pixels; check the file and its axes."
            )
        if sizes.get("c", 1) not in (1, 3, 4):
            raise UlmError(
                f"{first.path.name} has {sizes['c']} channels, which are neither grey nor colour; "
                "save the one with the bubbles on its own."
            )

    def frames(self) -> Frames:
        starts = [
            t
            for block, first, stop in zip(self._blocks, self.edges, self.edges[1:], strict=False)
            for t in range(first, stop, self._span(block))
        ]
        if len(starts) == self.shape[0]:
            return Frames(self.read, self.shape, self.dtype)
        self._pieces = [*starts, self.shape[0]]
        return Frames(Blocks(self._piece, self._pieces), self.shape, self.dtype)

    def read(self, start: int, stop: int) -> Array:
        return read_across(self.edges, start, stop, lambda i, t: self._read(self._blocks[i], t))

    def _piece(self, index: int) -> Array:
        return self.read(*self._pieces[index : index + 2])

    def _span(self, block: Block) -> int:
        if block.chunk is None:
            return 1
        frames = block.chunk[self._time]
        if block.chunk == block.shape:
            return max(frames, 1)
        return min(frames, max(1, _KEPT_VOXELS // math.prod(self.shape[1:])))

    def _read(self, block: Block, time: slice) -> Array:
        key = tuple({**self.window, "t": time}.get(a, slice(None)) for a in self._labels)
        with reading(block.path):
            values = arranged(block.read(key), self._labels)
        if "c" in self._labels:
            values = values[..., 0] if values.shape[-1] == 1 else _grey(values)
        return np.ascontiguousarray(values, self.dtype)

    def _check_alike(self) -> None:
        def frame(block: Block) -> tuple[int, ...]:
            return block.shape[: self._time] + block.shape[self._time + 1 :]

        first = self._blocks[0]
        for block in self._blocks:
            if frame(block) != frame(first) or len(block.shape) != len(first.shape):
                raise UlmError(
                    f"{block.label or block.path.name} has shape {block.shape}, but "
                    f"{first.label or first.path.name} has {first.shape}; "
                    "move the odd-sized block away or export it again."
                )


def _window(crop: Sequence[int] | None, sizes: dict[str, int]) -> dict[str, slice]:
    if crop is None:
        return {a: slice(0, n) for a, n in sizes.items()}
    window = {a: slice(*crop[2 * i : 2 * i + 2] or (0,)) for i, a in enumerate(sizes)}
    if len(crop) != 2 * len(sizes) or not all(
        0 <= window[a].start < window[a].stop <= n for a, n in sizes.items()
    ):
        limits = ", ".join(f"{a} 0 to {n}" for a, n in sizes.items())
        raise UlmError(
            f"The crop {tuple(crop)} does not fit; give a start and a stop within {limits}."
        )
    return window


def _grey(colour: Array) -> Array:
    luma: Array = colour[..., :3] @ _LUMA
    return luma if colour.dtype.kind in "fc" else luma.round()
