"""napari's reader: drag and drop, File > Open and `viewer.open`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from napari import current_viewer
from napari.qt import get_current_stylesheet
from napari.utils.notifications import show_error, show_info
from qtpy.QtWidgets import QApplication

from napari_ulm.data.errors import Cancelled, UlmError, explain
from napari_ulm.gui.layers import LayerData, prepare
from napari_ulm.gui.opening.question import Opened, begin
from napari_ulm.gui.opening.waiting import has_window, wait_for
from napari_ulm.io.kinds import is_readable

_NOTHING = [(None,)]  # How a reader tells napari that it has dealt with the file.


def get_reader(path: str | Sequence[str]) -> Callable[[Any], list[Any]] | None:
    return read if all(is_readable(Path(one)) for one in _each(path)) else None


def read(path: str | Sequence[str]) -> list[Any]:
    try:
        layers = [layer for one in _each(path) if (layer := _layer(one))]
    except Cancelled:
        return _NOTHING
    except (UlmError, OSError, MemoryError) as error:
        if not has_window():
            raise
        # Raised, it would reach the user as "tried opening with napari-ulm, but failed".
        show_error(explain(error))
        return _NOTHING
    if layers and (viewer := current_viewer()) is not None:
        prepare(viewer, layers[-1])
    return layers or _NOTHING


def _each(path: str | Sequence[str]) -> Sequence[str]:
    return [path] if isinstance(path, str | Path) else path


def _layer(path: str) -> LayerData | None:
    outcome = wait_for(f"Opening {Path(path).name}", lambda progress: begin(path))
    if isinstance(outcome, Opened):
        if outcome.remark:
            show_info(outcome.remark)
        return outcome.layer
    if not has_window():
        raise UlmError(
            f"{Path(path).name} does not say enough to be read; open it in a window, which asks, "
            "or with open_recording or read_points."
        )
    from napari_ulm.gui.opening.dialog import OpenDialog

    dialog = OpenDialog(outcome, QApplication.activeWindow())
    dialog.setStyleSheet(get_current_stylesheet())
    dialog.exec()
    dialog.deleteLater()
    return dialog.layer
