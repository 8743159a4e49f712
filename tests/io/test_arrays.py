import pickle
from itertools import permutations

import h5py
import numpy as np
import pydicom
import pytest
import tifffile
import zarr
from PIL import Image
from pydicom import examples

from napari_ulm import UlmError, open_recording, read_map
from napari_ulm.io.failures import Unanswered
from tests.io.matfiles import speckle

VOLUMES = speckle((6, 3, 4, 5))
GREY = np.random.default_rng(0).integers(0, 255, (70, 9, 11), np.uint8)


def _hdf5(path, values):
    with h5py.File(path, "w") as file:
        file.create_dataset("scan/iq", data=values, chunks=(2,) * values.ndim)
        file["scan/x"] = np.arange(5)


WRITERS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, values: np.save(path, np.asfortranarray(values, ">c8")),
    "a.npz": lambda path, values: np.savez_compressed(path, iq=values, note="text"),
    "parts.npz": lambda path, values: np.savez(path, I=values.real, Q=values.imag),
    "a.h5": _hdf5,
    "a.zarr": lambda path, values: zarr.save_array(path, values),
    "group.zarr": lambda path, values: zarr.save_group(path, iq=values),
}


@pytest.mark.parametrize("name", WRITERS)
def test_any_axis_order(tmp_path, name):
    for index, order in enumerate(list(permutations(range(4)))[::5]):
        path = tmp_path / f"{index}{name}"
        WRITERS[name](path, VOLUMES.transpose(order))
        rec = open_recording(path, (0.1, 0.2, 0.3), 50, "".join("tzyx"[i] for i in order))
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(rec)).read(1, 4), VOLUMES[1:4])
        assert rec.spacing == (0.1, 0.2, 0.3)
    with pytest.raises(Unanswered, match="give axes"):
        open_recording(path, 0.1, 50)


@pytest.mark.parametrize("axes", ["zxt", "tzzx", "abcd", "zyx"])
def test_axes_that_do_not_fit(tmp_path, axes):
    np.save(tmp_path / "a.npy", VOLUMES)
    with pytest.raises(UlmError, match=f"axes '{axes}' do not fit"):
        open_recording(tmp_path / "a.npy", 0.1, 50, axes)


def test_a_pickle_is_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    trap = np.full((2, 2, 2), Trap())
    np.save(tmp_path / "a.npy", trap)
    np.savez(tmp_path / "a.npz", iq=trap)
    for name in ("a.npy", "a.npz"):
        with pytest.raises(UlmError, match="holds no recording"):
            open_recording(tmp_path / name, 0.1, 50, "tzx")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("unit", [1.0, 1e-3])
def test_ultratrace(tmp_path, unit):
    lines = 20 + 0.2 * np.arange(3), 0.5 * np.arange(4), 0.3 * np.arange(5) - 1
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.attrs["frame_rate_hz"] = 222.0
        for n in range(11):
            file[f"acquisitions/{n}/meta/compound_image"] = VOLUMES.swapaxes(1, 2) * n
            for axis, values in zip("zyx", np.meshgrid(*lines, indexing="ij"), strict=True):
                file[f"acquisitions/{n}/meta/grid/{axis}"] = values * unit
    rec = open_recording(tmp_path / "a.h5")
    np.testing.assert_array_equal(rec.read(60), VOLUMES * 10)
    assert (*rec.spacing, *rec.origin) == pytest.approx((0.2, 0.5, 0.3, 20, 0, -1))
    assert (rec.frame_rate, rec.breaks[:2]) == (222, (6, 12))


def test_ome_zarr_from_other_software(tmp_path):
    units = {"t": "millisecond", "c": None, "z": "micrometer", "y": "micrometer", "x": "micrometer"}
    moves = [
        {"type": "scale", "scale": [2, 1, 1, 50, 100]},
        {"type": "translation", "translation": [0, 0, 0, 1000, -500]},
    ]
    image = {
        "axes": [{"name": name, "unit": unit} for name, unit in units.items()],
        "datasets": [{"path": "s0", "coordinateTransformations": moves}],
    }
    group = zarr.create_group(tmp_path / "a.zarr", attributes={"ome": {"multiscales": [image]}})
    group.create_array("s0", data=GREY[:, None, None])
    rec = open_recording(tmp_path / "a.zarr")
    np.testing.assert_array_equal(rec.read(), GREY)
    assert (*rec.spacing, *rec.origin, rec.frame_rate) == pytest.approx((0.05, 0.1, 1, -0.5, 500))


def _page_by_page(path):
    for frame in GREY:
        tifffile.imwrite(path, frame, append=True)


def _lzw(path):
    first, *rest = map(Image.fromarray, GREY)
    first.save(path, save_all=True, append_images=rest, compression="tiff_lzw")


TIFFS = {
    "plain": lambda path: tifffile.imwrite(path, GREY, resolution=(72, 72)),
    "compressed": lambda path: tifffile.imwrite(path, GREY, compression="zlib", metadata=None),
    "big-endian": lambda path: tifffile.imwrite(path, GREY.astype("u2"), byteorder=">"),
    "colour": lambda path: tifffile.imwrite(path, np.stack([GREY] * 3, -1), compression="zlib"),
    "slices": lambda path: tifffile.imwrite(path, GREY, imagej=True, metadata={"axes": "ZYX"}),
    "appended": _page_by_page,
    "lzw": _lzw,
}


@pytest.mark.parametrize("kind", TIFFS)
def test_tiff_stacks(tmp_path, kind):
    path = tmp_path / "a.tif"
    TIFFS[kind](path)
    with pytest.raises(Unanswered) as asked:
        open_recording(path)
    assert list(asked.value.missing) == ["spacing", "frame_rate"]
    rec = open_recording(path, 0.1, 50)
    np.testing.assert_array_equal(rec.read(), GREY)
    np.testing.assert_array_equal(rec.read(69), GREY[69:])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 4])
    with pytest.raises(UlmError, match=r"a\.tif is truncated"):
        open_recording(path, 0.1, 50)


def test_fijis_calibration(tmp_path):
    about = {"axes": "TYX", "unit": "micron", "finterval": 4, "tunit": "ms"}
    tifffile.imwrite(tmp_path / "a.tif", GREY, imagej=True, resolution=(0.01, 0.02), metadata=about)
    rec = open_recording(tmp_path / "a.tif")
    assert (*rec.spacing, rec.frame_rate) == pytest.approx((0.05, 0.1, 250))
    tifffile.imwrite(tmp_path / "mask.tif", GREY[0])
    assert read_map(tmp_path / "mask.tif", 0.1).grid.shape == (9, 11)


def test_pydicoms_ultrasound_cine(tmp_path):
    cine, path = examples.ybr_color, tmp_path / "IM0001"
    path.write_bytes(examples.get_path("ybr_color").read_bytes())
    rec, region = open_recording(path), cine.SequenceOfUltrasoundRegions[0]
    brightness = cine.pixel_array[3:9] @ [0.299, 0.587, 0.114]
    np.testing.assert_allclose(rec.read(3, 9), brightness, atol=0.51)
    assert rec.spacing == pytest.approx((region.PhysicalDeltaY * 10, region.PhysicalDeltaX * 10))
    assert (len(rec), rec.frame_rate) == pytest.approx((30, 1000 / cine.FrameTime))
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(UlmError, match=r"IM0001 .*(truncated|cut short)"):
        open_recording(path)


def test_plain_dicom_cine_and_one_that_claims_too_much(tmp_path):
    cine = pydicom.dcmread(examples.get_path("palette_color"))
    assert read_map(examples.get_path("palette_color"), 0.1).array.shape[-1] == 3
    cine.set_pixel_data(GREY, "MONOCHROME2", 8)
    cine.FrameTime = 20
    cine.save_as(tmp_path / "a.dcm")
    np.testing.assert_array_equal(open_recording(tmp_path / "a.dcm").read(), GREY)
    cine.NumberOfFrames = 2_000_000_000
    cine.save_as(tmp_path / "a.dcm")
    with pytest.raises(UlmError, match=r"a\.dcm .* header claims"):
        open_recording(tmp_path / "a.dcm")


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.h5"])
def test_truncated(tmp_path, name):
    WRITERS[name](path := tmp_path / name, VOLUMES)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(UlmError, match=f"{name} is truncated"):
        open_recording(path, 0.1, 50, "tzyx")


def test_absurd_sizes(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 500, 500)}
        np.lib.format.write_array_header_1_0(file, header)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("iq", (10**9, 500, 500), "f4", chunks=(1, 500, 500))
    zarr.create_array(tmp_path / "a.zarr", shape=(9, 10**6, 10**6), dtype="f4", chunks=(1, 9, 9))
    zarr.create_array(tmp_path / "b.zarr", shape=(10**12, 9, 9), dtype="f4", chunks=(2, 9, 9))
    for name in ("a.npy", "a.h5", "a.zarr", "b.zarr"):
        with pytest.raises(UlmError, match=f"{name} .*claims"):
            open_recording(tmp_path / name, 0.1, 50, "tzx")


def test_paths_that_hold_nothing(tmp_path):
    (tmp_path / "empty.mat").touch()
    (tmp_path / "a.pdf").write_text("report")
    (tmp_path / "folder").mkdir()
    cases = {"gone.mat": "no file", "empty.mat": "empty", "a.pdf": "format", "folder": "no image"}
    for name, message in cases.items():
        with pytest.raises(UlmError, match=message):
            open_recording(tmp_path / name)
