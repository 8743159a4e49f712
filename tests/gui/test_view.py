import npe2
import numpy as np
import pandas as pd
import pytest
from napari.components import ViewerModel

import napari_ulm as ulm
from napari_ulm.data.frames import Frames
from napari_ulm.data.table import make_points
from napari_ulm.gui.items import Table
from napari_ulm.gui.sources import recording_of, table_of
from napari_ulm.gui.stage import go_to_frame
from tests.driver import show_item


def on_screen(layer):
    return np.asarray(layer._slice.image.raw)


def test_a_complex_volume_in_db_cropped_projected_and_played(ui):
    rng = np.random.default_rng(0)
    frames = (rng.normal(size=(9, 12, 7, 16)) + 1j * rng.normal(size=(9, 12, 7, 16))).astype("c8")
    rec = ulm.Recording(frames, (0.2, 0.3, 0.4), 500, origin=(10, -1, -3))
    view = ui.dock("View")
    assert not view.buttons["Play"].isEnabled()
    layer = show_item(ui.viewer, rec, "scan")
    go_to_frame(ui.viewer, 2, 500, 3)
    ui.viewer.dims.set_point(2, -1 + 5 * 0.3)
    ui.settle()
    assert "9 complex frames at 500 Hz" in view.facts.text()
    np.testing.assert_allclose(on_screen(layer), np.abs(frames[2, :, 5]), rtol=1e-6)

    ui.fill(view.volume.fields["show"], "maximum projection")
    ui.fill(view.look.fields["scale"], "dB")
    ui.fill(view.look.fields["depth"], "10,4; 11")
    level = 20 * np.log10(np.abs(frames[2, 2:6]).max(axis=1))
    assert np.ptp(on_screen(layer) - level) < 1e-3
    assert layer.data_to_world((0, 0, 0, 0)) == pytest.approx((0, 10.4, -1, -3))
    assert recording_of(layer) is rec

    ui.fill(view.volume.fields["plane"], "y-x")
    assert on_screen(layer).shape == (7, 16)
    ui.fill(view.look.fields["depth"], "50, 60")
    assert "outside the recording" in view.message.text()

    ui.click(view.buttons["Play"])
    ui.until(lambda: ui.viewer.dims.current_step[0] != 2, seconds=20)
    ui.click(view.buttons["Play"])
    assert view.buttons["Play"].text() == "Play"


def test_2d_and_3d_share_a_window_and_keep_their_units(ui):
    flat = show_item(ui.viewer, ulm.Recording(np.ones((50, 6, 8)), 0.1, 100), "flat")
    deep = show_item(ui.viewer, ulm.Recording(np.ones((20, 6, 5, 8)), 0.3, 1000), "deep")
    dims = ui.viewer.dims
    for layer, other, steps in ((flat, deep, (1, 50, 6, 8)), (deep, flat, (20, 6, 5, 8))):
        ui.select(layer.name)
        assert layer.visible and not other.visible
        assert dims.nsteps == steps
        assert [dims.axis_labels[axis] for axis in dims.displayed] == ["z", "x"]
        assert [str(ui.viewer.layers.units[axis]) for axis in dims.displayed] == ["millimeter"] * 2
    ui.viewer.layers.remove(deep)
    assert flat.visible and dims.nsteps == (50, 6, 8)


def test_a_slow_frame_comes_late_to_the_screen_but_true_to_a_script(ui):
    import threading

    gate = threading.Event()

    def read(start, stop):
        assert start < 10 or gate.wait(60)
        return np.arange(start, stop, dtype="f4")[:, None, None] + np.zeros((4, 4), "f4")

    layer = show_item(ui.viewer, ulm.Recording(Frames(read, (15, 4, 4), "f4"), 0.1, 10), "slow")
    go_to_frame(ui.viewer, 12, 10, 2)
    go_to_frame(ui.viewer, 13, 10, 2)
    assert not on_screen(layer).any()
    gate.set()
    ui.until(lambda: (on_screen(layer) == 13).all(), seconds=20)
    assert (np.asarray(layer.data[14]) == 14).all()


def test_a_step_through_a_filtered_acquisition_reads_only_its_window():
    asked = []

    def read(start, stop):
        asked.extend(range(start, stop))
        return np.zeros((stop - start, 8, 8, 8), "c8")

    rec = ulm.Recording(Frames(read, (165_000, 8, 8, 8), "c8"), 0.3, 1000)
    viewer = ViewerModel()
    show_item(viewer, ulm.highpass_filter(rec), "filtered")
    asked.clear()
    go_to_frame(viewer, 100_000, 1000, 3)
    assert set(asked) == set(range(99_995, 100_006))


@pytest.mark.parametrize("linked", [False, True])
def test_a_long_table_shows_every_row_of_the_frame_and_keeps_the_rest(linked, tmp_path):
    n, viewer = 90_000, ViewerModel()
    columns = {"track": np.arange(n) % 30} if linked else {}
    rows = make_points(np.arange(n) // 30, np.random.default_rng(0).random((n, 2)), **columns)
    layer = show_item(viewer, Table(rows, 100), "many")
    for frame in (0, 1700, 1701, 2999, 4):
        go_to_frame(viewer, frame, 100, 2)
        data = layer.data[:, -3:]
        shown = np.array([layer.data_to_world(row) for row in data[data[:, 0] == frame]])
        wanted = rows[rows["frame"] == frame]
        np.testing.assert_allclose(np.sort(shown[:, 1]), np.sort(wanted["z"]))
        assert len(data) < n / 4
        assert viewer.dims.nsteps[0] == 3000
    assert len(table_of(layer).rows) == n
    npe2.PluginManager.instance().discover()
    for plugin in ("napari-ulm",) if linked else ("napari-ulm", "napari"):
        layer.save(str(tmp_path / f"{plugin}.csv"), plugin=plugin)
        assert len(pd.read_csv(tmp_path / f"{plugin}.csv")) == n


def test_another_plugins_layers_are_read_in_their_own_units():
    viewer, placed = ViewerModel(), {"scale": (2, 50, 100), "units": ("ms", "um", "um")}
    rec = recording_of(viewer.add_image(np.ones((5, 4, 3)), translate=(0, 1000, 0), **placed))
    assert (rec.frame_rate, *rec.spacing, *rec.origin) == pytest.approx((500, 0.05, 0.1, 1, 0))
    tracks = table_of(viewer.add_tracks([[7, 0, 2, 1], [7, 1, 4, 1]], **placed))
    np.testing.assert_allclose(tracks.rows, [[0, 0.1, 0.1, 7], [1, 0.2, 0.1, 7]])


def test_the_3d_view_and_rolled_axes_never_read_a_whole_acquisition(ui):
    asked = set()

    def read(start, stop):
        asked.update(range(start, stop))
        return np.ones((stop - start, 64, 64), "f4")

    layer = show_item(ui.viewer, ulm.Recording(Frames(read, (10**4, 64, 64), "f4"), 0.1, 10), "a")
    for turn in (lambda: setattr(ui.viewer.dims, "ndisplay", 3), ui.viewer.dims.roll):
        turn()
        ui.settle()
        assert ui.viewer.dims.displayed == (1, 2)
        assert on_screen(layer).shape == (64, 64)
    assert len(asked) < 20
    assert layer.data[:, 3, 3].shape == (10**4,)
