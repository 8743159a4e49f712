import av
import numpy as np
import pytest

from napari_ulm import UlmError, open_recording
from tests.io.matfiles import save

COUNT = 100


def encode(path, codec, options=None):
    """Write a clip in which frame t has a white bar at column t."""
    with av.open(str(path), "w", container_options={"movflags": "faststart"}) as video:
        stream = video.add_stream(codec, 25, {"g": "12", **(options or {})})
        stream.width, stream.height, stream.bit_rate = 112, 32, 2_000_000
        stream.pix_fmt = {"mjpeg": "yuvj420p", "rawvideo": "bgr24"}.get(codec, "yuv420p")
        for t in range(COUNT):
            frame = np.random.default_rng(t).integers(0, 40, (32, 112), np.uint8)
            frame[:, t] = 255
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        video.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.avi", "mjpeg", None),
        ("a.avi", "rawvideo", None),
        ("a.avi", "mpeg4", None),
        ("a.avi", "mpeg4", {"bf": "2"}),
        ("a.avi", "libx264", {"bf": "3"}),
        ("a.mp4", "libx264", {"bf": "3"}),
        ("a.mp4", "libx264", {"x264-params": "open-gop=1:b-adapt=0:scenecut=0"}),
    ],
)
def test_any_frame_is_the_right_one(tmp_path, name, codec, options):
    path = encode(tmp_path / name, codec, options)
    rec = open_recording(path, 0.1, 500)
    assert rec.shape == (COUNT, 32, 112)
    for t in (99, 0, 64, 33, 95, 12):
        assert rec.read(t, t + 1)[0, 16].argmax() == t
    assert rec.read()[:, 16].argmax(axis=1).tolist() == list(range(COUNT))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(UlmError, match=f"{name} is truncated"):
        open_recording(path, 0.1, 500)


def test_playback_rate_is_not_the_frame_rate(tmp_path):
    path = encode(tmp_path / "a.avi", "mjpeg")
    with pytest.raises(UlmError, match=r"spacing .*, frame_rate"):
        open_recording(path)
    save(tmp_path / "metadata.mat", {"PxSet": {"dx": 4e-5, "dz": 3e-5}})
    rec = open_recording(path, frame_rate=100, crop=(4, 20, 10, 50))
    assert rec.spacing == pytest.approx((0.03, 0.04))
    assert rec.read(15, 16)[0, 0].argmax() == 5
