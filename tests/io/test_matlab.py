import pickle
import struct
import warnings
from pathlib import Path

import numpy as np
import pytest
import scipy.io

from napari_ulm import UlmError, open_recording
from napari_ulm.io.failures import Unanswered
from napari_ulm.io.mat.settings import open_mat
from tests.io.matfiles import VERSIONS, pala_settings, save, speckle

IQ = speckle((5, 7, 8))
FRAMES = IQ.transpose(2, 0, 1)
every_version = pytest.mark.parametrize("version", VERSIONS)


@every_version
def test_pala_block_says_its_own_geometry(tmp_path, version):
    variables = {"IQ": IQ, "ListPos": np.ones((3, 4, 8)), **pala_settings(5, 7)}
    rec = open_recording(save(tmp_path / "block é.mat", variables, version))
    assert rec.dtype == np.complex64
    np.testing.assert_array_equal(rec.read(), FRAMES)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(rec)).read(2, 7), FRAMES[2:7])
    assert rec.spacing == pytest.approx((0.05, 0.1))
    assert rec.origin == pytest.approx((1.6, -0.3))
    assert rec.frame_rate == 1000


def test_crop_keeps_positions_and_arguments_override_the_file(tmp_path):
    path = save(tmp_path / "a.mat", {"IQ": IQ, **pala_settings(5, 7)})
    rec = open_recording(path, frame_rate=500, crop=(2, 4, 1, 7))
    np.testing.assert_array_equal(rec.read(), FRAMES[:, 2:4, 1:])
    assert (*rec.origin, rec.frame_rate) == pytest.approx((1.7, -0.2, 500))
    for crop in ((0, 6, 0, 7), (0, 5, 0), (3, 3, 0, 7)):
        with pytest.raises(UlmError, match="z 0 to 5, x 0 to 7"):
            open_recording(path, crop=crop)


@every_version
@pytest.mark.parametrize("in_cells", [False, True])
def test_i_and_q_are_one_recording(tmp_path, version, in_cells):
    parts = {"IData": IQ.real[:, :, None], "QData": IQ.imag[:, :, None]}
    path = save(tmp_path / "a.mat", {n: [v] if in_cells else v for n, v in parts.items()}, version)
    np.testing.assert_array_equal(open_recording(path, 0.1, 100, "zxt").read(), FRAMES)


@every_version
def test_what_is_unsaid_is_asked_for(tmp_path, version):
    path = save(tmp_path / "a.mat", {"s": {"bmode": IQ.real, "contrast": IQ.imag}}, version)
    with pytest.raises(Unanswered, match=r"a\.mat.*variable \(one of s\.bmode, s\.contrast"):
        open_recording(path, 0.1, 100, "zxt")
    with pytest.raises(Unanswered) as asked:
        open_recording(path, variable="s.contrast")
    from_a_worker = pickle.loads(pickle.dumps(asked.value))
    assert list(from_a_worker.missing) == ["axes", "spacing", "frame_rate"]
    rec = open_recording(path, (0.1, 0.2), 100, "xzt", variable="s.contrast")
    np.testing.assert_array_equal(rec.read(), IQ.imag.T)


@pytest.mark.parametrize("unit", [1.0, 1e-3])
def test_srus_pixels_in_mm_or_metres(tmp_path, unit):
    variables = {"C": IQ.real, "z_res": 0.03 * unit, "x_res": 0.06 * unit, "frame_rate": 80}
    rec = open_recording(save(tmp_path / "a.mat", variables))
    assert (rec.shape, rec.frame_rate) == ((8, 5, 7), 80)
    assert rec.spacing == pytest.approx((0.03, 0.06))


def test_volumes_with_pdata(tmp_path):
    volumes, settings = speckle((3, 4, 5, 6)), pala_settings(3, 4)
    settings["PData"] |= {"Size": np.array([3.0, 4, 5]), "PDelta": np.array([1, 2, 0.5])}
    rec = open_recording(save(tmp_path / "a.mat", {"IQ": volumes, **settings}))
    np.testing.assert_array_equal(rec.read(), volumes.transpose(3, 0, 2, 1))
    assert rec.spacing == pytest.approx((0.05, 0.2, 0.1))


@every_version
@pytest.mark.parametrize("share", [0.02, 0.5, 0.99])
def test_truncated(tmp_path, version, share):
    path = save(tmp_path / "cut.mat", {"IQ": IQ}, version)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(UlmError, match=r"cut\.mat is truncated"):
        open_recording(path, 0.1, 100, "zxt")


def test_absurd_size(tmp_path):
    path = save(tmp_path / "a.mat", {"IQ": IQ}, "6")
    sizes = struct.pack("<3i", 5, 7, 8), struct.pack("<3i", 500, 700, 8_000_000)
    path.write_bytes(path.read_bytes().replace(*sizes))
    with pytest.raises(UlmError, match=r"a\.mat .* claims 2,800,000,000,000 bytes"):
        open_recording(path, 0.1, 100, "zxt")


def test_every_number_in_scipys_matlab_files_equals_scipys_reading():
    compared = 0
    for path in (Path(scipy.io.matlab.__file__).parent / "tests/data").glob("test*_[5-8].*.mat"):
        if "hdf5" in path.name:
            continue
        file = open_mat(path)
        with warnings.catch_warnings(action="ignore"):
            expected = scipy.io.loadmat(path)
        for name, variable in file.variables.items():
            value = file.load(name)
            if variable.kind == "numeric":
                np.testing.assert_array_equal(value, expected[name])
                assert value.dtype.kind in "fcb"  # Though many doubles are stored as bytes
                compared += 1
    assert compared > 20
