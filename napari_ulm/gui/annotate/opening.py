"""Choosing the recording and its label file, and seeding that from predictions."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QWidget

from napari_ulm.annotation import Annotations
from napari_ulm.annotation.places import SUFFIX, label_path, remember_path
from napari_ulm.annotation.predictions import model_name, seed_from_output
from napari_ulm.annotation.seeding import seed
from napari_ulm.data.errors import UlmError
from napari_ulm.data.progress import Progress
from napari_ulm.data.recording import Recording
from napari_ulm.gui.annotate.inputs import frames_of, predictions_of
from napari_ulm.gui.annotate.session import PATIENCE, Session
from napari_ulm.gui.dock import row, why_not
from napari_ulm.gui.forms import column, note
from napari_ulm.gui.items import Table
from napari_ulm.gui.picker import LayerPicker
from napari_ulm.gui.sources import recording_of

FIRST = "Open a recording (File > Open Sample has one), then press Open labels."


class Opening(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, dock = session, session.dock
        self._followed: Any = None
        tip = "The recording to label. Its filtered and enhanced views share one label file"
        self.recording = LayerPicker(dock, "Recording", tip, frames_of)
        tip = "Points, tracks, or the bubble network's output, to propose as labels"
        self.source = LayerPicker(dock, "Seed from", tip, predictions_of)
        self.status = note(FIRST)
        buttons = [
            dock.button(
                "Open labels",
                "Open this recording's label file, or start one. Every edit is saved at once",
                self.open,
                self._chosen,
            ),
            dock.button(
                "Other file…", "Open or start a label file elsewhere", self._browse, self._chosen
            ),
            dock.button(
                "Seed",
                "Propose the predictions as labels. What a person has done stays as it is",
                self._seed,
                self._seedable,
            ),
        ]
        layout = column(self)
        for widget in (self.recording, self.source, row(*buttons), self.status):
            layout.addWidget(widget)
        dock.refreshed.connect(self._follow_selection)

    def open(self, path: Path | None = None, then: Callable[[], object] = lambda: None) -> None:
        layer, rec = self.recording.layer, self._chosen()

        def work(_: Progress) -> Annotations:
            notes = Annotations(path or label_path(rec), rec, patience=PATIENCE)
            if path is not None:
                remember_path(rec, path)
            return notes

        def done(notes: Annotations) -> None:
            session = self._session
            if layer in session.viewer.layers:
                session.viewer.layers.selection.active = layer
                layer.visible = True
            session.start(notes, rec)
            if rec.grid.ndim == 3:
                # On one slice most labels would be out of sight.
                session.dock.stage.project(True)
            for other, view in session.views():
                other.visible &= view.identity == rec.identity
            then()

        self._session.dock.run("Opening labels", work, done)

    def _chosen(self) -> Recording:
        if self.recording.layer is None:
            layer = self._session.dock.layer
            raise UlmError(FIRST if layer is None else why_not(lambda: frames_of(layer)) or FIRST)
        return frames_of(self.recording.layer)

    def _seedable(self) -> Recording | Table:
        if not self._session.is_open:
            self._chosen()
        if self.source.layer is None:
            raise UlmError("There is nothing to seed from; enhance or localise in Process first.")
        return predictions_of(self.source.layer)

    def _browse(self) -> None:
        rec = self._chosen()
        suggestion = (rec.path or Path("recording")).with_suffix(SUFFIX)
        name, _ = QFileDialog.getSaveFileName(
            self,
            "Open or start a label file",
            str(suggestion),
            "Label files (*.sqlite)",
            options=QFileDialog.Option.DontConfirmOverwrite,
        )
        if name:
            self.open(Path(name if Path(name).suffix else name + SUFFIX))

    def _seed(self) -> None:
        session, source, name = self._session, self._seedable(), self.source.layer.name
        if self.recording.layer is None or (session.is_open and self._chosen() is session.rec):
            self._propose(source, name)
        else:
            self.open(then=lambda: self._propose(source, name))

    def _propose(self, source: Recording | Table, name: str) -> None:
        session, reach = self._session, self._session.reach

        def task(notes: Annotations, progress: Progress) -> int:
            if isinstance(source, Recording):
                return seed_from_output(notes, source, reach=reach, progress=progress)
            origin = model_name(source.rows.attrs.get("history", ())) or name
            return seed(notes, source.rows, origin, reach=reach, progress=progress)

        def done(count: int) -> None:
            session.take_keys.emit()
            session.changed(f"Proposed {count:,} labels. Q goes to the first track worth a look.")

        session.dock.run("Seeding", session.work(task), done)

    def _follow_selection(self) -> None:
        session, layer = self._session, self._session.dock.layer
        if layer is not self._followed:
            self._followed = layer
            if not why_not(lambda: recording_of(layer)):
                self.recording.choose(layer)
            self.source.choose(layer)
        if session.is_open:
            middle = Qt.TextElideMode.ElideMiddle
            name = self.fontMetrics().elidedText(session.notes.path.name, middle, 190)
            self.status.setText(f"Autosaved in {name}")
            self.status.setToolTip(str(session.notes.path))
        else:
            self.status.setText(why_not(self._chosen) or "Press Open labels, or Seed, to begin.")
            self.status.setToolTip("")
