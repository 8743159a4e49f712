import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from yaozarrs import v04

from napari_ulm import (
    Grid,
    Recording,
    UlmError,
    open_recording,
    read_map,
    read_points,
    write_map,
    write_recording,
)
from napari_ulm.data.errors import Cancelled
from napari_ulm.data.provenance import step
from tests.io.matfiles import speckle

FIXTURES = Path(__file__).parents[1] / "fixtures/files"
both_formats = pytest.mark.parametrize("name", ["a é.ome.zarr", "a é.tif"])


def make(shape=(6, 5, 7), dtype="c8", coherent=False):
    values = speckle(shape) * 50
    values = values if dtype[0] == "c" else abs(values) * (values.real > 0)
    ndim = len(shape) - 1
    return Recording(
        values.astype(dtype),
        (0.1 / 3, 0.2, 0.0986)[:ndim],
        1000 / 3,
        np.random.default_rng(1).random(shape, np.float32) if coherent else None,
        origin=(2.0, -1.0, 0.5)[:ndim],
        breaks=[4],
        history=(step("svd_filter", remove=4),),
    )


@both_formats
@pytest.mark.parametrize(
    ("shape", "dtype", "coherent"),
    [
        *[((6, 5, 7), dtype, False) for dtype in ("c8", "f4", "f8", "u1", "?", "i8")],
        ((6, 3, 4, 3), "c8", True),
        ((6, 3, 4, 5), "c16", False),
        ((6, 3, 4), "u2", True),
        ((1, 1, 4, 1), "f8", False),
        ((1, 5, 7), "f4", False),
    ],
)
def test_recordings_read_back_equal(tmp_path, name, shape, dtype, coherent):
    rec = make(shape, dtype, coherent)
    write_recording(rec, tmp_path / name)
    back = open_recording(tmp_path / name)
    np.testing.assert_array_equal(back.source[:], rec.source, strict=True)
    for what in ("grid", "frame_rate", "breaks", "history", "identity"):
        assert getattr(back, what) == getattr(rec, what)
    if coherent:
        np.testing.assert_array_equal(back.coherence_source[:], rec.coherence_source, strict=True)
    else:
        assert back.coherence is None


@both_formats
@pytest.mark.parametrize("dtype", ["f4", "f8", "?", "i4"])
@pytest.mark.parametrize(("shape", "more"), [((5, 3), ()), ((5, 7), (2,)), ((4, 5, 7), (3,))])
def test_maps_read_back_equal(tmp_path, name, dtype, shape, more):
    grid = Grid(shape, (0.01, 0.02, 0.03)[: len(shape)], -1.5)
    values = (speckle(shape + more).real * 9).astype(dtype)
    write_map(values, grid, tmp_path / name, name="speed", unit="mm/s", history=(step("a"),))
    back = read_map(tmp_path / name)
    np.testing.assert_array_equal(back.array, values, strict=True)
    assert (back.grid, back.name, back.unit, back.history) == (grid, "speed", "mm/s", (step("a"),))
    with pytest.raises(UlmError, match="holds no recording"):
        open_recording(tmp_path / name)


def test_other_software_finds_the_scale(tmp_path):
    write_recording(make((6, 3, 4, 5), "f4"), tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        about = file.imagej_metadata
        assert (about["unit"], about["frames"], about["slices"]) == ("mm", 6, 3)
        assert (about["spacing"], about["finterval"]) == pytest.approx((0.1 / 3, 0.003))
        assert file.pages[0].resolution == pytest.approx((1 / 0.0986, 1 / 0.2))
    write_recording(make(dtype="f8"), tmp_path / "b.tif")
    pixels = tifffile.xml2dict(tifffile.tiffcomment(tmp_path / "b.tif"))["OME"]["Image"]["Pixels"]
    assert (pixels["PhysicalSizeX"], pixels["PhysicalSizeXUnit"], pixels["SizeT"]) == (0.2, "mm", 6)

    write_recording(make(), tmp_path / "a.zarr")
    attrs = json.loads((tmp_path / "a.zarr/.zattrs").read_text())
    image = v04.Image.model_validate({"multiscales": attrs["multiscales"]}).multiscales[0]
    assert [axis.unit for axis in image.axes] == ["second", "millimeter", "millimeter"]
    scale = image.datasets[0].coordinateTransformations[0].scale
    assert scale == pytest.approx([0.003, 0.1 / 3, 0.2])


@both_formats
def test_nothing_is_lost_to_a_failed_write(tmp_path, name):
    def cancel(fraction):
        raise Cancelled

    write_recording(make(), tmp_path / name)
    with pytest.raises(Cancelled):
        write_recording(make(dtype="u1"), tmp_path / name, cancel)
    rec = open_recording(tmp_path / name)
    with pytest.raises(UlmError, match="is the input"):
        write_recording(rec, tmp_path / name)
    np.testing.assert_array_equal(rec.read(), make().read())
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_folder_of_other_files_is_not_replaced(tmp_path):
    (tmp_path / "a.zarr").mkdir()
    (tmp_path / "a.zarr/thesis.tex").touch()
    with pytest.raises(UlmError, match="folder of other files"):
        write_recording(make(), tmp_path / "a.zarr")


def test_files_of_format_version_1_still_open():
    for name in ("recording.zarr", "recording.tif"):
        rec = open_recording(FIXTURES / name)
        np.testing.assert_array_equal(rec.read(), np.arange(24).reshape(2, 3, 4) * (1 + 1j))
        assert (rec.grid, rec.frame_rate, rec.breaks) == (Grid((3, 4), (0.1, 0.2), 1), 500, (1,))
    assert read_map(FIXTURES / "map.tif").unit == "mm/s"
    for name in ("tracks.csv", "tracks.mat"):
        table = read_points(FIXTURES / name)
        expected = {"frame": [0, 1], "z": [1.5, 1.6], "x": [-2, -2], "track": [7, 7]}
        assert table.to_dict("list") == {**expected, "note": ["=A1", "ok"]}
        assert table.attrs == {"frame_rate": 500}


def test_a_newer_format_is_refused(tmp_path):
    write_recording(make(), tmp_path / "a.zarr")
    attrs = zarr.open_group(tmp_path / "a.zarr").attrs
    attrs["napari_ulm"] = attrs["napari_ulm"] | {"format_version": 2}
    with pytest.raises(UlmError, match="newer napari-ulm"):
        open_recording(tmp_path / "a.zarr")
