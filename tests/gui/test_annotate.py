import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest

import napari_ulm as ulm
from napari_ulm.annotation import Annotations, read_labels
from napari_ulm.annotation.masks import masks
from napari_ulm.annotation.regions import reviewed
from napari_ulm.data.table import positions
from napari_ulm.gui.items import Table
from napari_ulm.gui.sources import table_of
from napari_ulm.io.maps import Map
from napari_ulm.io.points import write_points
from tests.annotation.scenes import blob_recording, line, noise_recording
from tests.driver import show_item

SHIFT, CONTROL = Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier
FOUND, BROKEN = line((8, 5), (0, 1.5), range(20), 0), line((20, 5), (0.3, 1), range(20), 1)
MISSED, FALSE = line((33, 40), (0, -1), range(20), 2), line((14, 40), (0, 0), range(2), 3, 0.55)


def start(ui, rec, predictions):
    show_item(ui.viewer, rec, "scan")
    show_item(ui.viewer, Table(predictions, rec.frame_rate, rec.grid), "found")
    ui.viewer.dims.set_point(0, 0)
    dock = ui.dock("Annotate")
    ui.click(dock.buttons["Seed"])
    return dock, dock.session.notes


@pytest.fixture
def flat(ui):
    predictions = pd.concat([FOUND, BROKEN.query("frame not in (6, 7) and frame < 15"), FALSE])
    return start(ui, blob_recording(FOUND, BROKEN, MISSED), predictions)


def at(track, frame=0):
    return positions(track)[frame]


def test_point_edits_reach_the_file_and_undo_jumps_back(ui, flat, tmp_path):
    dock, notes = flat
    assert dock.width() <= 380
    assert not dock.scroll_area.horizontalScrollBar().isVisible()
    ui.click_canvas(*at(FOUND))
    ui.click(dock.buttons["Accept"])
    ui.click_canvas(*at(FALSE))
    QTest.keyClick(dock, "r")  # Keys also work while the dock has the focus.
    ui.click_canvas(*at(MISSED) + 0.1)
    ui.drag_canvas(at(BROKEN), (2.6, 3.0), CONTROL)
    saved = read_labels(notes.path).query("frame == 0")
    assert saved["state"].tolist() == ["accepted"] * 3
    np.testing.assert_allclose(positions(saved), [at(FOUND), (2.6, 3.0), at(MISSED)], atol=0.02)
    # The rings lie on the bubbles, in world coordinates.
    shown = [dock.marks.layer.data_to_world(row) for row in dock.marks.layer.data[:1]]
    np.testing.assert_allclose(shown, [at(FOUND)])

    for _ in range(3):
        ui.key(".")
    assert dock.session.frame == 3
    ui.key("z", CONTROL)
    assert dock.session.frame == 0
    np.testing.assert_allclose(positions(notes.get(dock.session.ids)), [at(BROKEN)])
    ui.key("z", CONTROL | SHIFT)
    assert notes.counts()["rejected"] == 1
    ui.click_and_choose(dock.buttons["Export…"], tmp_path / "my labels.csv")
    exported = ulm.read_points(tmp_path / "my labels.csv")
    np.testing.assert_allclose(positions(exported), positions(notes.table()))

    ui.click(dock.buttons["Copy to layer"])
    assert len(table_of(dock.layer).rows) == len(exported)
    write_points(line((38, 45), (0, 0), [5]), tmp_path / "more.csv")
    ui.click_and_choose(dock.buttons["Import…"], tmp_path / "more.csv")
    assert notes.table(5, 6)["origin"].iloc[-1] == "more.csv"
    ui.select("labels")

    layer = dock.marks.layer
    layer.mode = "add"
    ui.click_canvas(3.7, 1.0)
    assert len(notes.table(0, 1)) == 4
    layer.mode = "select"
    ui.drag_canvas((3.7, 1.0), (3.7, 2.0))
    assert notes.table(0, 1)["x"].iloc[-1] == pytest.approx(2.0, abs=0.05)
    ui.key("1")
    assert len(notes.table(0, 1)) == 3
    ui.key("z", CONTROL)
    assert len(notes.table(0, 1)) == 4
    assert notes.table(0, 1)["id"].is_unique
    layer.add([(3, 20), (3, 30)])
    layer.remove([len(layer.data) - 2])
    assert notes.table(0, 1)["x"].tolist()[4:] == pytest.approx([4.5])
    ui.settle()
    ui.click_canvas(0.3, 4.5)
    ui.key("c", CONTROL)
    ui.key(".")
    ui.key("v", CONTROL)
    ui.settle()
    assert notes.table(1, 2)["x"].iloc[-1] == pytest.approx(4.5)


def test_saving_the_layer_saves_the_labels_of_every_frame_and_no_dots(ui, flat, tmp_path):
    dock, notes = flat
    ui.click_canvas(*at(FOUND))  # which draws its track's path as dots
    dock.marks.layer.save(str(tmp_path / "napari.csv"), plugin="napari")
    saved, labels = pd.read_csv(tmp_path / "napari.csv").to_numpy()[:, 1:], notes.table()
    np.testing.assert_array_equal(saved[:, 0], labels["frame"])
    np.testing.assert_allclose(notes.grid.to_mm(saved[:, 1:]), positions(labels))
    ui.viewer.layers.save(str(tmp_path / "ours.csv"), selected=True, plugin="napari-ulm")
    np.testing.assert_allclose(positions(ulm.read_points(tmp_path / "ours.csv")), positions(labels))


def test_the_queue_and_track_gestures(ui, flat):
    dock, notes = flat
    ui.key("q")
    ui.until(lambda: dock.review.strip.crops)
    assert "Y adds 7" in dock.review.caption.text()
    np.testing.assert_allclose(
        ui.viewer.scene.camera.center[-2:], at(BROKEN, dock.session.frame), atol=1e-6
    )
    layer = dock.marks.layer
    assert layer.shown.sum() == len(dock.marks.labels) + 12  # The track's other frames, as dots.
    QTest.mouseClick(dock.review.strip, Qt.MouseButton.LeftButton, pos=QPoint(5, 5))
    assert dock.session.frame == 0
    for key in "yny":
        ui.key(key)
        ui.settle()
    assert notes.counts() == {"accepted": 40, "rejected": 2}
    assert "No undecided track" in dock.message.text()

    ui.viewer.fit_to_view()
    ui.viewer.dims.set_point(0, 9 / 500)
    ui.click_canvas(*at(MISSED, 9), SHIFT)
    ui.settle()
    assert len(notes.table(tracks=dock.session.track)) == 20
    ui.key("s")
    assert notes.table()["track"].nunique() == 4
    ui.key(",")
    ui.click_canvas(*at(MISSED, 8))
    ui.key("j")
    assert notes.table()["track"].nunique() == 3

    ui.viewer.dims.set_point(0, 0)
    ui.key("d")
    assert dock.session.frame == 1
    ui.until(lambda: "precision 0.67, recall 0.67" in dock.tally.score.text(), 10)


def test_many_at_once_and_masks(ui, flat, tmp_path):
    dock, notes = flat
    ui.fill(dock.bulk.form.fields["score"], "0.6")
    ui.until(lambda: "33 above and 2 below" in dock.bulk.preview.text(), 10)
    ui.click(dock.buttons["Draw box"])
    ui.drag_canvas((0.2, 0.2), (1.6, 7.0))
    ui.until(lambda: "20 above and 2 below" in dock.bulk.preview.text(), 10)
    ui.click(dock.buttons["Reject below"])
    ui.click(dock.buttons["Accept above"])
    assert notes.counts() == {"accepted": 20, "proposed": 13, "rejected": 2}
    ui.click(dock.buttons["Mark reviewed"])
    assert not reviewed(notes)
    ui.fill(dock.bulk.form.fields["frames"], "0, 4")
    ui.click(dock.buttons["Mark reviewed"])
    assert reviewed(notes)[0].high == pytest.approx((1.6, 7.0), abs=0.03)

    ui.key("b")
    ui.click_canvas(3.0, 3.0)
    ui.click(dock.buttons["Accept and follow"])
    assert notes.counts() == {"accepted": 40, "rejected": 2}

    ui.click(dock.buttons["Seed mask"])
    mask = masks(notes)["bubbles"]
    assert mask.read(0)[8, 5] and not mask.read(0)[28, 20:30].any()
    ui.drag_canvas((2.8, 3.0), (2.8, 4.5))
    ui.key("e")
    ui.click_canvas(*at(FOUND))
    assert not mask.read(0)[8, 5] and mask.read(0)[28, 20:30].all()
    ui.key(".")
    np.testing.assert_array_equal(dock.painting.layer.data, mask.read(1))
    ui.key("z", CONTROL)
    assert dock.session.frame == 0
    assert mask.read(0)[8, 5] and dock.painting.layer.data[8, 5]

    vessels = Map(np.eye(80, dtype="f4"), ulm.Grid((80, 80), 0.05))
    show_item(ui.viewer, vessels, "vessels")
    ui.settle()
    ui.fill(dock.painting.source.combo, "vessels")
    ui.click(dock.buttons["Seed mask"])
    ui.click_canvas(0.5, 3.0)
    assert masks(notes)["vessels"].read()[[10, 40], [60, 40]].all()


def test_a_volume_in_projection_in_3d_and_with_rolled_axes(ui):
    far, near = line((8, 4, 8), (0, 0, 1), range(8)), line((20, 19, 20), (0, 0, 1), range(8), 1)
    dock, notes = start(ui, blob_recording(far, near, shape=(8, 30, 24, 40)), far[:1])
    ui.click_canvas(*at(near)[[0, 2]] + 0.1)
    np.testing.assert_allclose(positions(notes.table())[-1], at(near), atol=0.02)
    ui.until(lambda: dock.review.strip.crops, 10)
    assert len(dock.review.strip.crops[0].planes) == 3

    ui.key(".")
    ui.viewer.dims.order = (0, 1, 2, 3)
    ui.viewer.fit_to_view()
    ui.click_canvas(*at(near, 1)[1:])
    np.testing.assert_allclose(positions(notes.table())[-1], at(near, 1), atol=0.02)
    ui.key(".")
    ui.viewer.dims.ndisplay = 3
    ui.viewer.scene.camera.center = at(near, 2)
    ui.click_canvas(*at(near, 2)[1:])
    np.testing.assert_allclose(positions(notes.table())[-1], at(near, 2), atol=0.02)
    ui.viewer.dims.ndisplay = 2
    ui.viewer.dims.order = (1, 2, 0, 3)
    QTest.mouseClick(ui.canvas, Qt.MouseButton.LeftButton)
    assert "roll the axes back" in dock.message.text()
    assert len(notes.table()) == 4


def test_careless_use_loses_nothing(ui, flat):
    dock, notes = flat
    path, rec, viewer = notes.path, dock.session.rec, ui.viewer
    dock.marks.layer.name = "mine"
    ui.click_canvas(*at(MISSED))
    with Annotations(path, rec) as second_window:
        second_window.add(0, (3.7, 1.0))
    ui.until(lambda: len(dock.marks.labels) == 5, 10)

    show_item(viewer, noise_recording(), "another")
    ui.settle()
    ui.select("mine")
    ui.click_canvas(0.2, 4.0)
    assert "another recording" in dock.message.text()
    ui.click(dock.buttons["Open labels"])
    assert dock.session.notes.table().empty
    ui.click_canvas(0.2, 4.0)
    assert len(dock.session.notes.table()) == 1

    viewer.layers.remove(dock.marks.layer)
    assert "safe" in dock.message.text()
    ui.select("scan")
    ui.click(dock.buttons["Open labels"])
    assert len(dock.marks.labels) == 5
    viewer.layers.remove("scan")
    ui.click_canvas(*at(FOUND))
    ui.key("a")
    ui.key("q")
    viewer.window.remove_dock_widget(dock)
    QTest.qWait(50)
    assert "labels" not in viewer.layers
    assert (read_labels(path)["state"] == "accepted").sum() == 3


def test_compare_scores_two_label_files(ui, tmp_path):
    rec = noise_recording()
    for name, track in (("Result", FOUND[:15]), ("Reference", FOUND)):
        with Annotations(tmp_path / f"{name}.sqlite", rec) as notes:
            notes.create(track)
    dock = ui.dock("Compare")
    ui.click(dock.sections["Two label files"].header)
    for name in ("Result", "Reference"):
        ui.click_and_choose(dock.buttons[f"{name} file…"], tmp_path / f"{name}.sqlite")
    ui.click(dock.buttons["Score files"])
    assert (dock.counts.tp, dock.counts.fp, dock.counts.fn) == (15, 0, 5)


def test_fine_tuning_shows_progress_leaves_the_keys_alive_and_seeds_again(ui):
    raw = blob_recording(FOUND, BROKEN)
    output = ulm.enhance_bubbles(ulm.highpass_filter(raw, window=7))
    show_item(ui.viewer, raw, "scan")
    show_item(ui.viewer, output, "enhanced")
    dock = ui.dock("Annotate")
    ui.click(dock.buttons["Seed"])
    notes = dock.session.notes
    assert set(notes.table()["origin"]) == {"default"}
    assert not dock.buttons["Fine-tune"].isEnabled()
    for key in "dd":
        ui.key(key)
    ui.fill(dock.tuning.form.fields["steps"], 100_000)
    ui.click(dock.buttons["Fine-tune"], wait=False)
    ui.until(lambda: dock.runner.job.fraction > 0)
    ui.click_canvas(3.7, 1.0, CONTROL)
    assert dock.progress.isVisible() and "labels" in ui.viewer.layers
    assert notes.history.peek(-1).title == "Add"
    ui.click(dock.cancel_button)
    ui.fill(dock.tuning.form.fields["steps"], 2)
    ui.click(dock.buttons["Fine-tune"])
    assert "Held out, after: F1" in dock.tuning.result.text()
    ui.click(dock.buttons["Seed with new model"])
    assert all("model.safetensors" in name for name in notes.table(0, 5)["origin"])
    assert len(notes.table(0, 5))
