import errno
import subprocess
import sys
import threading

import numpy as np
import pytest
from qtpy.QtCore import Qt

import napari_ulm as ulm
from napari_ulm.data.table import positions
from napari_ulm.gui.forms import Fold, Form
from napari_ulm.gui.launch import DOCKS
from napari_ulm.gui.sources import recording_of, table_of
from napari_ulm.io.store import ResultStore
from napari_ulm.pipeline.presets import PRESETS
from napari_ulm.pipeline.settings_file import read_settings
from tests.driver import show_item


@pytest.fixture(scope="module")
def simulated():
    return ulm.simulate_recording(seed=3, probe="linear", size=48, frames=40, bubbles=5, mixing=10)


def names(ui):
    return [layer.name for layer in ui.viewer.layers]


def test_each_stage_gives_what_the_api_gives_and_updates_its_layer(ui, simulated, tmp_path):
    rec, dock = simulated.recording, ui.dock("Process")
    assert "Select a recording" in dock.buttons["Filter"].toolTip()
    show_item(ui.viewer, rec, "scan")
    ui.settle()
    assert "points" in dock.buttons["Link"].toolTip()
    ui.click(dock.buttons["Filter"])
    ui.click_plot(dock.plots["spectrum"], 6.4)
    ui.click(dock.buttons["Filter"])
    filtered = ulm.svd_filter(rec, remove=6)
    np.testing.assert_array_equal(recording_of(dock.layer).read(), filtered.read())
    ui.click(dock.buttons["Localise"])
    dock.layer.name = "kept"
    ui.click(dock.buttons["Link"])
    ui.fill(dock.forms["localize"].fields["max_bubbles"], 2)
    ui.click(dock.buttons["Localise"])
    points = ulm.localize(filtered, max_bubbles=2)
    np.testing.assert_array_equal(positions(table_of(dock.layer).rows), positions(points))
    assert names(ui) == ["scan", "scan filtered", "kept", "scan tracks", "scan bubbles"]
    assert len(table_of(ui.viewer.layers["kept"]).rows) > len(points)

    # Linking again from the tracks sees points that were deleted since, and keeps their scores.
    edited = dock.layer
    ui.click(dock.buttons["Link"])
    edited.remove(list(range(40)))
    ui.click(dock.buttons["Link"])
    tracks = table_of(dock.layer).rows
    assert tracks["frame"].min() == points["frame"].iloc[40]
    assert set(tracks["score"]) <= set(points["score"])

    ui.select("scan tracks")
    ui.click(dock.buttons["Draw maps"])
    assert ui.viewer.layers["scan speed (mm per s)"].colorbar.visible
    assert dock.plots["saturation"].curves["Covered"][1].iloc[-1] == 1
    axis = dock.plots["saturation"].canvas.getAxis("bottom")
    assert axis.range[1] * axis.autoSIPrefixScale < 0.05
    ui.click(dock.buttons["Run all"])
    assert "scan power Doppler (dB)" in names(ui)
    assert len(names(ui)) == 10

    ui.fill(dock.presets, "pala-rat-brain")
    ui.click_and_choose(dock.buttons["Save…"], tmp_path / "brain.toml")
    assert read_settings(tmp_path / "brain.toml") == PRESETS["pala-rat-brain"]


def test_the_preview_follows_the_slider_and_the_settings(ui, simulated):
    rec, dock = simulated.recording, ui.dock("Process")
    show_item(ui.viewer, rec, "scan")
    ui.fill(dock.stages.clutter, "high-pass")
    ui.click(dock.live)
    ui.key(Qt.Key.Key_Right)
    ui.fill(dock.forms["localize"].fields["max_bubbles"], 2)
    ui.settle()
    frame = ui.viewer.dims.current_step[0]
    whole = ulm.localize(ulm.highpass_filter(rec), max_bubbles=2).query(f"frame == {frame}")
    shown = table_of(ui.viewer.layers["preview bubbles"]).rows.query(f"frame == {frame}")
    assert len(shown) == 2
    np.testing.assert_array_equal(positions(shown), positions(whole))
    ui.select("preview bubbles")
    assert not dock.buttons["Link"].isEnabled()
    ui.click(dock.live)
    assert names(ui) == ["scan"]


def test_run_all_works_on_the_simulators_defaults_and_a_new_seed_keeps_its_results(ui):
    simulate = ui.dock("Simulate")
    ui.fill(simulate.recording.fields["frames"], 24)
    ui.click(simulate.buttons["Generate recording"])
    first, process = recording_of(simulate.layer), ui.dock("Process")
    ui.click(process.buttons["Run all"])
    assert table_of(ui.viewer.layers["Recording tracks"]).rows["track"].value_counts().max() > 8
    ui.fill(ui.dock("Simulate").recording.fields["frames"], 12)
    ui.click(simulate.buttons["Generate recording"])
    assert recording_of(ui.viewer.layers["Recording"]) is first
    assert [x.name for x in ui.viewer.layers if x.visible] == ["Recording [1]", "True bubbles [1]"]


def test_bubbles_are_compared_with_their_truth_at_a_live_threshold(ui):
    ui.viewer.open_sample("napari-ulm", "recording-2d")
    ui.settle()
    process = ui.dock("Process")
    ui.fill(process.stages.clutter, "high-pass")
    ui.click(process.buttons["Enhance"])
    assert "clutter filter ran first" in process.message.text()
    compare = ui.dock("Compare")
    ui.click(compare.buttons["Compare"])
    truth = table_of(ui.viewer.layers["True bubbles"]).rows
    counts = compare.counts
    assert counts.tp + counts.fn == len(truth)
    assert counts.precision > 0.8
    assert len(ui.viewer.layers["TP FP FN"].data) == counts.tp + counts.fp + counts.fn
    ui.press(compare.slider, Qt.Key.Key_End)
    assert compare.counts.tp < counts.tp
    assert compare.names.text() == "Recording enhanced against True bubbles"
    ui.viewer.layers.clear()
    ui.settle()
    assert not compare.scores.text()


def test_bad_input_gets_one_sentence(ui, simulated, tmp_path, monkeypatch):
    dock, rec = ui.dock("Process"), simulated.recording

    def message_for(array, button):
        show_item(ui.viewer, ulm.Recording(array, 0.1, 1000), "bad")
        ui.settle()
        ui.click(dock.buttons[button])
        assert names(ui) == ["bad"]
        return dock.message.text()

    ui.fill(dock.stages.clutter, "high-pass")
    assert "too few" in message_for(rec.read(0, 4), "Filter")
    holed = rec.read().copy()
    holed[30, 5, 5] = np.nan
    assert "Frame 30 holds NaN" in message_for(holed, "Localise")
    ui.fill(dock.forms["highpass"].fields["window"], "eleven")
    assert "window cannot be 'eleven'" in message_for(rec.read(), "Filter")
    ui.fill(dock.forms["highpass"].fields["window"], 11)

    def full_disk(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("zarr.storage.LocalStore.set", full_disk)
    assert "No space left" in message_for(rec.read(), "Enhance")

    ui.viewer.layers.clear()
    for layer, words in (
        (ui.viewer.add_points(ndim=3), "is empty"),
        (ui.viewer.add_shapes(), "is not a grey image"),
        (ui.viewer.add_image(np.abs(rec.read()), name="foreign"), "is in pixels"),
    ):
        ui.select(layer.name)
        assert not dock.buttons["Filter"].isEnabled()
        assert words in dock.buttons["Filter"].toolTip()
    ui.fill(dock.calibration.form.fields["spacing"], "0,1 0,2")
    ui.fill(dock.calibration.form.fields["frame_rate"], 250)
    ui.click(dock.buttons["Set units"])
    ui.click(dock.buttons["Filter"])
    assert dock.layer.scale.tolist() == [1 / 250, 0.1, 0.2]

    view = ui.dock("View")
    np.save(tmp_path / "cut.npy", rec.read())
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:9000])
    ui.click_and_choose(view.buttons["Open file…"], tmp_path / "cut.npy")
    assert "cut.npy" in view.message.text()


@pytest.fixture
def held(monkeypatch):
    """Make Enhance wait, answering Cancel, until the event is set."""
    go, fill = threading.Event(), ResultStore.fill

    def fill_later(self, first_frame, progress):
        while not go.wait(0.01):
            progress(0.0)
        fill(self, first_frame, progress)

    monkeypatch.setattr(ResultStore, "fill", fill_later)
    yield go
    go.set()


def test_careless_use_during_a_run(ui, simulated, held):
    dock, rec = ui.dock("Process"), ulm.highpass_filter(simulated.recording)
    show_item(ui.viewer, rec, "scan")

    def start():
        ui.until(dock.buttons["Enhance"].isEnabled)
        ui.click(dock.buttons["Enhance"], wait=False)
        ui.until(lambda: dock.layer is not None and dock.layer.name.endswith("enhanced"))
        return dock.runner.job.thread

    start()
    assert "cancel it" in dock.buttons["Enhance"].toolTip()
    ui.click(dock.cancel_button)
    assert dock.message.text() == "Cancelled."
    # The frames that the cancelled run left blank must not pass for frames without bubbles.
    ui.click(dock.buttons["Localise"])
    assert len(table_of(dock.layer).rows) == len(ulm.localize(ulm.enhance_bubbles(rec))) > 0

    start()
    ui.viewer.layers["scan"].name = "renamed"
    ui.viewer.layers.clear()
    held.set()
    ui.settle()
    assert np.asarray(dock.layer.data).max() > 0.5

    held.clear()
    show_item(ui.viewer, ulm.highpass_filter(simulated.recording, 7), "other")
    thread = start()
    ui.viewer.window.remove_dock_widget(dock)
    ui.until(lambda: not thread.is_alive(), seconds=20)

    dock = ui.dock("Process")
    ui.select("other")
    thread = start()
    ui.viewer.close()
    ui.until(lambda: not thread.is_alive(), seconds=20)


def test_every_dock_fits_a_small_screen_and_explains_its_fields(ui):
    ui.viewer.theme = "light"
    for name in DOCKS:
        dock = ui.dock(name)
        for _ in range(2):
            for fold in dock.findChildren(Fold):
                fold.header.setChecked(True)
        ui.settle()
        assert dock.width() <= 380, name
        assert not dock.scroll_area.horizontalScrollBar().isVisible(), name
        fields = [field for form in dock.findChildren(Form) for field in form.fields.values()]
        assert all(widget.toolTip() for widget in [*fields, *dock.buttons.values()]), name
    assert ui.window.height() <= 768


def test_a_number_that_could_be_thousands_is_not_guessed(qtbot):
    form = Form(ulm.link)
    form.set(frame_rate=100)
    field = form.fields["max_speed"]
    field.setText("12,5")
    assert form.values()["max_speed"] == 12.5
    field.setText("1,250")
    with pytest.raises(ulm.UlmError, match="max_speed cannot be '1,250'"):
        form.values()


def test_opening_the_docks_imports_no_torch():
    script = (
        "import sys, napari; from napari_ulm.gui.launch import open_docks; "
        "viewer = napari.Viewer(); open_docks(viewer, 'View').refresh(); "
        "assert list(viewer.window.dock_widgets)[2] == 'Process (ULM)'; "
        "assert 'torch' not in sys.modules; "
        "viewer.close()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
