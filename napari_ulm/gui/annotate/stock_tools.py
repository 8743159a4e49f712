"""Sends what napari's own point tools do to the label layer through the file and its history."""

from collections import Counter
from typing import Any

import numpy as np
from qtpy.QtCore import QTimer

from napari_ulm.annotation.tracks import place_label
from napari_ulm.data.grid import Array
from napari_ulm.gui.annotate.marks import Marks


class StockTools:
    def __init__(self, marks: Marks) -> None:
        self._marks, self._session = marks, marks.session
        self._stored = False
        # A tool is still at work on the layer's rows when it announces a change.
        self._after = QTimer(self._session, singleShot=True, interval=0)
        self._after.timeout.connect(lambda: self._session.dock.attempt(self._settle))
        self._session.switched.connect(self._on_switch)

    def _on_switch(self) -> None:
        if (layer := self._marks.layer) is not None:
            layer.events.data.connect(self._on_data)
            layer.selected_data.events.items_changed.connect(self._on_selection)

    def _on_data(self, event: Any) -> None:
        finished = str(event.action) in ("added", "removed", "changed")
        if finished and not self._marks.drawing and self._marks.layer is not None:
            self._store()
            self._after.start()

    def _on_selection(self) -> None:
        if not self._marks.drawing:
            self._after.start()

    def _settle(self) -> None:
        marks, session = self._marks, self._session
        if marks.layer is None:
            return
        if len(marks.layer.data) != len(marks.drawn):
            self._store()  # Pasting announces only its new selection.
        if self._stored:
            self._stored = False
            session.changed(None)
        elif np.array_equal(marks.layer.data, marks.drawn):
            if rows := sorted(marks.ids.keys() & set(marks.layer.selected_data)):
                marks.select_rows(np.array(rows))
            elif session.ids:
                session.select([], None)

    def _store(self) -> None:
        marks, dock = self._marks, self._session.dock
        data, self._stored = np.array(marks.layer.data), True
        with dock.guarded(), self._session.notes.edit("Edit with napari's tools"):
            dock.say("")
            if len(data) == len(marks.drawn):
                self._move(data)
            else:
                self._add_and_remove(data)
        marks.drawn = data

    def _move(self, data: Array) -> None:
        notes = self._session.notes
        for row, id in self._marks.ids.items():
            if (data[row] != self._marks.drawn[row]).any():
                notes.move(id, notes.grid.to_mm(data[row]))

    def _add_and_remove(self, data: Array) -> None:
        """Rows have shifted, so they are known by their positions."""
        marks, session, notes = self._marks, self._session, self._session.notes
        before, after = ([tuple(np.ravel(row)) for row in rows] for rows in (marks.drawn, data))
        ids = {before[row]: id for row, id in marks.ids.items()}
        notes.reject([ids.pop(place) for place in Counter(before) - Counter(after) if place in ids])
        for place in Counter(after) - Counter(before):
            ids[place] = place_label(notes, session.frame, notes.grid.to_mm(place))
            session.ids = [ids[place]]
        marks.ids = {row: ids[place] for row, place in enumerate(after) if place in ids}
