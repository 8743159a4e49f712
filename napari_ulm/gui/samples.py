"""Simulations as layers, for the Simulate dock and File > Open Sample."""

from dataclasses import replace
from functools import partial
from typing import Any

import napari
from qtpy.QtCore import QTimer

from napari_ulm.gui.items import Table
from napari_ulm.gui.layers import LayerData, layer_data, prepare
from napari_ulm.io.maps import Map
from napari_ulm.simulation.recording import SimulatedRecording, simulate_recording
from napari_ulm.simulation.tree import Tree, simulate_tree


def tree_layers(tree: Tree, frame: int = 0) -> list[LayerData]:
    """Return the true vessels by Strahler order, the bubbles and their tracks."""
    tracks = Table(tree.tracks, tree.frame_rate, tree.grid)
    orders = Map(tree.orders, tree.grid, "Strahler order", history=tree.tracks.attrs["history"])
    return [
        layer_data(orders, "True vessels", opacity=0.45),
        layer_data(_unlinked(tracks), "Tree bubbles", frame, size=7),
        layer_data(tracks, "Tree", frame),
    ]


def recording_layers(simulated: SimulatedRecording, frame: int = 0) -> list[LayerData]:
    """Return the recording and its bubbles' true positions."""
    rec = simulated.recording
    truth = _unlinked(Table(simulated.truth, rec.frame_rate, rec.grid))
    return [
        layer_data(rec, "Recording", frame),
        layer_data(truth, "True bubbles", frame, border_color="#ffd43b"),
    ]


def renal_tree() -> list[LayerData]:
    return _prepared(tree_layers(simulate_tree()))


def recording_2d() -> list[LayerData]:
    return _prepared(recording_layers(simulate_recording(probe="linear")))


def recording_3d() -> list[LayerData]:
    return _prepared(recording_layers(simulate_recording()))


def _select(viewer: Any, data: Any) -> None:
    viewer.layers.selection.active = next((x for x in viewer.layers if x.data is data), None)


def _unlinked(table: Table) -> Table:
    return replace(table, rows=table.rows.drop(columns="track"))


def _prepared(layers: list[LayerData]) -> list[Any]:
    if (viewer := napari.current_viewer()) is not None:
        prepare(viewer, layers[0])
        if layers[0][1]["name"] == "Recording":
            # napari selects the last layer, which is the truth and not the thing to process.
            QTimer.singleShot(0, partial(_select, viewer, layers[0][0]))
    return layers
