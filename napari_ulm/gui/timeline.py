"""The Dask array of a layer with a time axis, which napari must never be made to read whole.

The 3D view of 2D+t data, or a roll of the axes, puts time on screen. napari slices for that before
it tells any plugin, so the array itself declines, and the `Stage` then turns the view back.
"""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from napari_ulm.data.frames import Frames, as_dask

MOST_AT_ONCE = 2**25


class Timeline(da.Array):
    time_on_screen: Callable[[], bool] = staticmethod(lambda: False)

    @classmethod
    def of(cls, frames: Frames) -> "Timeline":
        plain = as_dask(frames)
        return cls(plain.dask, plain.name, plain.chunks, frames.dtype)

    @property
    def declining(self) -> bool:
        return self.size > MOST_AT_ONCE and self.time_on_screen()

    def __getitem__(self, key: Any) -> Any:
        if self.declining and isinstance(key, tuple) and isinstance(key[0], slice):
            return np.zeros([2 for index in key if isinstance(index, slice)], self.dtype)
        return super().__getitem__(key)  # type: ignore[no-untyped-call]
