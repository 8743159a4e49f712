"""Asks about a table: which column is which, its unit and its frame rate."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
from qtpy.QtWidgets import QTableWidget, QTableWidgetItem

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Grid
from napari_ulm.data.settings import Setting
from napari_ulm.gui.opening.memory import Answers
from napari_ulm.gui.opening.page import Page
from napari_ulm.gui.opening.preview import Picture, grey_levels
from napari_ulm.io.arguments import FrameRate
from napari_ulm.io.points import interpret
from napari_ulm.io.tables.columns import is_evident, suggest
from napari_ulm.io.tables.convert import stated_first_frame, stated_spacing
from napari_ulm.io.tables.stored import StoredTable

_NONE = "none"
_LABELS = {"z": "Depth", "x": "Lateral", "y": "Elevation", "track": "Track", "frame": "Frame"}
_COUNTING = {"frames from 0": 0, "frames from 1": 1, "seconds": None}
_ROWS_LISTED, _ROWS_DRAWN, _PIXELS = 4, 200_000, 240


@dataclass(frozen=True)
class _Typed:
    spacing: Annotated[
        tuple[float, ...] | None,
        Setting("Length of one unit of the file: 1 for mm, or the pixel size", "mm", label="Unit"),
    ] = None
    frame_rate: FrameRate = None


class TablePage(Page):
    def __init__(self, path: Path, stored: StoredTable, earlier: Answers) -> None:
        self._path, self._stored = path, stored
        roles = suggest(stored, {})
        rate = stored.frame_rate or stored.notes.get("attrs", {}).get("frame_rate")
        super().__init__(_Typed, spacing=stated_spacing(stored, roles), frame_rate=rate)
        self.form.set(**earlier)
        first = stated_first_frame(stored, roles["frame"]) if "frame" in roles else 0
        # Until the user has said which column is depth, none is.
        if "z" not in roles and "y" in roles:
            roles["z"], evident = roles.pop("y"), False
        else:
            evident = is_evident(stored)
        self._planar = {roles[axis] for axis in "zx" if axis in roles}
        chosen = earlier.get("columns") or {r: n for r, n in roles.items() if evident or r != "z"}
        names = [_NONE, *stored.table.columns]
        for role, label in _LABELS.items():
            combo = self.choice(role, label, f"The column that holds the {label.lower()}", names)
            combo.setCurrentText(
                chosen.get(role) or (role == "frame" and chosen.get("time")) or _NONE
            )
        counting = self.choice("counting", "It counts", "What the frame column holds", [*_COUNTING])
        counting.setCurrentIndex(2 if chosen.get("time") else earlier.get("first_frame", first))
        self.fields["z"].currentTextChanged.connect(self._on_depth)
        self.layout().addWidget(_first_rows(stored))

    def answers(self) -> Answers:
        columns = {role: self.fields[role] for role in _LABELS}
        columns = {r: c.currentText() if c.currentIndex() else None for r, c in columns.items()}
        for role in ("z", "x", "frame"):
            if columns[role] is None:
                raise UlmError(f"Say which column is {_LABELS[role].lower()}.")
        first = _COUNTING[self.fields["counting"].currentText()]
        if first is None:
            columns["time"] = columns.pop("frame")
        return {"columns": columns, "first_frame": first, **self.form.values()}

    def picture(self, answers: Answers) -> Picture:
        table = self._stored.table
        sample = replace(self._stored, table=table.iloc[:: len(table) // _ROWS_DRAWN + 1], notes={})
        filled: Answers = answers | {
            name: answers[name] or 1.0 for name in ("spacing", "frame_rate")
        }
        rows = interpret(self._path, sample, **filled)
        if rows.empty:
            raise UlmError(f"{self._path.name} holds no points; choose another file.")
        where = rows[["z", "x"]].to_numpy()
        extent = np.ptp(where, axis=0)
        grid = Grid.around(where, float(extent.max()) / _PIXELS or 1.0)
        counts = np.zeros(grid.shape)
        np.add.at(counts, tuple(grid.to_index(where).round().astype(int).T), 1)
        unit = "mm" if answers["spacing"] else "file units"
        caption = f"{len(table):,} points, {extent[0]:.3g} deep by {extent[1]:.3g} wide in {unit}."
        return Picture(grey_levels(counts), grid, unit, caption)

    def _on_depth(self, name: str) -> None:
        """If depth is one of the two position columns, lateral is the other."""
        if len(self._planar) == 2 and name in self._planar:
            self.fields["x"].setCurrentText(next(iter(self._planar - {name})))


def _first_rows(stored: StoredTable) -> QTableWidget:
    head = stored.table.head(_ROWS_LISTED)
    widget = QTableWidget(*head.shape, toolTip="The first rows of the file")
    widget.setHorizontalHeaderLabels(list(head.columns))
    widget.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
    widget.setTabKeyNavigation(False)
    widget.verticalHeader().hide()
    for (row, place), value in np.ndenumerate(head.to_numpy(object)):
        text = f"{value:.6g}" if isinstance(value, float) else str(value)
        widget.setItem(row, place, QTableWidgetItem(text))
    widget.resizeColumnsToContents()
    widget.resizeRowsToContents()
    return widget
