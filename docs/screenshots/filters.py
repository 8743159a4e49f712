"""The Compare dock's three filters, accumulated over simulated vessels."""

import napari_ulm as ulm
from tests.driver import show_item


def stage(ui, folder):
    made = ulm.simulate_recording(5, "linear", frames=256, bubbles=14, vessels=6, mixing=3)
    show_item(ui.viewer, made.recording, "Simulated recording")
    dock = ui.dock("Compare")
    ui.click(dock.sections["High-pass, SVD and network"].header)
    ui.click(dock.buttons["Accumulate"])
    ui.reveal(dock.panels["High-pass, SVD and network"].plot)
