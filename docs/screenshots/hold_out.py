"""The hold-out check on noisy simulated tracks."""

import napari_ulm as ulm
from napari_ulm.gui.items import Table
from tests.driver import show_item


def stage(ui, folder):
    faults = {"localisation_error": 0.008, "wander": 0.015, "missed": 0.2, "false_points": 0.03}
    tree = ulm.simulate_tree(2, 150, 800, tortuosity=0.1, shortest_track=3, **faults)
    show_item(ui.viewer, Table(tree.tracks, tree.frame_rate, tree.grid), "Tracks")
    dock = ui.dock("Compare")
    ui.click(dock.sections["Hold-out check, with no truth"].header)
    ui.click(dock.buttons["Hold out"])
