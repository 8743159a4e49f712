"""A lazy 2D+t or 3D+t recording with its geometry."""

import hashlib
import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from napari_ulm.data.errors import UlmError
from napari_ulm.data.frames import ArraySource, Frames, as_dask
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.provenance import History

CHUNK_VOXELS = 2**23


def check_frame_rate(frame_rate: Any) -> float:
    """Return the rate in Hz, also from the 1 x 1 array that MATLAB files give; or refuse it."""
    rate = np.ravel(frame_rate)
    if rate.size != 1 or rate.dtype.kind not in "iuf" or not 0 < rate[0] < math.inf:
        raise UlmError(f"The frame rate must be a number above 0 Hz, not {frame_rate}.")
    return float(rate[0])


class Recording:
    """Frames (t, z, x) or (t, z, y, x), real or complex; spacing and origin in mm, rate in Hz.

    `coherence` is the beamformer's coherence factor, of the same shape. `breaks` lists the frames
    that do not follow their predecessor in time, as when a scanner pauses between blocks.
    `path` is the file that the frames, or those they were computed from, came from.
    """

    def __init__(
        self,
        array: ArraySource,
        spacing: ArrayLike,
        frame_rate: float,
        coherence: ArraySource | None = None,
        *,
        origin: ArrayLike = 0.0,
        breaks: Sequence[int] = (),
        path: Path | None = None,
        history: History = (),
        identity: "str | Recording | None" = None,
    ) -> None:
        array = array if hasattr(array, "shape") else np.asarray(array)
        shape = tuple(array.shape)
        if len(shape) not in (3, 4):
            raise UlmError(f"A recording has axes (t, z, x) or (t, z, y, x), not shape {shape}.")
        if 0 in shape:
            raise UlmError(f"The recording is empty: its shape is {shape}.")
        if np.dtype(array.dtype).kind not in "buifc":
            raise UlmError(f"A recording holds real or complex numbers, not {array.dtype}.")
        if coherence is not None and (found := getattr(coherence, "shape", "none")) != shape:
            raise UlmError(f"The coherence has shape {found}, but the frames {shape}.")
        self.source = array
        self.coherence_source = coherence
        self.shape = shape
        self.dtype = np.dtype(array.dtype)
        self.grid = Grid(shape[1:], spacing, origin)
        self.frame_rate = check_frame_rate(frame_rate)
        self.breaks = tuple(sorted({int(b) for b in breaks if 0 < b < shape[0]}))
        self.path = path
        self.history = history
        self._identity = identity

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"Recording({self.shape}, {self.dtype}, {self.spacing} mm, {self.frame_rate:g} Hz)"

    @property
    def spacing(self) -> tuple[float, ...]:
        return self.grid.spacing

    @property
    def origin(self) -> tuple[float, ...]:
        return self.grid.origin

    @property
    def chunk_frames(self) -> int:
        """How many frames a streaming stage should hold at once."""
        return max(1, CHUNK_VOXELS // self.grid.size)

    @property
    def is_filtered(self) -> bool:
        """The history shows a clutter filter or a bubble network."""
        return bool(self._changes())

    @property
    def is_enhanced(self) -> bool:
        """The frames are a bubble network's output."""
        return self._changes()[-1:] == ["enhance_bubbles"]

    def _changes(self) -> list[str]:
        names = [str(made.get("step")) for made in self.history]
        return [name for name in names if name == "enhance_bubbles" or name.endswith("_filter")]

    @cached_property
    def identity(self) -> str:
        """A digest of the acquisition, shared by its copies and by whatever is computed from it.

        It covers the shape and five frames, so it is quick on any length. Label files store it.
        """
        if self._identity is not None:
            return self._identity if isinstance(self._identity, str) else self._identity.identity
        digest = hashlib.blake2b(repr([int(n) for n in self.shape]).encode(), digest_size=16)
        for t in sorted({(len(self) - 1) * quarter // 4 for quarter in range(5)}):
            frame = self.source[t : t + 1]
            digest.update(np.asarray(frame, "<c8" if self.dtype.kind == "c" else "<f4").tobytes())
        return digest.hexdigest()

    @cached_property
    def data(self) -> Any:
        """The frames as a Dask array."""
        return as_dask(self.source, self.chunk_frames)

    @cached_property
    def coherence(self) -> Any:
        """The coherence factor as a Dask array, or None."""
        source = self.coherence_source
        return None if source is None else as_dask(source, self.chunk_frames)

    def read(self, start: int = 0, stop: int | None = None) -> Array:
        """Return frames `start:stop` as finite floats or complex, to be read and not written."""
        frames = np.asarray(self.source[start:stop])
        if frames.dtype.kind not in "fc" or frames.dtype == np.float16:
            frames = frames.astype(np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            suspect = not np.isfinite(frames.sum())
        if suspect and not (finite := np.isfinite(frames).reshape(len(frames), -1).all(1)).all():
            raise UlmError(
                f"Frame {start + int(finite.argmin())} holds NaN or infinite values; "
                "replace them with 0 or leave that frame out."
            )
        return frames

    def runs(self) -> list[tuple[int, int]]:
        """Return (start, stop) of each stretch of frames that is contiguous in time."""
        return list(pairwise((0, *self.breaks, len(self))))

    def run_at(self, frame: int) -> tuple[int, int]:
        """Return the one of `runs` that holds `frame`."""
        edges = (0, *self.breaks, len(self))
        index = bisect_right(edges, frame)
        return edges[index - 1], edges[index]

    def chunks(self, frames: int | None = None) -> list[tuple[int, int]]:
        """Return (start, stop) of pieces to stream through, none of them across a break."""
        size = frames or self.chunk_frames
        return [(t, min(t + size, b)) for a, b in self.runs() for t in range(a, b, size)]

    def derive(
        self,
        read: Callable[[int, int], Array],
        dtype: DTypeLike,
        step: dict[str, Any],
        *,
        keep_coherence: bool = False,
    ) -> "Recording":
        """Return a lazy recording on the same axes whose frames come from `read(start, stop)`."""
        return self.replace(
            array=Frames(read, self.shape, dtype),
            coherence=self.coherence_source if keep_coherence else None,
            history=(*self.history, step),
            identity=self,
        )

    def replace(self, **changes: Any) -> "Recording":
        """Return a copy with some of the constructor's arguments changed."""
        current: dict[str, Any] = {
            "array": self.source,
            "spacing": self.spacing,
            "frame_rate": self.frame_rate,
            "coherence": self.coherence_source,
            "origin": self.origin,
            "breaks": self.breaks,
            "path": self.path,
            "history": self.history,
            "identity": None if "array" in changes else self,
        }
        return Recording(**current | changes)
