"""Steps of the front end, computed a few frames at a time so that neighbours share the work.

Fresh memory costs more than their arithmetic does. So groups are small enough for the cache, and
large arrays are used again.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import DTypeLike

from napari_ulm.data.grid import Array

Parts = dict[str, Array]
"""Named arrays, each with time as its first axis."""


class Room:
    """Lends arrays by name. Each starts as zeros, and then holds what its last user left."""

    def __init__(self) -> None:
        self._arrays: Parts = {}

    def __call__(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        if len(self._arrays.get(name, ())) < shape[0]:
            self._arrays[name] = np.zeros(shape, dtype)
        return self._arrays[name][: shape[0]]


class Stage:
    """Calls `compute(start, stop)` for groups of `size` frames, and keeps about `kept` frames."""

    def __init__(
        self, compute: Callable[[int, int], Parts], length: int, size: int, kept: int
    ) -> None:
        self._length, self._size, self._room = length, size, Room()
        self._group = lru_cache(math.ceil(kept / size) + 2)(
            lambda first: compute(first, min(first + size, length))
        )

    def read(self, name: str, start: int, stop: int) -> Array:
        """Return frames `start:stop` of one part, to be used until that part is read again."""
        for first in range(start - start % self._size, stop, self._size):
            frames = self._group(first)[name][max(start - first, 0) : stop - first]
            if len(frames) == stop - start:
                return frames
            joined = self._room(name, (stop - start, *frames.shape[1:]), frames.dtype)
            joined[max(first - start, 0) :][: len(frames)] = frames
        return joined

    def around(self, name: str, start: int, stop: int, halo: int) -> tuple[Array, slice]:
        """Return those frames with up to `halo` more on each side, and where they are in that."""
        first = max(start - halo, 0)
        frames = self.read(name, first, min(stop + halo, self._length))
        return frames, slice(start - first, stop - first)
