"""Steps of the front end, computed a few frames at a time so that neighbours share the work."""

import math
from collections.abc import Callable
from functools import lru_cache

from napari_ulm.data.frames import read_across
from napari_ulm.data.grid import Array

Parts = dict[str, Array]
"""Named arrays, each with time as its first axis."""


class Stage:
    """Calls `compute(start, stop)` for groups of `size` frames, and keeps about `kept` frames.

    Small groups keep temporaries in the cache; fresh memory costs more than the arithmetic does.
    """

    def __init__(
        self, compute: Callable[[int, int], Parts], length: int, size: int, kept: int
    ) -> None:
        self.length, self._edges = length, range(0, length, size)
        self._group = lru_cache(math.ceil(kept / size) + 2)(
            lambda index: compute(index * size, min((index + 1) * size, length))
        )

    def read(self, name: str, start: int, stop: int) -> Array:
        """Return frames `start:stop` of one part, which must not be written to."""
        return read_across(self._edges, start, stop, lambda i, t: self._group(i)[name][t])

    def around(self, name: str, start: int, stop: int, halo: int) -> tuple[Array, slice]:
        """Return those frames with up to `halo` more on each side, and where they are in that."""
        first = max(start - halo, 0)
        frames = self.read(name, first, min(stop + halo, self.length))
        return frames, slice(start - first, stop - first)
