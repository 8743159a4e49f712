"""Opens a window with the docks, for the demo and view commands."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import napari
import npe2
from qtpy.QtWidgets import QApplication

from napari_ulm.data.provenance import step
from napari_ulm.gui.items import ITEM, Table, VesselMaps
from napari_ulm.gui.layers import layer_data, show
from napari_ulm.gui.samples import recording_layers, tree_layers
from napari_ulm.gui.stage import Stage, go_to_frame
from napari_ulm.pipeline.demo import SHOWN_STOP, STOPS, Demo

DOCKS = ("Simulate", "View", "Process", "Compare", "Annotate")


def open_docks(viewer: Any, front: str) -> Any:
    """Open the five docks as tabs; return the one in `front`."""
    docks = {}
    for name in DOCKS:
        dock = (
            npe2.PluginManager.instance().get_command(f"napari-ulm.{name.lower()}").exec((viewer,))
        )
        # Under the name that the Plugins menu gives it, or that would open a second one.
        docks[name] = viewer.window.add_dock_widget(dock, name=f"{name} (ULM)", tabify=True), dock
    holder, dock = docks[front]
    holder.show()
    holder.raise_()
    return dock


def _new_window(title: str) -> Any:
    """Open a window with room for the canvas beside a dock."""
    viewer = napari.Viewer(title=title)
    screen, (_, _, width, height) = (
        QApplication.primaryScreen().availableSize(),
        viewer.window.geometry(),
    )
    viewer.window.resize(
        min(max(width, 1366), screen.width()), min(max(height, 768), screen.height())
    )
    return viewer


def view(paths: Sequence[Path]) -> None:
    viewer = _new_window("napari-ulm")
    open_docks(viewer, "View")
    for path in paths:
        viewer.open(path, plugin="napari-ulm")
    napari.run()


def run_demo(demo: Demo) -> None:
    stage_demo(_new_window("napari-ulm demo"), demo)
    napari.run()


def stage_demo(viewer: Any, demo: Demo) -> None:
    """Show both results, with the vessels in front and compared with their truth."""
    rec, tree = demo.enhanced, demo.tree
    recording, truth = recording_layers(demo.simulated)
    truth[1]["visible"] = False
    found = Table(demo.bubbles, rec.frame_rate, rec.grid)
    bubbles = layer_data(rec, "Recording enhanced"), layer_data(found, "Recording bubbles")
    orders, _, tracks = tree_layers(tree)
    history = (*tree.tracks.attrs["history"], step("reconstruct_vessels", model="default"))
    maps = VesselMaps(tracks[1]["metadata"][ITEM], tree.grid, (0, STOPS[-1]), history, demo.vessels)
    for described in (recording, bubbles[0], truth, bubbles[1], orders, tracks):
        show(viewer, described, key=described[1]["name"])
    Stage.attach(viewer).project(True)
    show(viewer, layer_data(maps, "Tree vessels"))
    go_to_frame(viewer, SHOWN_STOP - 1, tree.frame_rate, 2)
    dock = open_docks(viewer, "Compare")
    dock.refresh()
    dock.compare()
    dock.say('Move the time slider, or select "Recording enhanced" to see the 3D+t result.')
