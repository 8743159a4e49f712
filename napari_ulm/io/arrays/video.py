"""AVI and MP4, as brightness. A video has no scale, and its own rate is only for playback."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import av
import numpy as np

from napari_ulm.data.grid import Array
from napari_ulm.io.arrays.stored import Block, Key, Stored
from napari_ulm.io.failures import OtherKind, damaged, reading
from napari_ulm.io.mat.settings import geometry, open_mat

_FRAMES_AT_ONCE = 32
# A file with a video's suffix could be a playlist, which FFmpeg would follow to other places.
_CONTAINERS = {"format_whitelist": "avi,mov,mp4"}


@dataclass(frozen=True)
class _Index:
    """The frames from which decoding can start, and the time stamp to seek to for each."""

    frames: int
    starts: list[int]
    stamps: list[int]


def inspect(path: Path) -> dict[str, Stored]:
    index = _index(path)
    first = _read(path, index, (slice(0, 1),))
    shape = (index.frames, *first.shape[1:])
    chunk = (min(_FRAMES_AT_ONCE, index.frames), *shape[1:])
    block = Block(path, partial(_read, path, index), shape, first.dtype, chunk)
    beside = path.with_name("metadata.mat")  # The ULTRA-SR challenge's layout
    if not beside.is_file():
        return {"": Stored((block,), "tzx")}
    with reading(beside):
        known = geometry(open_mat(beside))
    return {"": Stored((block,), "tzx", known.spacing, frame_rate=known.frame_rate)}


def _index(path: Path) -> _Index:
    with _open(path) as video:
        if not video.streams.video:
            raise OtherKind(f"{path.name} holds no video; choose another file.")
        stream = video.streams.video[0]
        packets: list[Any] = [
            (p.pts, p.dts, p.is_keyframe, p.is_corrupt, p.is_discard)
            for p in video.demux(stream)
            if p.size
        ]
        claimed, reordered = stream.frames, stream.codec_context.has_b_frames
        in_avi = video.format.name == "avi"
    # AVI counts the empty packets that repeat a frame, so there the last stamp is what tells.
    held = packets[-1][1] + 1 if packets and in_avi else len(packets)
    if not packets or held < claimed or any(packet[3] for packet in packets):
        raise damaged(path, f"it should hold {claimed} frames, but ends at frame {held}")
    shown = [pts for pts, _, _, _, discard in packets if not discard]
    if None in shown or (in_avi and reordered):
        return _index_by_decoding(path, [dts for _, dts, key, _, _ in packets if key])
    shown.sort()
    stamps = sorted(pts for pts, _, key, _, _ in packets if key and pts > shown[0])
    return _Index(len(shown), [0, *np.searchsorted(shown, stamps).tolist()], [0, *stamps])


def _index_by_decoding(path: Path, stamps: list[int]) -> _Index:
    """AVI does not say in which order frames with forward references are shown."""
    with _open(path) as video:
        keys = [frame.key_frame for frame in video.decode(video=0)]
    starts = np.flatnonzero(keys).tolist()
    if len(starts) != len(stamps) or starts[:1] != [0]:
        starts = stamps = [0]
    return _Index(len(keys), starts, stamps)


def _open(path: Path) -> Any:
    return av.open(str(path), "r", container_options=_CONTAINERS)


def _read(path: Path, index: _Index, key: Key) -> Array:
    start, stop, _ = key[0].indices(index.frames)
    entry = bisect_right(index.starts, start) - 1
    first, stamp = index.starts[entry], index.stamps[entry]
    with _open(path) as video:
        stream = video.streams.video[0]
        if entry:
            video.seek(stamp, stream=stream)
        decoded = dropwhile(
            lambda f: entry and not (f.key_frame and f.pts >= stamp), video.decode(stream)
        )
        frames = [_brightness(f)[key[1:]] for f in islice(decoded, start - first, stop - first)]
    if len(frames) < stop - start:
        raise damaged(path, f"frame {start + len(frames)} cannot be decoded")
    return np.stack(frames)


def _brightness(frame: av.VideoFrame) -> Array:
    deep = max(component.bits for component in frame.format.components) > 8
    return frame.to_ndarray(format="gray16le" if deep else "gray")
