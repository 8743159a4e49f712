"""Writes TIFF that Fiji opens at the right scale. Real and imaginary parts become channels."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.progress import Progress, tracked
from napari_ulm.data.recording import Recording
from napari_ulm.io.notes import encode, recording_notes

NOTES_TAG = 65201  # In the range that TIFF leaves for private use.
_IMAGEJ_TYPES = "BHhf"
_CLASSIC_BYTES = 2**32 - 2**28


def write_frames(rec: Recording, path: Path, progress: Progress) -> None:
    channels = ["real", "imag"] if rec.dtype.kind == "c" else ["values"]
    dtypes = [np.empty(0, rec.dtype).real.dtype]
    notes = recording_notes(rec)
    if rec.coherence_source is not None:
        channels.append("coherence")
        dtypes.append(np.dtype(rec.coherence_source.dtype))
        notes["coherence_dtype"] = dtypes[-1].name
    dtype = _storable(np.result_type(*dtypes))

    def pages() -> Iterator[Array]:
        for start, stop in tracked(rec.chunks(), progress):
            frames = np.asarray(rec.source[start:stop])
            parts = [frames.real, frames.imag] if rec.dtype.kind == "c" else [frames]
            if rec.coherence_source is not None:
                parts.append(np.asarray(rec.coherence_source[start:stop]))
            yield from np.stack(parts, axis=-3, dtype=dtype).reshape(-1, *rec.shape[-2:])

    _write(path, pages(), len(rec), len(channels), dtype, rec.grid, notes | {"channels": channels})


def write_image(path: Path, array: Array, grid: Grid, notes: dict[str, Any]) -> None:
    """Write a map with axes ([c,] z, [y,] x)."""
    planes = np.moveaxis(array.reshape(-1, *grid.shape), 0, -3)
    dtype = _storable(array.dtype)
    pages = iter(planes.astype(dtype).reshape(-1, *grid.shape[-2:]))
    _write(path, pages, 1, planes.shape[-3], dtype, grid, notes)


def _storable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    wider = {"bool": "u1", "int8": "i2", "float16": "f4", "int64": "f8", "uint64": "f8"}
    return np.dtype(wider.get(dtype.name, dtype.name))


def _write(
    path: Path,
    pages: Iterator[Array],
    frames: int,
    channels: int,
    dtype: np.dtype[Any],
    grid: Grid,
    notes: dict[str, Any],
) -> None:
    shape = (frames, grid.shape[0] if grid.ndim == 3 else 1, channels, *grid.shape[-2:])
    # ImageJ calls the rows y, and puts its origin in pixels.
    axes = list(zip("zyx"[-grid.ndim :], grid.spacing, grid.origin, strict=True))
    interval = 1 / notes["frame_rate"] if "frame_rate" in notes else None
    metadata: dict[str, Any] = {"axes": "TZCYX"}
    big = math.prod(shape) * dtype.itemsize >= _CLASSIC_BYTES
    native = dtype.char in _IMAGEJ_TYPES and not big
    if native:
        metadata |= {f"{axis}origin": -origin / step for axis, step, origin in axes}
        metadata |= {"unit": "mm"} | ({"spacing": grid.spacing[0]} if grid.ndim == 3 else {})
        metadata |= {"finterval": interval} if interval else {}
    else:  # Other types and sizes are OME-TIFF, which Fiji opens through Bio-Formats.
        for axis, step, _ in axes:
            metadata |= {
                f"PhysicalSize{axis.upper()}": step,
                f"PhysicalSize{axis.upper()}Unit": "mm",
            }
        metadata |= {"TimeIncrement": interval, "TimeIncrementUnit": "s"} if interval else {}
    per_unit = 1 if native else 10
    with tifffile.TiffWriter(path, imagej=native, ome=not native, bigtiff=big) as file:
        file.write(
            pages,
            shape=shape,
            dtype=dtype,
            photometric="minisblack",
            resolution=(per_unit / grid.spacing[-1], per_unit / grid.spacing[-2]),
            resolutionunit=None if native else "centimeter",
            metadata=metadata,
            extratags=[(NOTES_TAG, "s", 0, encode(notes), True)],
        )
