"""From tracks to a checked vessel map, with real clicks and keys."""

import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import Qt

import napari_ulm as ulm
from napari_ulm.gui.sources import item_of


def pixels_on_screen(ui):
    """Count the canvas's green, magenta and grey pixels."""
    ui.viewer.canvas.overlays.scale_bar.visible = False
    picture = ui.viewer.screenshot(flash=False)[..., :3].astype(int)
    colours = [(43, 217, 87), (255, 61, 242), (160, 160, 160)]
    return [int((np.abs(picture - colour).max(axis=2) < 8).sum()) for colour in colours]


def test_generate_a_tree_run_dblink_and_move_through_time(ui, tmp_path):
    simulate = ui.dock("Simulate")
    ui.fill(simulate.tree.fields["seed"], 7)
    ui.fill(simulate.tree.fields["frames"], 300)
    ui.click(simulate.buttons["Generate tree"])

    process = ui.dock("Process")
    ui.fill(process.forms["vessels"].fields["model"], "dblink-dilated-velocity")
    ui.fill(process.forms["vessels"].fields["time_steps"], 3)
    ui.click(process.buttons["Reconstruct"])
    vessels = np.asarray(ui.viewer.layers.selection.active.data[-1]) > 0.5

    compare = ui.dock("Compare")
    assert compare.reference.layer.name == "True vessels"
    ui.click(compare.buttons["Compare"])
    truth = ulm.simulate_tree(seed=7, frames=300).orders > 0
    f1 = 2 * (vessels & truth).sum() / (vessels.sum() + truth.sum())
    assert f"F1 {f1:.3f}" in compare.scores.text()
    curves = compare.plot.curves
    assert f1 > curves["F1, best-tuned blur"][1][-1] > curves["F1, conventional ULM"][1][-1]
    late = pixels_on_screen(ui)
    assert min(late) > 0 and late[0] == max(late)

    # One frame back, the last map is not complete yet, so the one before it shows.
    ui.key(Qt.Key.Key_Left)
    assert compare.counts.f1 < f1
    ui.click_plot(compare.plot, 0.4)
    assert ui.viewer.dims.point[0] == pytest.approx(0.4, abs=0.03)
    early = pixels_on_screen(ui)
    assert early[0] < late[0] and early[2] > late[2]

    recall = compare.counts.recall
    ui.press(compare.slider, Qt.Key.Key_PageUp)
    assert compare.threshold == pytest.approx(0.6)
    assert compare.counts.recall < recall
    assert pixels_on_screen(ui)[2] > early[2]

    everywhere = compare.counts
    ui.click(compare.buttons["Draw region"])
    ui.drag_canvas((0.5, 1), (12.5, 12))
    ui.click(compare.buttons["Compare"])
    assert 0 < compare.counts.tp + compare.counts.fn < 0.7 * (everywhere.tp + everywhere.fn)

    ui.click_and_choose(compare.plot.export_button, tmp_path / "curve.csv")
    exported = pd.read_csv(tmp_path / "curve.csv").query("curve == 'F1'")
    assert exported["Time (s)"].iloc[-1] == pytest.approx(2.99)


def test_rat_brain_from_200_frames_against_the_other_600(ui, real_data):
    dialog = ui.open_file(real_data / "rat_brain" / "mb_ulm_4con.csv")
    assert not dialog.open_button.isEnabled()
    ui.answer(dialog, z="X", spacing=0.0986, frame_rate=1000)
    points = item_of(ui.viewer.layers.selection.active).rows
    assert len(points) == 65_796
    assert points.iloc[0][["z", "x"]].tolist() == pytest.approx([3.07966, 0.54592], abs=1e-4)

    process = ui.dock("Process")
    assert not process.buttons["Reconstruct"].isEnabled()
    ui.click(process.buttons["Link"])
    tracks = ui.viewer.layers.selection.active
    ui.fill(process.forms["vessels"].fields["frames"], "0, 200")
    ui.fill(process.forms["vessels"].fields["pixel_size"], 0.025)
    ui.fill(process.forms["vessels"].fields["time_steps"], 2)
    ui.click(process.buttons["Reconstruct"])

    compare = ui.dock("Compare")
    assert compare.reference.layer is tracks
    ui.click(compare.buttons["Compare"])
    assert "frames 200 to 799" in compare.remark.text()
    assert "no bubble visited" in compare.remark.text()
    assert compare.counts.f1 > compare.plot.curves["F1, conventional ULM"][1][-1]
    assert min(pixels_on_screen(ui)) > 0
