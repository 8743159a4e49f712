"""Lazy arrays of frames: what a `Recording` reads from.

Slicing a Dask array costs time in proportion to its number of chunks, and an acquisition may have
165,000. So stages read frame ranges from one another directly, and Dask wraps only the outside.
"""

import threading
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from napari_ulm.data.grid import Array


class ArraySource(Protocol):
    """Anything that slices like NumPy: an ndarray, a Zarr, HDF5 or Dask array, or `Frames`."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> Any: ...
    def __getitem__(self, key: Any, /) -> Any: ...


class Frames:
    """An array (t, ...) whose frames `start:stop` come from `read(start, stop)` when sliced."""

    def __init__(
        self, read: Callable[[int, int], Array], shape: Sequence[int], dtype: DTypeLike
    ) -> None:
        self.read = read
        self.shape = tuple(shape)
        self.dtype = np.dtype(dtype)
        self.ndim = len(self.shape)

    def __getitem__(self, key: Any) -> Any:
        time, *space = key if isinstance(key, tuple) else (key,)
        wanted = range(self.shape[0])[time]
        if isinstance(wanted, int):
            return self.read(wanted, wanted + 1)[(0, *space)]
        if not wanted:
            frames = np.empty((0, *self.shape[1:]), self.dtype)
        elif wanted.step == 1:
            frames = self.read(wanted.start, wanted.stop)
        else:
            frames = np.concatenate([self.read(t, t + 1) for t in wanted])
        return frames[(slice(None), *space)]


def read_across(
    edges: Sequence[int], start: int, stop: int, read: Callable[[int, slice], Array]
) -> Array:
    """Join frames `start:stop` from pieces that begin at `edges`; `read(i, frames)` reads one."""
    parts = [
        read(i, slice(max(start - edges[i], 0), stop - edges[i]))
        for i in range(bisect_right(edges, start) - 1, bisect_right(edges, stop - 1))
    ]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


class Blocks:
    """A `read` for frames that come in whole blocks; it keeps the last few.

    Block i is `load(i)` and spans frames `edges[i]:edges[i + 1]`. Results are read-only.
    """

    def __init__(self, load: Callable[[int], Array], edges: Sequence[int], keep: int = 2) -> None:
        self._load, self._edges, self._keep = load, list(edges), keep
        self._kept: OrderedDict[int, Array] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, start: int, stop: int) -> Array:
        return read_across(self._edges, start, stop, lambda i, frames: self._block(i)[frames])

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker process gets the recipe, not the lock or the kept blocks.
        return Blocks, (self._load, self._edges, self._keep)

    def _block(self, index: int) -> Array:
        with self._lock:
            if index not in self._kept:
                while len(self._kept) >= self._keep:
                    self._kept.popitem(last=False)
                self._kept[index] = self._load(index).view()
                self._kept[index].flags.writeable = False
            self._kept.move_to_end(index)
            return self._kept[index]


def as_dask(source: ArraySource, frames_per_chunk: int = 1) -> Any:
    """Wrap `source` in a Dask array whose slicing stays quick however many chunks it has."""
    import dask.array as da

    if isinstance(source, da.Array):
        return source
    return da.from_array(
        source,
        chunks=(frames_per_chunk, *source.shape[1:]),
        inline_array=True,
        name=False,
        fancy=False,
        meta=np.empty((0,) * len(source.shape), source.dtype),
    )
