"""Export, import, and a copy of the labels as a layer for the other docks."""

from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_ulm.annotation import Annotations
from napari_ulm.annotation.exchange import export_labels, import_labels
from napari_ulm.data.progress import Progress
from napari_ulm.gui.annotate.session import Session
from napari_ulm.gui.dock import row
from napari_ulm.gui.items import Table
from napari_ulm.gui.layers import LayerData, layer_data, show

COPY = "labels (copy)"


def sharing_buttons(session: Session) -> QWidget:
    dock = session.dock

    def export() -> None:
        name = f"{Path(session.notes.subject.name).stem}_labels.csv"
        kinds = "CSV (*.csv);;MATLAB (*.mat);;GEFF tracks (*.geff)"
        if path := dock.ask_save_path("Export the labels", name, kinds):
            session.run(
                "Exporting",
                lambda notes, _: export_labels(notes, path),
                lambda count: f"Saved {count:,} labels in {path.name}.",
            )

    def take_in() -> None:
        kinds = "Labels (*.csv *.mat *.sqlite);;GEFF tracks: any file in the store (*.json .z*)"
        if name := QFileDialog.getOpenFileName(dock, "Import labels", "", kinds)[0]:
            path = next((p for p in Path(name).parents if p.suffix == ".geff"), Path(name))
            session.run(
                "Importing",
                lambda notes, progress: import_labels(notes, path, progress),
                lambda count: f"Added {count:,} labels from {path.name}.",
            )

    def copy() -> None:
        frame = session.frame

        def task(notes: Annotations, _: Progress) -> LayerData:
            table = Table(notes.table(), notes.subject.frame_rate, notes.grid)
            return layer_data(table, COPY, frame)

        dock.run("Copying", session.work(task), lambda data: show(dock.viewer, data, key=COPY))

    buttons = (
        ("Export…", "Save the labels, less those rejected, as CSV, MATLAB or GEFF", export),
        ("Import…", "Add labels from an export or another label file", take_in),
        ("Copy to layer", "Make a layer of all frames, for Compare and Process", copy),
    )
    return row(*(dock.button(*button, lambda: session.notes) for button in buttons))
