"""The vessel sections of the Compare dock, used with real clicks."""

import numpy as np
import pytest

from napari_ulm import reconstruct_vessels, simulate_tree
from napari_ulm.data.table import between, positions
from napari_ulm.evaluation.counts import Outcome
from napari_ulm.evaluation.masks import mask_counts
from napari_ulm.gui.items import ITEM
from napari_ulm.gui.layers import find, show
from napari_ulm.gui.samples import tree_layers
from napari_ulm.processing.raster import draw_tracks


def unfold(ui, dock, word):
    (title,) = (title for title in dock.sections if word in title)
    ui.click(dock.sections[title].header)
    return dock.panels[title]


def test_a_reconstruction_is_checked_without_a_truth_and_then_against_one(ui, tmp_path):
    tree = simulate_tree(3, 40, 400, anatomy="random", field=3.2, trees=5, radius_scale=0.3)
    for described in tree_layers(tree):
        show(ui.viewer, described, key=described[1]["name"])
    dock, viewer = ui.dock("Compare"), ui.viewer
    hold, inspect, figures = (unfold(ui, dock, word) for word in ("Hold", "Errors", "Baselines"))
    assert not dock.buttons["Next"].isEnabled()
    assert "Compare" in dock.buttons["Show support"].toolTip()

    ui.fill(hold.options.fields["time_steps"], 2)
    ui.click(dock.buttons["Hold out"])
    early = between(tree.tracks, 0, 100)
    predicted = reconstruct_vessels(early, tree.grid, 100) > 0.5
    rest = draw_tracks(between(tree.tracks, 100), tree.grid, 100).crossings > 0
    assert dock.counts == mask_counts(predicted, rest)
    assert "counts as FP" in dock.remark.text()

    ui.click(dock.buttons["Next"])
    largest = viewer.scene.camera.center
    outcomes = dock.comparison.outcomes(100)
    row, column = np.rint(tree.grid.to_index(largest[-2:])).astype(int)
    assert (outcomes[max(row - 20, 0) : row + 20, max(column - 20, 0) : column + 20] == 2).any()
    ui.click(dock.buttons["Next"])
    assert viewer.scene.camera.center != largest
    ui.click(dock.buttons["Previous"])
    assert viewer.scene.camera.center == largest
    ui.fill(inspect.kind, Outcome.FN.name)
    ui.click(dock.buttons["Next"])
    assert inspect.status.text().startswith("FN region 1 ")

    ui.click(dock.buttons["Show support"])
    distance = find(viewer, "Support").metadata[ITEM].array
    assert np.array_equal(np.isfinite(distance), predicted)
    farthest = tree.grid.to_mm(np.unravel_index(np.nanargmax(distance), distance.shape))
    nearest = np.linalg.norm(positions(early) - farthest, axis=1).min()
    assert np.nanmax(distance) == pytest.approx(1000 * nearest, abs=15)

    ui.click(dock.buttons["Side by side"])
    visible = [layer.name for layer in viewer.layers if layer.visible]
    assert visible == ["default", "dblink-dilated-velocity"]
    assert viewer.canvas.grid.enabled
    assert f"F1 {dock.counts.f1:.3f}" in inspect.status.text().splitlines()[0]
    ui.click(dock.buttons["One view"])
    assert not viewer.canvas.grid.enabled
    assert viewer.layers["TP FP FN"].visible

    ui.click_and_choose(dock.buttons["Save report…"], tmp_path / "report.pdf")
    assert (tmp_path / "report.pdf").read_bytes().count(b"/Type /Page ") == 1

    ui.fill(dock.reference.combo, "True vessels")
    ui.click(dock.buttons["Draw region"])
    viewer.fit_to_view()
    ui.drag_canvas((0.5, 0.5), (3.0, 3.0))
    ui.click(dock.buttons["Compare"])
    ui.click(dock.buttons["Plot baselines"])
    assert figures.figure.currentText() == "drawn region"
    assert list(figures.plot.curves) == ["default", "conventional ULM", "best-tuned blur"]
    assert list(figures.plot.curves["default"][1])[-1] == pytest.approx(dock.counts.f1)
    assert dock.counts.tp + dock.counts.fn < tree.mask.sum()
    ui.fill(figures.figure, "order 2")
    assert figures.plot.labels[1] == "Recall"
    assert "Conventional ULM needs" in figures.status.text()
    assert dock.width() <= 380
