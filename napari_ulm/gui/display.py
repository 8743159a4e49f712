"""Turns a recording's frames into what the screen shows, one frame at a time."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from napari_ulm.data.errors import UlmError
from napari_ulm.data.frames import Frames
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.recording import Recording
from napari_ulm.data.settings import CheckedFields, Setting

PATIENCE = 0.12
"""Seconds that a moving slider waits for a frame that must be computed."""

Span = tuple[float, float] | None


@dataclass(frozen=True)
class Look(CheckedFields):
    """How a recording is shown. Processing always sees the whole, unscaled frames."""

    scale: Annotated[
        Literal["magnitude", "dB"], Setting("Show the magnitude, or its level below the peak")
    ] = "magnitude"
    dynamic_range: Annotated[float, Setting("Levels shown on the dB scale", "dB", gt=0)] = 40.0
    depth: Annotated[Span, Setting("Crop: first and last depth", "mm", advanced=True)] = None
    lateral: Annotated[Span, Setting("Crop: left and right edge", "mm", advanced=True)] = None


class Display:
    """The real-valued, cropped frames of `rec`, scaled by the brightest of those near `frame`.

    While `hurried()`, a frame that is slow to compute comes back blank and `late` is set. That is
    so only while a slider moves: a script that reads the layer always gets the true frames.
    """

    def __init__(self, rec: Recording, frame: int = 0, peak: float | None = None) -> None:
        self.rec = rec
        self.hurried: Callable[[], bool] = lambda: False
        self.late: Future[Array] | None = None
        self._asked: tuple[int, Future[Array]] | None = None
        self._worker = ThreadPoolExecutor(1, "ulm-display")
        self.peak = peak or self._sample_peak(frame)
        self.set_look(Look())

    def set_look(self, look: Look) -> None:
        full = self.rec.grid
        crop = [slice(0, n) for n in full.shape]
        for axis, span in ((0, look.depth), (-1, look.lateral)):
            if span is not None:
                low, high = (np.sort(span) - full.origin[axis]) / full.spacing[axis]
                crop[axis] = slice(max(round(low), 0), min(round(high) + 1, full.shape[axis]))
        if any(part.stop <= part.start for part in crop):
            raise UlmError("That crop lies outside the recording; give its edges in mm.")
        self.look, self._crop, self._asked = look, tuple(crop), None
        self.limits = (-look.dynamic_range, 0.0) if look.scale == "dB" else (0.0, self.peak)
        shape = [part.stop - part.start for part in crop]
        self.grid = Grid(shape, full.spacing, full.to_mm([part.start for part in crop]))
        self.frames = Frames(self._read, (len(self.rec), *shape), np.float32)

    def _sample_peak(self, frame: int) -> float:
        # Neighbours, because far frames of a filtered recording would each cost a whole block.
        first = max(min(frame, len(self.rec) - 5), 0)
        sample = _magnitude(self.rec.source[first : first + 5])
        peaks = np.nan_to_num(sample, posinf=0).reshape(len(sample), -1).max(axis=1)
        return float(np.median(peaks)) or float(peaks.max()) or 1.0

    def _read(self, start: int, stop: int) -> Array:
        if not self.hurried():
            self._asked = self.late = None
            return self._scaled(start, stop)
        if self.late is None or self.late.done():
            # napari slices more than once for a step, so the last frame is kept.
            if self._asked is None or self._asked[0] != start:
                self._asked = start, self._worker.submit(self._scaled, start, stop)
            read = self._asked[1]
            self.late = read if wait([read], PATIENCE).not_done else None
            if self.late is None:
                return read.result()
        return np.full((stop - start, *self.grid.shape), self.limits[0], np.float32)

    def _scaled(self, start: int, stop: int) -> Array:
        shown = _magnitude(self.rec.source[start:stop][(slice(None), *self._crop)])
        if self.look.scale == "dB":
            return np.asarray(20 * np.log10(np.maximum(shown / np.float32(self.peak), 1e-12)))
        return shown


def _magnitude(frames: Array) -> Array:
    frames = np.asarray(frames)
    # Integers become floats first: the most negative one has no absolute value.
    return np.asarray(np.abs(frames if frames.dtype.kind == "c" else np.float32(frames)), "f4")
