import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import QPointF, Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from napari_ulm import Grid, open_recording, read_map, read_points, write_map
from napari_ulm.gui.opening import reader
from napari_ulm.gui.opening.dialog import OpenDialog
from napari_ulm.gui.opening.question import Opened, begin
from napari_ulm.gui.sources import item_of
from napari_ulm.io.home import home_folder
from tests.io.matfiles import pala_settings, save, speckle

LEFT = Qt.MouseButton.LeftButton
IQ = speckle((20, 30, 6))


def drag_corner(ui, dialog, z, x):
    """Drag the crop's top left corner to a place in the preview's units."""
    preview = dialog.preview
    start = preview.mapFromScene(preview.box.getHandles()[0].scenePos())
    end = preview.mapFromScene(preview.getViewBox().mapViewToScene(QPointF(x, z)))
    QTest.mouseMove(preview.viewport(), start)
    QTest.qWait(30)
    QTest.mousePress(preview.viewport(), LEFT, pos=start)
    for place in ((start + end) / 2, end):
        QTest.qWait(30)
        QTest.mouseMove(preview.viewport(), place)
    QTest.mouseRelease(preview.viewport(), LEFT, pos=end)
    ui.settle()


def test_asks_remembers_and_lets_the_answer_change(ui, tmp_path):
    path = save(tmp_path / "data/scan.mat", {"bmode": abs(IQ), "iq": IQ})
    dock = ui.dock("View")
    ui.click_and_choose(dock.buttons["Open file…"], path)
    dialog = QApplication.activeModalWidget()
    ui.fill(dialog.fields["variable"], "iq")
    assert "spacing" in dialog.message.text()
    assert not dialog.open_button.isEnabled()
    ui.fill(dialog.fields["axes"], "xzt")
    ui.settle()
    assert dialog.preview.picture.values.shape == (30, 20)
    ui.fill(dialog.fields["axes"], "zxt")
    ui.fill(dialog.fields["spacing"], "0.1, 0.2")
    ui.fill(dialog.fields["frame_rate"], "500")
    ui.settle()
    drag_corner(ui, dialog, z=0.45, x=1.5)
    ui.click(dialog.open_button)
    rec = item_of(ui.viewer.layers["scan"])
    np.testing.assert_array_equal(rec.read(), IQ[5:, 8:].transpose(2, 0, 1))
    assert tuple(ui.viewer.layers["scan"].scale) == (0.002, 0.1, 0.2)
    assert list(path.parent.iterdir()) == [path]

    ui.viewer.layers.clear()
    ui.click_and_choose(dock.buttons["Open file…"], path)
    assert item_of(ui.viewer.layers["scan"]).shape == (6, 15, 22)
    ui.click(dock.buttons["Open again…"])
    dialog = QApplication.activeModalWidget()
    ui.fill(dialog.fields["frame_rate"], "250")
    ui.click(dialog.open_button)
    assert [(x.name, x.scale[0]) for x in ui.viewer.layers] == [("scan", 0.004)]

    # Another file of the same layout is offered the answers, and is never given them unasked.
    question = begin(save(tmp_path / "data/next.mat", {"bmode": abs(IQ), "iq": IQ}))
    assert (question.answers["frame_rate"], question.answers["variable"]) == (250, "iq")


def test_napari_opens_and_saves_through_the_plugin(ui, tmp_path, monkeypatch):
    def open_(name):
        return ui.viewer.open(tmp_path / name, plugin="napari-ulm")

    def save_(layer, name):
        ui.select(layer.name)
        assert ui.viewer.layers.save(str(tmp_path / name), selected=True, plugin="napari-ulm")
        return tmp_path / name

    def answer():
        if isinstance(dialog := QApplication.activeModalWidget(), OpenDialog):
            timer.stop()
            seen.append(dialog.message.text())
            for name, text in {"z": "X", "spacing": "0,5", "frame_rate": "100"}.items():
                ui.fill(dialog.fields[name], text)
            QTest.keyClick(dialog.fields["frame_rate"], Qt.Key.Key_Return)

    (tmp_path / "a.csv").write_text("Intensity;X;Z;ImageIndex\n5;2;10;1\n6;4;30;2\n")
    seen, timer = [], QTimer(interval=20)
    timer.timeout.connect(answer)
    timer.start()
    (points,) = open_("a.csv")
    assert seen == ["Say which column is depth."]
    back = read_points(save_(points, "b.mat"))
    expected = pd.DataFrame({"frame": [0, 1], "z": [1.0, 2], "x": [5.0, 15], "score": [5.0, 6]})
    pd.testing.assert_frame_equal(back, expected)
    assert item_of(open_("b.mat")[0]).frame_rate == 100

    for n in (1, 2):
        save(tmp_path / f"blocks/rat_{n}.mat", {"IQ": IQ, **pala_settings(20, 30)})
    (image,) = open_("blocks")
    saved = open_recording(save_(image, "c.zarr"))
    np.testing.assert_array_equal(saved.read(6), IQ.transpose(2, 0, 1))
    assert (saved.breaks, saved.frame_rate) == ((6,), 1000)

    write_map(np.eye(4, dtype=bool), Grid((4, 4), (0.1, 0.2), 1), tmp_path / "mask.tif")
    (mask,) = open_("mask.tif")
    assert read_map(save_(mask, "mask.zarr")).grid == Grid((4, 4), (0.1, 0.2), 1)

    monkeypatch.setattr(reader, "show_error", seen.append)
    (tmp_path / "cut.mat").write_bytes((tmp_path / "blocks/rat_1.mat").read_bytes()[:900])
    assert open_("cut.mat") == []
    assert seen[1].startswith("cut.mat is truncated")


@pytest.mark.parametrize("readable", [True, False])
def test_answers_of_version_1(tmp_path, readable):
    np.save(path := tmp_path / "scan.npy", IQ)
    saved = json.loads((Path(__file__).parents[1] / "fixtures/files/answers.json").read_text())
    saved["files"][0]["file"] = [str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns]
    home_folder().mkdir()
    (home_folder() / "answers.json").write_text(json.dumps(saved)[: None if readable else 40])
    assert isinstance(begin(path), Opened) == readable
    np.save(path, IQ[..., :4])  # The same name, but no longer the file that was asked about
    assert not isinstance(begin(path), Opened)
