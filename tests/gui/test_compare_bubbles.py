import numpy as np

import napari_ulm as ulm
from napari_ulm.gui.compare.filters import LINE, PANELS
from tests.driver import show_item


def unfold(ui, dock, title):
    ui.click(dock.sections[title].header)
    return dock.panels[title]


def test_the_papers_figures_in_the_compare_dock(ui):
    dock = ui.dock("Compare")
    mixing = unfold(ui, dock, "Bubble scores against λ")
    for name, text in {"probe": "linear", "size": 32, "frames": 16, "bubbles": 3}.items():
        ui.fill(mixing.scene.fields[name], text)
    ui.fill(mixing.study.fields["mixings"], "0.1 10")
    ui.click(dock.buttons["Score against λ"])
    ui.fill(mixing.shown, "Recall")
    decibels, recall = map(list, mixing.plot.curves["SVD + default"])
    assert decibels == [-20, 20]
    assert recall[0] < 0.2 < 0.7 < recall[1]

    filters = unfold(ui, dock, "High-pass, SVD and network")
    assert not dock.buttons["Accumulate"].isEnabled()
    made = ulm.simulate_recording(2, size=16, frames=16, bubbles=2, vessels=1, mixing=12)
    show_item(ui.viewer, made.recording, "scan")
    ui.settle()
    ui.click(dock.buttons["One frame"])
    one = ui.viewer.layers[PANELS].data.copy()
    ui.click(dock.buttons["Accumulate"])
    assert one.shape == (16, 3 * 18)
    assert not np.allclose(one, ui.viewer.layers[PANELS].data)
    assert list(filters.plot.curves) == ["high-pass", "SVD", "network"]

    # A line drawn on the first image measures all three.
    ui.viewer.layers[LINE].mode = "add_line"
    (top, _, left), (bottom, _, right) = made.recording.grid.to_mm([[1, 0, 1], [13, 0, 10]])
    ui.drag_canvas((top, left), (bottom, right))
    distance, _ = filters.plot.curves["SVD"]
    np.testing.assert_allclose(distance[-1], 15 * 0.385, rtol=0.05)
    assert dock.message.text() == ""
