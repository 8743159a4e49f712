import os
import shutil
import sqlite3
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import napari_ulm as ulm
from napari_ulm.annotation import Annotations, read_labels
from napari_ulm.annotation.masks import masks
from napari_ulm.annotation.places import label_path, remember_path
from napari_ulm.annotation.regions import mark_reviewed, region, reviewed
from napari_ulm.data.frames import Frames
from tests.annotation.kills import kill_writers
from tests.annotation.scenes import noise_recording


def test_the_public_interface(tmp_path, rec):
    with ulm.Annotations(tmp_path / "é b?#.sqlite", rec) as notes:
        id = notes.add(frame=3, position=(1.23, 4.56))
        assert notes.table()[["frame", "z", "x"]].values.tolist() == [[3, 1.23, 4.56]]
        notes.delete(id)
        assert notes.table().empty
        assert notes.undo().frame == 3
        assert notes.table()["state"].tolist() == ["accepted"]
        notes.redo()
        assert notes.table().empty
        assert notes.redo() is None


def test_a_deleted_label_does_not_return_after_reopening(notes, rec):
    kept, gone = notes.add(0, (1, 1)), notes.add(0, (2, 2))
    notes.delete(gone)
    notes.close()
    with Annotations(notes.path, rec) as again:
        assert again.table()["id"].tolist() == [kept]
        again.undo()
        assert again.table()["id"].tolist() == [kept, gone]


def test_opening_files_in_another_order_erases_nothing():
    recordings = [noise_recording(seed) for seed in range(3)]
    for order in ([0, 1, 2], [2, 0, 1], [1]):
        for which in order:
            with Annotations(label_path(recordings[which]), recordings[which]) as notes:
                notes.add(which, (1, 1))
    found = [read_labels(label_path(rec))["frame"].tolist() for rec in recordings]
    assert found == [[0, 0], [1, 1, 1], [2, 2]]


def test_refuses_another_recording_of_the_same_shape(notes):
    notes.add(0, (1, 1))
    before = notes.path.read_bytes()
    with pytest.raises(ulm.UlmError, match="another recording"):
        Annotations(notes.path, noise_recording(seed=1))
    assert notes.path.read_bytes() == before


def test_knows_its_recording_as_a_moved_file_an_array_or_a_filtered_view(tmp_path, rec):
    old, new = tmp_path / "old", tmp_path / "new"
    old.mkdir()
    np.save(old / "scan.npy", rec.read())
    geometry = {"spacing": rec.spacing, "frame_rate": 500, "axes": "tzx"}
    view = ulm.highpass_filter(ulm.open_recording(old / "scan.npy", **geometry))
    with Annotations(old / "scan.labels.sqlite", view) as notes:
        notes.add(2, (1, 1))
    shutil.move(old, new)
    moved = ulm.open_recording(new / "scan.npy", **geometry)
    assert label_path(moved) == new / "scan.labels.sqlite"
    for same in (moved, rec, rec.replace(array=rec.read().astype(float)), ulm.highpass_filter(rec)):
        with Annotations(label_path(moved), same) as notes:
            assert len(notes.table()) == 1


def test_a_chosen_file_is_found_again(notes, rec):
    assert label_path(rec) != notes.path
    remember_path(rec, notes.path)
    assert label_path(rec) == notes.path
    notes.path.unlink()
    with pytest.raises(ulm.UlmError, match="has moved"):
        label_path(rec)


def test_a_long_recording_is_recognised_from_a_few_frames(tmp_path):
    read = []
    frames = Frames(
        lambda a, b: read.append(b - a) or np.ones((b - a, 8, 8)), (165_000, 8, 8), "f4"
    )
    Annotations(tmp_path / "a.sqlite", ulm.Recording(frames, 0.1, 100)).close()
    assert sum(read) <= 5


def test_labels_stay_on_their_voxels_when_the_spacing_is_corrected(notes, rec):
    notes.add(0, rec.grid.to_mm((10, 20)))
    mark_reviewed(notes, region(notes, 0, 1))
    corrected = rec.replace(spacing=(0.03, 0.05), origin=(5, -1))
    with Annotations(notes.path, corrected) as again:
        again.add(1, corrected.grid.to_mm((11, 21)))
        assert reviewed(again)[0].low == pytest.approx(region(again).low)
    table = read_labels(notes.path)
    np.testing.assert_allclose(corrected.grid.to_index(table[["z", "x"]]), [[10, 20], [11, 21]])


def test_two_windows_writing_at_once_lose_nothing(notes, rec):
    def label(frame):
        with Annotations(notes.path, rec) as own:
            return [own.add(frame, (1, 1)) for _ in range(15)]

    with ThreadPoolExecutor(3) as pool:
        ids = np.concatenate(list(pool.map(label, range(3))))
    assert notes.table()["id"].tolist() == ids.tolist()
    assert notes.counts() == {"accepted": 45}
    assert notes.database.value("PRAGMA integrity_check") == "ok"


def test_a_busy_file_is_reported_and_can_still_be_read(notes, rec):
    with Annotations(notes.path, rec, patience=0.05) as other, notes.edit("Long"):
        notes.add(0, (1, 1))
        assert other.table().empty
        with pytest.raises(ulm.UlmError, match="busy"):
            other.add(0, (2, 2))


@pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGKILL")
def test_no_acknowledged_edit_is_lost_to_sigkill(tmp_path):
    report = kill_writers(tmp_path, kills=5)
    assert report["acknowledged"] > 0
    assert report["lost"] == 0


def test_a_full_disk_is_reported_at_once_and_loses_nothing(notes):
    pages = notes.database.value("PRAGMA page_count")
    notes.database.run(f"PRAGMA max_page_count = {pages}")
    saved = []
    with pytest.raises(ulm.UlmError, match="disk is full"):
        for _ in range(500):
            saved.append(notes.add(0, (1, 1)))
    notes.database.run("PRAGMA max_page_count = 100000")
    saved.append(notes.add(0, (1, 1)))
    assert read_labels(notes.path)["id"].tolist() == saved


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.parametrize(("file_mode", "folder_mode"), [(0o444, 0o777), (0o666, 0o555)])
def test_a_read_only_file_or_folder_is_reported_on_opening(rec, file_mode, folder_mode):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "a.sqlite"
        with Annotations(path, rec) as notes:
            notes.add(0, (1, 1))
        path.chmod(file_mode)
        path.parent.chmod(folder_mode)
        user = os.geteuid()
        os.seteuid(user or 65534)  # Permissions do not bind root.
        try:
            with pytest.raises(ulm.UlmError, match="read-only"):
                Annotations(path, rec, author="script")
            assert len(read_labels(path)) == 1
        finally:
            os.seteuid(user)


def test_a_file_deleted_while_open_is_reported(notes):
    notes.path.unlink()
    with pytest.raises(ulm.UlmError, match="moved"):
        notes.add(0, (1, 1))


def test_other_files_are_refused_and_left_alone(tmp_path, notes, rec):
    (tmp_path / "text").write_text("frame,z,x\n" * 200)
    (tmp_path / "cut").write_bytes(notes.path.read_bytes()[:9000])
    with closing(sqlite3.connect(tmp_path / "foreign")) as foreign:
        foreign.execute("CREATE TABLE t (a)")
    notes.database.run("PRAGMA user_version = 99")
    causes = {"text": "not a label", "foreign": "not a label", "cut": "damaged"}
    for name, cause in (causes | {notes.path.name: "newer"}).items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(ulm.UlmError, match=cause):
            Annotations(tmp_path / name, rec)
        assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize(
    ("frame", "position"),
    [(20, (1, 1)), (-1, (1, 1)), (0.5, (1, 1)), (0, (1, 1, 1)), (0, (np.nan, 1)), (0, (99, 1))],
)
def test_a_label_outside_the_recording_is_refused(notes, frame, position):
    with pytest.raises(ulm.UlmError):
        notes.add(frame, position)
    assert notes.undo() is None


def test_a_failed_or_empty_gesture_keeps_the_redo(notes):
    id = notes.add(0, (1, 1))
    notes.move(id, (2, 2))
    notes.undo()
    notes.accept(id)
    with pytest.raises(ulm.UlmError), notes.edit("Two steps"):
        notes.add(1, (1, 1))
        notes.reject(12345)
    assert notes.redo().title == "Move"
    assert notes.table()["z"].tolist() == [2]


def test_reads_format_1(tmp_path):
    path = shutil.copy(Path(__file__).parents[1] / "fixtures/format-1.labels.sqlite", tmp_path)
    with Annotations(path, noise_recording()) as notes:
        expected = pd.DataFrame({"frame": [0, 1, 4], "state": ["accepted", "proposed", "accepted"]})
        pd.testing.assert_frame_equal(notes.table()[["frame", "state"]], expected)
        assert reviewed(notes)[0][:2] == (0, 1)
        assert masks(notes)["bubbles"].read(0).sum() == 2
        assert notes.redo().title == "Mark rejected"
