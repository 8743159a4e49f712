import numpy as np
import pytest
import tifffile

from napari_ulm import UlmError, open_recording
from napari_ulm.io.failures import Unanswered
from napari_ulm.io.mat import v5
from tests.io.matfiles import pala_settings, save, speckle


@pytest.fixture
def blocks(tmp_path):
    """Eleven blocks of four frames, numbered without padding, among a lab's usual strays."""
    iq = speckle((5, 7, 44))
    for n in range(11):
        variables = {"IQ": iq[..., 4 * n : 4 * n + 4], **pala_settings(5, 7)}
        save(tmp_path / f"IQ/rat3_{n + 1}.mat", variables)
    save(tmp_path / "IQ/settings.mat", pala_settings(5, 7))
    (tmp_path / "IQ/._rat3_1.mat").write_text("macOS leaves these")
    (tmp_path / "IQ/notes.txt").write_text("anaesthesia")
    return iq.transpose(2, 0, 1)


def test_blocks_join_in_natural_order_and_load_only_when_read(tmp_path, blocks, monkeypatch):
    loads, read = [], v5._read_numbers
    monkeypatch.setattr(v5, "_read_numbers", lambda *a: loads.append(a[0].path.name) or read(*a))
    rec = open_recording(tmp_path)
    assert not loads
    for t in range(36, 41):
        np.testing.assert_array_equal(rec.read(t, t + 1), blocks[t : t + 1])
    assert loads == ["rat3_10.mat", "rat3_11.mat"]
    np.testing.assert_array_equal(rec.read(), blocks)
    assert rec.breaks == tuple(range(4, 44, 4))
    assert open_recording(tmp_path / "IQ", contiguous=True).breaks == ()


def test_missing_block(tmp_path, blocks):
    (tmp_path / "IQ/rat3_7.mat").unlink()
    with pytest.raises(UlmError, match=r"Block 7 is missing between rat3_6\.mat and rat3_8\.mat"):
        open_recording(tmp_path)
    assert len(open_recording(tmp_path, skip_missing=True)) == 40
    # Time does not run on across a block that is not there.
    assert open_recording(tmp_path, skip_missing=True, contiguous=True).breaks == (24,)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"IQ": speckle((5, 8, 4))}, r"rat3_9\.mat has shape \(5, 8, 4\), but rat3_1\.mat has"),
        ({"other": speckle((5, 7, 4))}, r"rat3_9\.mat holds no recording IQ"),
        ({"IQ": speckle((5, 7, 4)), "frame_rate": 20}, r"rat3_9\.mat has another frame_rate"),
    ],
)
def test_odd_block(tmp_path, blocks, variables, message):
    save(tmp_path / "IQ/rat3_9.mat", variables)
    with pytest.raises(UlmError, match=message):
        open_recording(tmp_path)


def test_block_that_breaks_after_opening_is_named(tmp_path, blocks):
    rec = open_recording(tmp_path)
    (tmp_path / "IQ/rat3_2.mat").write_bytes(b"cut")
    with pytest.raises(UlmError, match=r"rat3_2\.mat is truncated"):
        rec.read(4, 5)


def test_simulated_blocks_take_their_settings_from_the_sequence(tmp_path):
    settings = {"P": {"FrameRate": 500}, "Trans": {"frequency": 7.7}}
    save(tmp_path / "Flow_sequence.mat", {**settings, "PData": pala_settings(5, 7)["PData"]})
    for n in (1, 2):
        save(tmp_path / f"IQ/Flow_IQ00{n}.mat", {"IQ": speckle((5, 7, 3 + n))})
    rec = open_recording(tmp_path)
    assert (rec.shape, rec.frame_rate, rec.breaks) == ((9, 5, 7), 500, (4,))
    assert rec.spacing == pytest.approx((0.1, 0.2))


def test_two_series_are_asked_about_and_time_stamps_are_no_gap(tmp_path):
    for stamp in (120501, 120730):
        np.save(tmp_path / f"bmode_{stamp}.npy", np.zeros((2, 3, 4, 5)))
        np.save(tmp_path / f"iq_{stamp}.npy", np.ones((2, 3, 4, 5)))
    with pytest.raises(Unanswered, match=r"bmode_#\.npy, iq_#\.npy"):
        open_recording(tmp_path, 0.1, 100, "zxyt")
    rec = open_recording(tmp_path, 0.1, 100, "zxyt", variable="iq_#.npy")
    assert rec.shape == (10, 2, 4, 3)
    assert rec.read().all()


def test_a_picture_for_each_frame(tmp_path):
    for t in range(12):
        tifffile.imwrite(tmp_path / f"frame{t}.tif", np.full((5, 7), t, np.uint8))
    rec = open_recording(tmp_path, 0.1, 100)
    assert (rec.read()[:, 0, 0].tolist(), rec.breaks) == (list(range(12)), ())
