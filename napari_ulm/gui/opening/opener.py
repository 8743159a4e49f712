"""Opening and saving from a dock, as its job."""

from pathlib import Path
from typing import Any

from napari_ulm.data.errors import UlmError
from napari_ulm.gui.dock import Dock
from napari_ulm.gui.layers import LayerData, show
from napari_ulm.gui.opening.question import SOURCE, Opened, Question, begin
from napari_ulm.gui.opening.writer import file_choices, save_item
from napari_ulm.gui.sources import item_of


def open_path(dock: Dock, path: str | Path) -> None:
    """Add the file as a layer. If it does not say enough, an `OpenDialog` opens on the dock."""
    _open(dock, path, None)


def source_of(dock: Dock) -> Path:
    """Return the path that the selected layer was opened from."""
    if dock.layer is None or SOURCE not in dock.layer.metadata:
        raise UlmError("Select a layer that was opened from a file.")
    return Path(dock.layer.metadata[SOURCE])


def reopen(dock: Dock) -> None:
    """Ask about the selected layer's file again, and replace the layer."""
    _open(dock, source_of(dock), dock.layer)


def save_as(dock: Dock) -> None:
    """Ask for a name, and write the selected layer there."""
    item = item_of(dock.layer)
    suffix, filters = file_choices(item)
    if path := dock.ask_save_path("Save as", dock.layer.name + suffix, filters):
        dock.run(
            "Saving",
            lambda progress: save_item(item, path, progress),
            lambda _: dock.say(f"Saved {path.name}."),
        )


def _open(dock: Dock, path: str | Path, old: Any) -> None:
    def add(layer: LayerData | None) -> None:
        assert layer is not None
        with dock.guarded():
            new = show(dock.viewer, layer)
            if old is not None and old in dock.viewer.layers:
                dock.viewer.layers.remove(old)
                new.name = old.name
                dock.viewer.layers.selection.active = new

    def arrived(outcome: Opened | Question) -> None:
        if isinstance(outcome, Opened):
            dock.say(outcome.remark)
            add(outcome.layer)
            return
        from napari_ulm.gui.opening.dialog import OpenDialog

        dialog = OpenDialog(outcome, dock)
        dialog.accepted.connect(lambda: add(dialog.layer))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    dock.run("Opening", lambda progress: begin(path, ask=old is not None), arrived)
