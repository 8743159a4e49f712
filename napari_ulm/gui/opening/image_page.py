"""Asks about a recording or a map: axis order, spacing, frame rate and crop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import permutations
from typing import Annotated

import numpy as np

from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.settings import Setting
from napari_ulm.gui.opening.memory import Answers
from napari_ulm.gui.opening.page import Page
from napari_ulm.gui.opening.preview import Picture, grey_levels
from napari_ulm.io.arguments import Contiguous, Crop, FrameRate, SkipMissing
from napari_ulm.io.arrays.series import Series
from napari_ulm.io.arrays.stored import Key, Stored
from napari_ulm.io.recordings import stated

_FRAMES_SHOWN = 16


@dataclass(frozen=True)
class _Typed:
    spacing: Annotated[
        tuple[float, ...] | None,
        Setting("Pixel size: one number, or depth, [elevation,] lateral", "mm"),
    ] = None
    frame_rate: FrameRate = None
    crop: Crop = None
    contiguous: Contiguous = False
    skip_missing: SkipMissing = False


class ImagePage(Page):
    def __init__(self, stored: Stored, timed: bool, earlier: Answers) -> None:
        self._timed, self._files = timed, 1 + len(stored.rest)
        orders = _orders(stored, timed)
        axes = earlier["axes"] if earlier.get("axes") in orders else orders[0]
        spacing = stated(stored.spacing, [a for a in "zyx" if a in axes])
        skip = [] if timed else ["frame_rate", "crop"]
        skip += [] if len(stored.blocks) * self._files > 1 else ["contiguous", "skip_missing"]
        super().__init__(_Typed, skip, spacing=spacing, frame_rate=stored.frame_rate)
        self.form.set(**earlier)
        meaning = "Which stored axis is time t, depth z, elevation y, lateral x or colour c"
        self.choice("axes", f"Axes of {_times(stored.shape)}", meaning, orders).setCurrentText(axes)
        block = stored.blocks[0]
        if block.chunk == block.shape:  # Decode it once, however many orders are tried.
            whole = lru_cache(block.whole)

            def read(key: Key) -> Array:
                return whole()[key]

            block = replace(block, read=read)
        self._blocks = (block, *stored.blocks[1:]) if timed else (block.with_leading_axis(),)
        self._sample = lru_cache(1)(self._read_sample)

    def answers(self) -> Answers:
        return {"axes": self.fields["axes"].currentText(), **self.form.values()}

    def crop_to(self, edges: tuple[int, ...]) -> None:
        self.form.set(crop=edges)
        self.changed.emit()

    def picture(self, answers: Answers) -> Picture:
        axes = answers["axes"] if self._timed else f"t{answers['axes']}"
        frames, *size = Series(self._blocks, axes, answers.get("crop")).shape
        values = self._sample(axes)
        spacing = Grid(size, answers["spacing"] or 1.0).spacing
        grid = Grid(values.shape, (spacing[0], spacing[-1]))
        caption = f"{_times(size)} pixels"
        if answers["spacing"]:
            caption += f", {_times(np.multiply(size, spacing).round(2).tolist())} mm"
        crop = None
        if self._timed:
            files = f"{self._files} files; the first has " if self._files > 1 else ""
            caption = f"{files}{frames:,} frames of {caption}."
            if len(size) == 2:
                crop = answers["crop"] or (0, values.shape[0], 0, values.shape[1])
                caption += " Drag the corners to crop."
        return Picture(values, grid, "mm" if answers["spacing"] else "pixels", caption, crop)

    def _read_sample(self, axes: str) -> Array:
        """Return the maximum over a few frames from the middle of the first block, and over y."""
        series = Series(self._blocks[:1], axes, None)
        start = series.shape[0] // 2
        stop = min(start + (_FRAMES_SHOWN if len(series.space) == 2 else 1), series.shape[0])
        frames = series.read(start, stop)
        levels = grey_levels(frames).max(axis=0)
        return np.asarray(levels if levels.ndim == 2 else levels.max(axis=1))


def _orders(stored: Stored, timed: bool) -> list[str]:
    """Return every order that the shape allows, the likeliest first."""
    usual = ["zxt", "zxyt", "zx", "zxy"] if stored.blocks[0].path.suffix == ".mat" else []
    sets = ["tzx", "tzyx"] if timed else ["zx", "zyx"]
    every = ["".join(order) for letters in sets for order in permutations(letters)]
    colour = [f"{sets[0]}c"] if stored.shape[-1] in (3, 4) else []
    least = sum(n > 1 for n in stored.shape)
    fitting = [
        order
        for order in sorted(usual + every, key=len) + colour
        if least <= len(order) <= len(stored.shape) and ("t" in order) == timed
    ]
    return list(dict.fromkeys([stored.axes, *fitting] if stored.axes else fitting))


def _times(numbers: Sequence[float]) -> str:
    return " × ".join(f"{number:g}" for number in numbers)
