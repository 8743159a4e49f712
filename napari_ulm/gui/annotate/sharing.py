"""Export, import, and a copy of the labels as a layer for the other docks."""

from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_ulm.annotation import Annotations
from napari_ulm.annotation.exchange import export_labels, import_labels
from napari_ulm.data.progress import Progress
from napari_ulm.gui.annotate.session import Session
from napari_ulm.gui.dock import row
from napari_ulm.gui.forms import column
from napari_ulm.gui.items import Table
from napari_ulm.gui.layers import LayerData, layer_data, show

COPY = "labels (copy)"


class Sharing(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        export, copy, table, geff = (
            session.dock.button(text, tip, action, lambda: session.notes)
            for text, tip, action in (
                ("Export…", "Save all but rejected labels as CSV, MATLAB or GEFF", self._export),
                ("Copy to layer", "A layer of all frames, for Compare and Process", self._copy),
                ("Import…", "Add the labels of a table or another label file", self._import_file),
                ("Import GEFF…", "Add the tracks of a .geff folder", self._import_folder),
            )
        )
        layout = column(self)
        layout.addWidget(row(export, copy))
        layout.addWidget(row(table, geff))

    def _export(self) -> None:
        session = self._session
        name = f"{Path(session.notes.subject.name).stem}_labels.csv"
        kinds = "CSV (*.csv);;MATLAB (*.mat);;GEFF tracks (*.geff)"
        if path := session.dock.ask_save_path("Export the labels", name, kinds):
            session.run(
                "Exporting",
                lambda notes, _: export_labels(notes, path),
                lambda count: f"Saved {count:,} labels in {path.name}.",
            )

    def _import_file(self) -> None:
        kinds = "Labels (*.csv *.mat *.sqlite)"
        self._import(QFileDialog.getOpenFileName(self, "Import labels", "", kinds)[0])

    def _import_folder(self) -> None:
        self._import(QFileDialog.getExistingDirectory(self, "Import a .geff folder"))

    def _import(self, name: str) -> None:
        if name:
            self._session.run(
                "Importing",
                lambda notes, progress: import_labels(notes, name, progress),
                lambda count: f"Added {count:,} labels from {Path(name).name}.",
            )

    def _copy(self) -> None:
        dock, frame = self._session.dock, self._session.frame

        def task(notes: Annotations, _: Progress) -> LayerData:
            table = Table(notes.table(), notes.subject.frame_rate, notes.grid)
            return layer_data(table, COPY, frame)

        dock.run("Copying", self._session.work(task), lambda x: show(dock.viewer, x, key=COPY))
