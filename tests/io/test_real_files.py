import numpy as np
import pandas as pd
import pytest
import scipy.io

from napari_ulm import UlmError, open_recording, read_points
from napari_ulm.io.kinds import contents
from napari_ulm.io.mat.settings import open_mat


def test_rat_brain(real_data):
    path = real_data / "rat_brain/mb_ulm_4con.csv"
    with pytest.raises(UlmError, match="give columns"):
        read_points(path, 0.0986)
    points, raw = read_points(path, 0.0986, {"z": "X", "x": "Z"}), pd.read_csv(path)
    np.testing.assert_allclose(points[["z", "x"]], raw[["X", "Z"]] * 0.0986)
    assert (len(points), points["frame"].min(), points["frame"].max()) == (65_796, 0, 799)
    tracks = read_points(path.with_name("tracks_original.csv"), 0.0986, {"z": "x", "x": "y"})
    assert tracks["track"].nunique() == 1507
    assert len(tracks.merge(points, on=["frame", "z", "x"])) == len(tracks)


def test_mouse_tracks(real_data):
    path = real_data / "mouse_brain_tracks/LongEnsemble_1.mat"
    tracks, raw = read_points(path, 0.035), np.concatenate(scipy.io.loadmat(path)["tracks"][:, 0])
    assert (list(tracks), tracks["track"].nunique()) == (["frame", "z", "x", "track", "score"], 411)
    np.testing.assert_allclose(tracks[["x", "z"]], raw[:, [0, 2]] * 0.035)


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("rat_kidney/normal_rat_kidney_frame50.mat", "normal_rat_kidney"),
        ("rotating_disk/bmode_PWI_disk.mat", "I"),
        ("rotating_disk/PWI_disk.mat", "RF"),
    ],
)
def test_matlab_clips(real_data, name, variable):
    expected = scipy.io.loadmat(real_data / name, mat_dtype=True)[variable].transpose(2, 0, 1)
    rec = open_recording(real_data / name, 0.1, 100, "zxt")
    np.testing.assert_array_equal(rec.source[:], expected, strict=True)


def test_files_that_matlab_wrote_as_v73(real_data):
    data = open_mat(real_data / "matlab/testfile1.mat").load("data")
    np.testing.assert_array_equal(data["arr_two_three"], [[1, 2], [3, 4], [5, 6]])
    assert (data["complex_"].item(), data["arr_char"]) == (2 + 3j, "test")
    rec = open_recording(real_data / "matlab/testfile14.mat", 0.1, 100, "zxt")
    np.testing.assert_array_equal(rec.read(), np.arange(1, 25).reshape(2, 4, 3).swapaxes(1, 2))
    among_empties = contents(real_data / "matlab/testfile15.mat")
    assert [entry.variable for entry in among_empties] == ["x_10_10"]


def test_a_probes_settings_are_no_recording(real_data):
    with pytest.raises(UlmError, match=r"Trans\.mat holds no recording"):
        open_recording(real_data / "matlab/Trans.mat", 0.1, 100, "zxt")


def test_video_inside_a_figure(real_data):
    path = real_data / "video/MB_video_contrast1.avi"
    whole, cropped = (open_recording(path, 0.1, 10, crop=c) for c in (None, (35, 370, 80, 510)))
    assert (whole.shape, cropped.shape) == ((16, 422, 570), (16, 335, 430))
    assert whole.read()[:, 0].min() > 230 > np.median(cropped.read()[:, 0])
