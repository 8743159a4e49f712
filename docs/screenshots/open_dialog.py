"""The open dialog, on a simulated tree's points saved without units."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication

import napari_ulm as ulm
from napari_ulm.gui.opening.opener import open_path


def stage(ui, folder):
    tracks = ulm.simulate_tree(seed=0, bubbles=200).tracks
    saved = tracks.assign(X=tracks["z"] / 0.1, Z=tracks["x"] / 0.1, ImageIndex=tracks["frame"] + 1)
    saved[["X", "Z", "ImageIndex"]].to_csv(folder / "bubbles.csv", index=False)
    open_path(ui.dock("View"), folder / "bubbles.csv")
    ui.settle()
    dialog = QApplication.activeModalWidget()
    for name, text in {"z": "X", "spacing": "0.1", "frame_rate": "100"}.items():
        ui.fill(dialog.fields[name], text)
    ui.settle()
    # A screenshot holds one window, so the dialog becomes part of it.
    dialog.setParent(ui.window, Qt.WindowType.Widget)
    dialog.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
    dialog.setStyleSheet("OpenDialog { border: 2px solid #868e96; }")
    dialog.move(ui.window.rect().center() - dialog.rect().center())
    dialog.show()
