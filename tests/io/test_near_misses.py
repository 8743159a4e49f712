"""Files that could be read wrongly without anyone noticing, and files that could be lost."""

import h5py
import numpy as np
import pytest
from scipy.io import loadmat, savemat

import napari_ulm as ulm
from napari_ulm.cli.main import main


def table(tmp_path, text, **options):
    (tmp_path / "t.csv").write_text(text)
    return ulm.read_points(tmp_path / "t.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        'frame,z_um,x_um\n999,"1,500",250\n"1,000","1,625",251\n',
        "frame;z_um;x_um\n0;1.500;250\n1;980;2.251\n",
        "frame;z;x\n" + "0;1;2\n" * 70 + "1;1.125;2.250\n",
    ],
)
def test_a_mark_that_may_group_digits_is_not_guessed(tmp_path, text):
    with pytest.raises(ulm.UlmError, match="decimal mark is unclear"):
        table(tmp_path, text)


def test_a_decimal_point_that_first_comes_late_is_read(tmp_path):
    text = "frame;z;x\n" + "0;1;2\n" * 70 + "1;1.125;2.25\n"
    assert table(tmp_path, text).iloc[-1].tolist() == [1, 1.125, 2.25]


def test_a_3d_table_in_one_plane_stays_3d(tmp_path):
    assert table(tmp_path, "frame,z,y,x\n0,1,2,3\n1,1.1,2,3\n")["y"].tolist() == [2, 2]
    flat = table(tmp_path, "x,y,z,frame\n3,0,1,0\n3,0,2,1\n", spacing=(0.1, 0.2, 0.5))
    assert flat.iloc[0].to_dict() == {"frame": 0, "z": 0.1, "x": 1.5}


def test_velocities_follow_their_positions(tmp_path):
    text = "frame,z_mm,x_mm,vz_mm_s,vx_mm_s\n0,1,2,10,20\n"
    swapped = table(tmp_path, text, columns={"z": "x", "x": "z"})
    assert swapped[["z", "x", "vz", "vx"]].iloc[0].tolist() == [2, 1, 20, 10]


def test_falling_coordinates_keep_each_pixel_at_its_place(tmp_path):
    x = 3 - 0.2 * np.arange(8)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["acquisitions/0/meta/compound_image"] = np.broadcast_to(x, (4, 5, 8)).astype("c8")
        file["acquisitions/0/x"], file["acquisitions/0/z"] = x, 0.1 * np.arange(5)
    rec = ulm.open_recording(tmp_path / "a.h5", frame_rate=100)
    places = rec.origin[1] + rec.spacing[1] * np.arange(8)
    np.testing.assert_allclose(rec.read(1, 2)[0, 2].real, places, rtol=1e-6)


def test_two_animals_in_a_folder_are_not_joined(tmp_path):
    for name in ("rat1_b1", "rat1_b2", "rat2_b1", "rat2_b2"):
        np.save(tmp_path / name, np.full((3, 4, 5), int(name[3])))
    options = {"spacing": 0.1, "frame_rate": 100, "axes": "tzx"}
    with pytest.raises(ulm.UlmError, match="rat1_b#"):
        ulm.open_recording(tmp_path, **options)
    second = ulm.open_recording(tmp_path, variable="rat2_b#.npy", **options)
    np.testing.assert_array_equal(second.read(), np.full((6, 4, 5), 2))


def test_points_are_not_written_over_a_labs_mat_file(tmp_path):
    savemat(path := tmp_path / "lab.mat", {"IQ": np.ones((3, 3, 3))})
    with pytest.raises(ulm.UlmError, match="would be lost"):
        ulm.write_points(table(tmp_path, "frame,z,x\n0,1,2\n"), path)
    assert "IQ" in loadmat(path)


@pytest.mark.parametrize(
    ("command", "existing"),
    [
        ("simulate tree a", "a_tracks.csv"),
        ("simulate recording a", "a.zarr"),
        ("reconstruct tracks.csv raw.tif", "raw.tif"),
        ("enhance scan.zarr out.zarr --points mine.csv", "mine.csv"),
    ],
)
def test_no_command_replaces_a_file_unasked(tmp_path, monkeypatch, capsys, command, existing):
    monkeypatch.chdir(tmp_path)
    ulm.write_recording(ulm.Recording(np.ones((30, 8, 8)), 0.1, 100), "scan.zarr")
    (tmp_path / existing).write_text("mine")
    assert main(command.split()) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / existing).read_text() == "mine"
