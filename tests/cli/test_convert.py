import numpy as np

from napari_ulm import Grid, open_recording, read_map, read_points, write_map
from napari_ulm.cli.main import main
from tests.io.matfiles import save, speckle


def test_convert(tmp_path, monkeypatch, capsys):
    def convert(words):
        return main(["convert", *words.split()]), capsys.readouterr().err

    monkeypatch.chdir(tmp_path)
    iq = speckle((5, 7, 8))
    save(tmp_path / "a.mat", {"iq": iq})
    status, message = convert("a.mat a.zarr --axes zxt --spacing 0.1")
    assert (status, "give frame_rate" in message) == (1, True)
    assert convert("a.mat a.zarr --axes zxt --spacing 0.1 0.2 --frame-rate 500") == (0, "")
    assert convert("a.zarr a.tif") == (0, "")
    rec = open_recording("a.tif")
    np.testing.assert_array_equal(rec.read(), iq.transpose(2, 0, 1))
    assert (rec.spacing, rec.frame_rate) == ((0.1, 0.2), 500)
    assert "add --overwrite" in convert("a.zarr a.tif")[1]
    assert "is the input" in convert("a.tif a.tif --overwrite")[1]

    (tmp_path / "b.csv").write_text("X;Z;ImageIndex\n1,5;4;1\n")
    assert "is a table" in convert("b.csv b.tif")[1]
    assert convert("b.csv b.mat --spacing 2 --columns z=X x=Z --frame-rate 9") == (0, "")
    assert convert("b.mat b.geff") == (0, "")
    assert read_points("b.geff").to_dict("list") == {"frame": [0], "z": [3], "x": [8]}

    write_map(np.eye(3), Grid((3, 3), 0.1), "c.tif", unit="mm/s")
    assert convert("c.tif c.zarr") == (0, "")
    assert read_map("c.zarr").unit == "mm/s"
