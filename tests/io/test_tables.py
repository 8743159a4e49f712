import csv

import numpy as np
import pandas as pd
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

from napari_ulm import UlmError, read_points, write_points
from napari_ulm.io.failures import Unanswered
from napari_ulm.io.points import appending_points

EXPECTED = {"frame": [0, 1200], "z": [1.25, 12.5], "x": [-0.5, 3.125]}


@pytest.fixture
def read(tmp_path):
    def call(text, *arguments, encoding="utf-8", **options):
        (tmp_path / "a.csv").write_bytes(text.encode(encoding))
        return read_points(tmp_path / "a.csv", *arguments, **options)

    return call


@pytest.mark.parametrize(
    "text",
    [
        "frame,z,x\n0,1.25,-0.5\n1200,12.5,3.125",
        ",frame,z,x\n0,0,1.25,-0.5\n1,1200,12.5,3.125\n",
        "\ufeffFrame;Z;X\r\n0;1,25;-0,5\r\n1200;12,5;3,125\r\n",
        "Rat 3, left kidney;;\n;;\nFRAME;Z [mm];X [mm]\n0;1,25;-0,5\n;;\n\n1.200;12,5;3,125\n;;\n",
        "pixel,0.1,0.1,0.1\nframe,z_mm,x_mm\n0,1.25,-0.5\n1200,12.5,3.125\n",
        'sep=,\n"frame","z","x"\n"0","1,25","-0,5"\n"1200","12,5","3,125"\n',
        'frame, z, x,\n0, 1.25, −0.5,\n"1,200", 12.5 , 3.125,\n',
        "# exported\nframe\tz\tx\n0.0\t1.25E+00\t-5e-1\n# paused\n1200.0\t12.5\t3.125\n",
        "% frame  z   x\n     0  1.25 -0.5\n  1200 12.5   3.125\n",
        "frame,z,x\r0,1.25,-0.5\r1200,12.5,3.125\r",
        "x (µm),depth (µm),Image Index\n-500,1250,1\n3125,12500,1201\n",
        "frame,z_um,x\n#,µm,µm\n0,1250,-500\n1200,12500,3125\n",
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(read, text):
    assert read(text).to_dict("list") == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_excels_encodings(read, encoding):
    text = "Données\nframe\tz [µm]\tx [µm]\tnote\n0\t1250\t-500\tcafé\n1200\t12500\t3125\tok\n"
    assert read(text, encoding=encoding).to_dict("list") == {**EXPECTED, "note": ["café", "ok"]}


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ("Intensity,X,Z,ImageIndex\n5,1,2,1\n", ["columns", "spacing"]),
        ("frame,x,y\n0,1,2\n", ["columns", "spacing"]),
        ("1,2,3\n4,5,6\n", ["columns", "spacing"]),
        ("x,z,frame\n1,2,3\n", ["spacing"]),
        ("frame,z_px,x_px\n1,2,3\n", ["spacing"]),
        ("time_s,depth_mm,lateral_mm\n0.1,2,3\n", ["frame_rate"]),
    ],
)
def test_what_is_unsaid_is_asked_for(read, text, missing):
    with pytest.raises(Unanswered) as asked:
        read(text)
    assert list(asked.value.missing) == missing


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frame,z,x\n0,1,2\n1,NaN,2\n", r"Row 2 of a\.csv has NaN or nothing in column 'z'"),
        ("frame,z,x\n0,1,2\n1,#REF!,2\n", "has '#REF!' in column 'z'"),
        ("frame,z,x\n0,1,2\n1,1,2,5\n", "Line 3 of a.csv has 4 cells"),
        ("frame,z,x\n0,1,5,2,5\n1,1,2,2,5\n", "Line 2 of a.csv has 5 cells"),
        ("frame,z,x\n0,1.5,2.5\n1,1.", "truncated"),
        ("frame;z;x\n1.200;1,250;2,500\n", "decimal mark is unclear"),
        ("frame,z,x\n0.5,1,2\n", "whole frame numbers"),
        ("frame,z,x\n-1,1,2\n", "outside 0 to"),
        ("Dear reader\n", "not a table"),
    ],
)
def test_bad_tables_name_the_cause(read, text, message):
    with pytest.raises(UlmError, match=message):
        read(text)


def test_columns_frames_and_units(read):
    text = 'Intensity,X,Z,ImageIndex,y\n"9,000",10.5,20,1,0\n8,30,40,3,0\n'
    table = read(text, (0.5, 2), {"z": "x", "x": "Z"}, origin=(1, 0))
    expected = {"frame": [0, 2], "z": [6.25, 16], "x": [40, 80], "score": [9000, 8]}
    assert table.to_dict("list") == expected
    assert read(text, 1, {"z": "X", "x": "Z"}, first_frame=0)["frame"].tolist() == [1, 3]
    with pytest.raises(UlmError, match="choose from Intensity, X, Z, ImageIndex, y"):
        read(text, 1, {"z": "depth"})
    bare = read("7,1,2,0\n7,3,4,1\n", 1, {"track": 1, "z": 2, "x": 3, "frame": 4})
    assert bare.to_dict("list") == {"frame": [0, 1], "z": [1, 3], "x": [2, 4], "track": [7, 7]}
    timed = read("t (ms),depth_mm,lateral_mm,track\n0,1,1,a\n4,1,1,b\n", frame_rate=500)
    assert (timed["frame"].tolist(), timed["track"].tolist()) == ([0, 2], [0, 1])


@pytest.mark.parametrize("ndim", [2, 3])
def test_trackpys_own_tables(tmp_path, ndim):
    import trackpy

    names = ["z", "y", "x"][-ndim:]
    found = pd.DataFrame(np.arange(ndim) * 10.0 + np.arange(4)[:, None], columns=names)
    found = found.assign(mass=5.0, frame=range(4))
    trackpy.link(found, 3, link_strategy="recursive").to_csv(tmp_path / "a.csv")
    table = read_points(tmp_path / "a.csv", 0.5)
    assert list(table) == ["frame", *("zyx" if ndim == 3 else "zx"), "track", "score"]
    np.testing.assert_array_equal(table[["z", "x"]], found[[names[0], "x"]] * 0.5)


NOTES = ["=1+1", "007", "-x", "@a", "'quoted", 'é\n,"', "", None, "NA", "true", "Mar-1", "plain"]


def labelled():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"track": range(12), "frame": np.arange(12) + 1})
    table = table.assign(z=rng.random(12), y=0.0, x=rng.random(12), vz=1.0, note=NOTES)
    table = table.assign(**{"=odd name": True, "score": np.float32(0.1), "gap": np.nan})
    table.attrs = {"frame_rate": 1000 / 3, "breaks": (5,), "history": ({"step": "link"},)}
    return table


@pytest.mark.parametrize("suffix", [".csv", ".mat"])
@pytest.mark.parametrize("count", [12, 1, 0])
def test_tables_read_back_equal(tmp_path, suffix, count):
    table = labelled()[:count]
    write_points(table, tmp_path / f"a{suffix}")
    back = read_points(tmp_path / f"a{suffix}")
    pd.testing.assert_frame_equal(back, table, check_exact=True)
    assert back.attrs == table.attrs
    back.loc[:, ["frame", "track", "z", "score"]] = 1  # It is the caller's to edit.


@given(
    st.lists(
        st.tuples(st.floats(-1e9, 1e9), st.text("aé1.;'=\t \r\n,\"#−")), min_size=1, max_size=4
    )
)
def test_any_number_and_text_survives_csv(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    table = pd.DataFrame(rows, columns=["z", "note"]).assign(frame=0, x=1.0)
    write_points(table, path)
    pd.testing.assert_frame_equal(read_points(path), table, check_exact=True)


def test_a_spreadsheet_and_matlab_see_units_and_text(tmp_path):
    write_points(labelled(), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[:8] == ["track", "frame", "z_mm", "y_mm", "x_mm", "vz_mm_s", "note", "'=odd name"]
    assert [row[6] for row in rows[:4]] == ["'=1+1", "'007", "'-x", "'@a"]
    (tmp_path / "a.csv.json").unlink()  # As when the table alone is sent to a colleague
    np.testing.assert_array_equal(read_points(tmp_path / "a.csv")["z"], labelled()["z"])
    write_points(labelled(), tmp_path / "a.mat")
    saved = scipy.io.loadmat(tmp_path / "a.mat", simplify_cells=True)
    np.testing.assert_array_equal(saved["points"]["z_mm"], labelled()["z"])
    assert (saved["points"]["frame"][0], saved["frame_rate"]) == (2, 1000 / 3)


def test_appending_is_one_atomic_write(tmp_path):
    table, path = labelled(), tmp_path / "a.csv"
    with appending_points(path) as append:
        for part in (table[:0], table[:5], table[5:]):
            append(part)
    with pytest.raises(KeyboardInterrupt), appending_points(path) as append:
        append(table[:1])
        raise KeyboardInterrupt
    pd.testing.assert_frame_equal(read_points(path), table)


@pytest.mark.parametrize("name", ["score", "vz_mm_s"])
def test_a_score_or_velocity_may_be_missing_but_not_garbled(read, name):
    rows = f"frame,z_mm,x_mm,{name}\n0,1,2,0.5\n1,1,2,\n2,1,2,NA\n3,1,2,#N/A\n"
    np.testing.assert_array_equal(read(rows).iloc[:, -1], [0.5, np.nan, np.nan, np.nan])
    with pytest.raises(UlmError, match=r"Row 5 .* '0\.o5'"):
        read(rows + "4,1,2,0.o5\n")
