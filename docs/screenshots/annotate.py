"""The Annotate dock in the middle of a scripted review of a simulated volume."""

import napari_ulm as ulm
from tests.driver import show_item


def stage(ui, folder):
    filtered = ulm.highpass_filter(ulm.simulate_recording(seed=3, mixing=5).recording)
    enhanced = ulm.enhance_bubbles(filtered)
    enhanced = enhanced.replace(array=enhanced.read(), identity=enhanced)
    show_item(ui.viewer, filtered, "filtered")
    show_item(ui.viewer, enhanced, "enhanced")
    dock = ui.dock("Annotate")
    ui.click(dock.buttons["Seed"])
    for key in "qyyd":
        ui.key(key)
        ui.settle()
    ui.key("q")
    ui.until(lambda: dock.review.strip.crops and "precision" in dock.tally.score.text())
    ui.viewer.fit_to_view()
