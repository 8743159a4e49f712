import numpy as np
import pytest

from napari_ulm import read_points
from napari_ulm.io.failures import Unanswered
from napari_ulm.io.kinds import contents
from tests.io.matfiles import VERSIONS, pala_settings, save, speckle

pytestmark = pytest.mark.parametrize("version", VERSIONS)
PALA = pala_settings(5, 7)


def columns(table, *names):
    return table[list(names)].to_numpy().round(9).tolist()


def test_localisations_land_on_their_pixels(tmp_path, version):
    rows = np.array([[9.0, 1, 1, 1], [8, 3, 4.5, 2]])
    table = read_points(save(tmp_path / "a.mat", {"MatTracking": rows, **PALA}, version))
    assert columns(table, "frame", "z", "x", "score") == [[0, 1.6, -0.3, 9], [1, 1.7, 0.05, 8]]
    assert table.attrs["frame_rate"] == 1000


def test_raw_tracks_by_algorithm(tmp_path, version):
    track = np.array([[10.0, 20, 1], [11, 21, 2]])
    cells = [[track], [track + 1, np.zeros((1, 4)), np.zeros((0, 0)), track + 2]]
    path = save(tmp_path / "a.mat", {"Track_raw": cells, **PALA}, version)
    with pytest.raises(Unanswered, match=r"Track_raw\{1\}, Track_raw\{2\}"):
        read_points(path)
    table = read_points(path, variable="Track_raw{2}")
    assert columns(table, "track", "frame", "z", "x")[1:3] == [[0, 2, 1.2, 2.2], [1, 2, 1.2, 2.2]]


def test_interpolated_tracks_give_one_row_a_frame(tmp_path, version):
    seconds, ones = np.arange(21) / 10_000, np.ones(21)
    track = np.column_stack([10 + 500 * seconds, 20 * ones, 500 * ones, 0 * ones, seconds])
    path = save(tmp_path / "a.mat", {f"Track_tot_{n}": [track] for n in (1, 2, 3)}, version)
    with pytest.raises(Unanswered) as asked:
        read_points(path)
    assert list(asked.value.missing) == ["spacing", "frame_rate"]
    table = read_points(path, 0.1, frame_rate=1000)
    expected = [[0, 1.0], [1, 1.05], [2, 1.1]]
    assert columns(table, "frame", "z") == expected * 3
    assert (table["track"].nunique(), set(table["vz"])) == (3, {50})
    path = save(tmp_path / "b.mat", {"Track_interp": [[track[:, :3]]], **PALA}, version)
    assert columns(read_points(path), "frame", "z") == expected


def test_simulated_truth_beside_its_recording(tmp_path, version):
    truth = np.full((2, 4, 3), np.nan)
    truth[0, :, 0], truth[1, :, 2] = (5, 0, 20, 1), (6, 0, 21, 2)
    variables = {"IQ": speckle((5, 7, 3)), "ListPos": truth, "gains": np.ones((4, 4)), **PALA}
    path = save(tmp_path / "a.mat", variables, version)
    table = read_points(path)
    assert columns(table, *table) == [[0, 2.0, 0.5, 1], [2, 2.1, 0.6, 2]]
    assert {e.variable: e.kind for e in contents(path)} == {"IQ": "recording", "ListPos": "table"}


def test_provost_tracks_in_3d_and_an_unknown_cell(tmp_path, version):
    track = np.array([[1.0, 2, 3, 1, 9], [4, 5, 6, 2, 9]])
    table = read_points(save(tmp_path / "a.mat", {"tracks": [track, track]}, version), 2)
    assert columns(table, "track", "frame", "z", "y", "x")[2] == [1, 0, 6, 4, 2]
    path = save(tmp_path / "b.mat", {"mine": [track, track]}, version)
    with pytest.raises(Unanswered, match="columns"):
        read_points(path, 2)
    table = read_points(path, 2, {"z": 1, "x": 2, "frame": 4})
    assert columns(table, "track", "frame", "z", "x")[2] == [1, 0, 2, 4]


def test_a_block_without_tracks_is_an_empty_table(tmp_path, version):
    path = save(tmp_path / "a.mat", {"Track_raw": [[np.zeros((1, 4))]], **PALA}, version)
    assert read_points(path).to_dict("list") == {"frame": [], "z": [], "x": [], "track": []}
