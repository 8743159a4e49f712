"""Gives a Points or Tracks layer only the rows near the current frame, which keeps a step quick."""

from typing import Any

import numpy as np
import pandas as pd

from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.table import positions
from napari_ulm.gui.items import Kind

ROWS = {"points": 20_000, "tracks": 6_000}
SAVED = ("name", "scale", "translate", "units", "axis_labels", "metadata")
"""What a writer gets of a layer, beside its data."""
TAIL = 30
"""Frames of a track drawn behind its bubble."""


class RowWindow:
    """The rows of `table` for a layer whose data units are frames and pixels of `grid`.

    `colours` is one RGBA row for each row of the table.
    """

    def __init__(
        self, table: pd.DataFrame, grid: Grid, kind: Kind, colours: Array | None = None
    ) -> None:
        self._table, self._grid, self._kind, self._colours = table, grid, kind, colours
        frames = table["frame"].to_numpy()
        self._order = np.argsort(frames, kind="stable")
        self._frames = frames[self._order]
        # The outermost rows always stay, so that the layer's extent and the sliders hold still.
        columns = [table[name].to_numpy() for name in ("frame", *grid.axes) if len(table)]
        self._corners = np.array([f(c) for c in columns for f in (np.argmin, np.argmax)], int)
        self._span = (0.0, -1.0)
        self.whole = len(table) <= ROWS[kind]

    def covers(self, frame: int) -> bool:
        return self._span[0] <= frame <= self._span[1]

    def around(self, frame: int) -> dict[str, Any]:
        """Move to `frame`; return the layer's `data` and the attributes that go with it."""
        if self.whole:
            self._span, rows = (-np.inf, np.inf), np.arange(len(self._table))
        else:
            middle, half = int(np.searchsorted(self._frames, frame)), ROWS[self._kind] // 2
            first = min(self._frames[max(middle - half // 2, 0)], frame)
            last = max(self._frames[min(middle + half, len(self._frames) - 1)], frame)
            tail = TAIL if self._kind == "tracks" else 0
            low, high = np.searchsorted(self._frames, [first - tail, last + 1])
            self._span, rows = (first, last), np.union1d(self._order[low:high], self._corners)
        table = self._table.iloc[rows]
        data = self.coordinates(table)
        if self._kind == "tracks":
            return {"data": np.column_stack([self._track_ids(table), data])}
        shown: dict[str, Any] = {"data": data}
        if self._colours is not None and len(rows):
            shown["border_color"] = self._colours[rows]
        if self.whole and "score" in table:
            shown["features"] = {"score": table["score"].to_numpy()}
        return shown

    def everything(self, layer: Any) -> tuple[Array, dict[str, Any], Kind]:
        """Stand in for the layer's `as_layer_data_tuple`, so that any writer saves every row."""
        data = self.coordinates(self._table)
        if self._kind == "tracks":
            data = np.column_stack([self._table["track"] - self._table["track"].min(), data])
        return data, {name: getattr(layer, name) for name in SAVED}, self._kind

    def coordinates(self, table: pd.DataFrame) -> Array:
        return np.column_stack([table["frame"], self._grid.to_index(positions(table))])

    def _track_ids(self, table: pd.DataFrame) -> Array:
        ids = table["track"].to_numpy()
        if self.whole:
            return np.asarray(ids - ids.min())
        # Few distinct ids, spread by a hash: a track keeps its colour from window to window.
        ids = ids.astype(np.int64) * 40_503 % 65_521
        far = ~table["frame"].between(self._span[0] - TAIL, self._span[1]).to_numpy()
        ids[far] = 65_521 + np.arange(far.sum())
        return np.asarray(ids)
