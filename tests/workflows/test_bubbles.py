"""From a recording to corrected labels, with real clicks and keys."""

import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import Qt

import napari_ulm as ulm
from napari_ulm.data.table import positions
from napari_ulm.evaluation.detections import detection_counts
from napari_ulm.io.recordings import write_recording

CONTROL = Qt.KeyboardModifier.ControlModifier


def labels_apart(notes, frame, count):
    """Return labels of `frame` that no other overlaps on screen."""
    table = notes.table(frame, frame + 1)
    flat = notes.grid.to_index(positions(table))[:, [0, -1]]
    nearest = np.sort(np.linalg.norm(flat[:, None] - flat, axis=2), axis=1)[:, 1]
    return [row for _, row in table.iloc[np.argsort(-nearest)[:count]].iterrows()]


def test_corrections_of_a_3d_recording_are_there_after_a_restart(open_napari, tmp_path):
    simulated = ulm.simulate_recording(seed=11, frames=24, mixing=8)
    path = tmp_path / "mes données" / "crâne 1.zarr"
    write_recording(simulated.recording, path)

    ui = open_napari()
    view = ui.dock("View")
    ui.click_and_choose(view.buttons["Open folder…"], path)
    assert [ui.viewer.dims.axis_labels[a] for a in ui.viewer.dims.displayed] == ["z", "x"]
    ui.fill(view.volume.fields["show"], "maximum projection")
    process = ui.dock("Process")
    ui.fill(process.stages.clutter, "high-pass")
    ui.click(process.buttons["Filter"])
    ui.fill(process.forms["enhance"].fields["model"], "unet4d")
    ui.click(process.buttons["Enhance"])

    annotate = ui.dock("Annotate")
    ui.click(annotate.buttons["Seed"])
    notes, frame = annotate.session.notes, annotate.session.frame
    seeded = detection_counts(notes.table(), simulated.truth, notes.grid)
    kept, wrong, misplaced = labels_apart(notes, frame, 3)
    ui.click_canvas(kept.z, kept.x)
    ui.key("a")
    ui.click_canvas(wrong.z, wrong.x)
    ui.key("r")
    target = misplaced.z + 2 * notes.grid.spacing[0], misplaced.x
    ui.drag_canvas((misplaced.z, misplaced.x), target, CONTROL)
    ui.viewer.close()

    ui = open_napari()
    ui.click_and_choose(ui.dock("View").buttons["Open folder…"], path)
    annotate = ui.dock("Annotate")
    ui.click(annotate.buttons["Open labels"])
    found = annotate.session.notes.get([kept.id, wrong.id, misplaced.id]).set_index("id")
    assert found.loc[[kept.id, wrong.id], "state"].tolist() == ["accepted", "rejected"]
    assert found.loc[misplaced.id, ["z", "x"]].tolist() == pytest.approx(target, abs=0.1)
    assert wrong.id not in annotate.session.notes.table()["id"].tolist()
    assert seeded.f1 > 0.8


def test_rat_kidney_from_the_clip_to_a_corrected_csv(ui, real_data, tmp_path):
    dialog = ui.open_file(real_data / "rat_kidney" / "normal_rat_kidney_frame50.mat")
    assert not dialog.open_button.isEnabled()
    ui.answer(dialog, axes="zxt", spacing=0.05, frame_rate=500)
    assert ui.viewer.layers.selection.active.data.shape == (50, 343, 230)

    process = ui.dock("Process")
    ui.click(process.buttons["Enhance"])
    assert "tissue" not in process.message.text()
    ui.click(process.buttons["Localise"])
    annotate = ui.dock("Annotate")
    ui.click(annotate.buttons["Seed"])
    notes = annotate.session.notes
    before = len(notes.table())
    assert before > 50 * 10
    (wrong,) = labels_apart(notes, annotate.session.frame, 1)
    ui.click_canvas(wrong.z, wrong.x)
    ui.key("r")

    ui.click_and_choose(annotate.buttons["Export…"], tmp_path / "kidney.csv")
    exported = pd.read_csv(tmp_path / "kidney.csv")
    assert len(exported) == before - 1
    assert exported["z_mm"].between(-0.05, 343 * 0.05).all()
    assert exported["x_mm"].between(-0.05, 230 * 0.05).all()
    in_frame = exported[exported["frame"] == wrong.frame]
    assert np.hypot(in_frame["z_mm"] - wrong.z, in_frame["x_mm"] - wrong.x).min() > 0.05
