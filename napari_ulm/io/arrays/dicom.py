"""DICOM ultrasound cines. Only pixels and geometry are read, nothing about the patient."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import get_expected_length, iter_pixels

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array
from napari_ulm.io.arrays.stored import Block, Key, Stored, positive
from napari_ulm.io.failures import damaged, require_bytes

_CENTIMETRES = 3
_PIXELS = 0x7FE00010
_END_OF_FRAGMENTS = bytes.fromhex("feffdde000000000")
_LEAST_FRAGMENT_BYTES = 8


def inspect(path: Path) -> dict[str, Stored]:
    header = pydicom.dcmread(path, defer_size=1024)
    if _PIXELS not in header:
        raise UlmError(f"{path.name} has no images, or is cut short; export the cine again.")
    frames = int(header.get("NumberOfFrames") or 1)
    _require_all_frames(path, header, frames)
    try:
        first = _read(path, 1, (slice(None),))
    except (RuntimeError, NotImplementedError) as error:
        raise UlmError(
            f"{path.name} cannot be decoded as {header.file_meta.TransferSyntaxUID.name}; "
            "install python-gdcm, or export it uncompressed."
        ) from error
    block = Block(path, partial(_read, path, frames), (frames, *first.shape[1:]), first.dtype)
    axes = "tzxc"[: first.ndim]
    if frames == 1:
        block, axes = block.taking(0, 0), axes[1:]
    return {"": Stored((block,), axes, _spacing(header), frame_rate=_frame_rate(header))}


def _require_all_frames(path: Path, header: Any, frames: int) -> None:
    syntax, length = header.file_meta.TransferSyntaxUID, path.stat().st_size
    if syntax.is_encapsulated:
        require_bytes(path, frames * _LEAST_FRAGMENT_BYTES, length)
        with path.open("rb") as file:
            file.seek(max(0, length - 2**16))
            if _END_OF_FRAGMENTS not in file.read():
                raise damaged(path, "its frames do not end")
    elif not syntax.is_deflated:
        start = header.get_item(_PIXELS, keep_deferred=True).value_tell
        require_bytes(path, start + get_expected_length(header), length)


def _read(path: Path, frames: int, key: Key) -> Array:
    header = pydicom.Dataset()
    values = np.stack(list(iter_pixels(path, indices=range(frames)[key[0]], ds_out=header)))
    if header.PhotometricInterpretation == "PALETTE COLOR":
        values = apply_color_lut(values, pydicom.dcmread(path, defer_size=2**18))
    elif header.PhotometricInterpretation == "MONOCHROME1":  # Its lowest value is white.
        values = (2**header.BitsStored - 1 if values.dtype.kind == "u" else -1) - values
    return values[(slice(None), *key[1:])]


def _spacing(header: Any) -> dict[str, float]:
    """Return the pixel size of the image regions, unless they disagree. Traces are in seconds."""
    sizes = {
        (abs(region.PhysicalDeltaY) * 10, abs(region.PhysicalDeltaX) * 10)
        for region in header.get("SequenceOfUltrasoundRegions", ())
        if region.get("PhysicalUnitsXDirection")
        == region.get("PhysicalUnitsYDirection")
        == _CENTIMETRES
    }
    if not sizes and header.get("PixelSpacing"):
        sizes = {tuple(map(float, header.PixelSpacing))}
    sizes = {size for size in sizes if 0 < min(size) <= max(size) < math.inf}
    return dict(zip("zx", sizes.pop(), strict=True)) if len(sizes) == 1 else {}


def _frame_rate(header: Any) -> float | None:
    # CineRate and RecommendedDisplayFrameRate are for playback.
    steps = np.ravel(np.array(header.get("FrameTimeVector") or [], float))[1:]
    ms = positive(float(header.get("FrameTime") or (steps.mean() if steps.size else 0)))
    return ms and 1000 / ms
