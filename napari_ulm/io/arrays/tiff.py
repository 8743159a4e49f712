"""TIFF stacks, with the scale that ImageJ or OME metadata gives them."""

import json
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_ulm.data.grid import Array
from napari_ulm.io.arrays.imagej import NOTES_TAG
from napari_ulm.io.arrays.raw import raw_block
from napari_ulm.io.arrays.stored import Block, Key, Stored, complex_block, positive, with_notes
from napari_ulm.io.failures import damaged, require_bytes
from napari_ulm.io.notes import checked_notes
from napari_ulm.io.units import mm_per, seconds_per

# Finding a page means walking past all before it, so compressed pages are read in runs.
_PAGES_AT_ONCE = 64
_BEST_COMPRESSION = 50_000


def inspect(path: Path) -> dict[str, Stored]:
    with tifffile.TiffFile(path) as file:
        series = _stack(file)
        block, names = _block(path, file, series), series.get_axes(False)
        tag = file.pages.first.tags.get(NOTES_TAG)
        notes = checked_notes(path, json.loads(tag.value)) if tag else {}
        spacing, origin, interval = _scale(file)
    sizes = dict(zip(names, block.shape, strict=True))
    if notes:
        return {"": _own(block, names, notes)}
    block, names = _without(block, names, [a for a in names if sizes[a] == 1 and a not in "YX"])
    stacked = [a for a in names if a not in "YXSC"]
    if len(stacked) > 1:
        letters = {"T": "t", "Z": "z", "Y": "y"} if set(stacked) == {"T", "Z"} else {}
    else:  # Fiji saves a plain stack as slices, whether it runs through time or not.
        letters = dict.fromkeys(stacked, "t") | {"Y": "z"}
        if stacked == ["Z"] and "Z" in spacing and not interval:
            letters = {}
    letters = letters and letters | {"X": "x", "S": "c", "C": "c"}
    axes = "".join(letters[a] for a in names) if letters else None
    by_axis = letters or {"Z": "z", "Y": "y", "X": "x"}
    spacing, origin = (
        {by_axis[a]: v for a, v in d.items() if a in names} for d in (spacing, origin)
    )
    return {"": Stored((block,), axes, spacing, origin, interval and 1 / interval)}


def _stack(file: Any) -> Any:
    """Return the main series; pages that were appended one by one are a series each."""
    first = file.series[0]
    if len(file.series) > 1 and all(s.shape == first.shape and len(s) == 1 for s in file.series):
        pages = [series[0] for series in file.series]
        shape, axes = (len(pages), *pages[0].shape), f"I{pages[0].axes}"
        return tifffile.TiffPageSeries(pages, shape, first.dtype, axes, parent=file)
    return first


def _block(path: Path, file: Any, series: Any) -> Block:
    shape, length = tuple(series.get_shape(False)), path.stat().st_size
    if (file.imagej_metadata or {}).get("images", 0) > math.prod(shape) / series.keyframe.size:
        raise damaged(path, "it holds fewer pages than its header claims")
    if series.dataoffset is not None:
        return raw_block(path, series.dataoffset, shape, series.dtype.newbyteorder(file.byteorder))
    require_bytes(path, series.nbytes / _BEST_COMPRESSION, length)
    _require_all_pages(path, file)
    leading = next(i for i in range(len(shape) + 1) if math.prod(shape[:i]) == len(series))
    while shape[leading : leading + 1] == (1,) and len(shape) - leading > series.keyframe.ndim + 1:
        leading += 1
    pages = np.array([page.index for page in series]).reshape(shape[:leading])
    chunk = tuple(min(n, _PAGES_AT_ONCE) for n in shape[:leading]) + shape[leading:]
    return Block(path, partial(_read, path, pages, shape[leading:]), shape, series.dtype, chunk)


def _require_all_pages(path: Path, file: Any) -> None:
    """tifffile stops quietly at the page where a file was cut."""
    last = file.pages[-1]
    require_bytes(path, max(np.add(last.dataoffsets, last.databytecounts)), path.stat().st_size)
    file.filehandle.seek(file.pages.next_page_offset)
    if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
        raise damaged(path, "its last page points to one that is not there")


def _read(path: Path, pages: Array, page_shape: tuple[int, ...], key: Key) -> Array:
    wanted = np.asarray(pages[key[: pages.ndim]])
    with tifffile.TiffFile(path) as file:
        values = file.asarray(key=wanted.ravel().tolist()).reshape(wanted.shape + page_shape)
    return values[(slice(None),) * pages.ndim + key[pages.ndim :]]


def _scale(file: Any) -> tuple[dict[str, float], dict[str, float], float | None]:
    """Return spacing and origin in mm by TIFF's axis names, and the seconds between frames."""
    spacing, origin = {}, {}
    if file.is_ome:
        image = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]
        about = (image[0] if isinstance(image, list) else image)["Pixels"]
        for axis in "ZYX":
            unit = mm_per(about.get(f"PhysicalSize{axis}Unit", "um"))
            if unit and (size := positive(about.get(f"PhysicalSize{axis}"))):
                spacing[axis] = size * unit
        interval, time_unit = about.get("TimeIncrement"), about.get("TimeIncrementUnit", "s")
    else:
        # A plain TIFF's resolution is for printing, and says nothing about the tissue.
        about = file.imagej_metadata or {}
        across, down = file.pages.first.resolution
        for axis, size in {
            "Z": about.get("spacing"),
            "Y": down and 1 / down,
            "X": across and 1 / across,
        }.items():
            unit = mm_per(about.get(f"{axis.lower()}unit", about.get("unit")))
            if unit and positive(size):
                spacing[axis] = size * unit
                origin[axis] = -about.get(f"{axis.lower()}origin", 0) * size * unit
        interval, time_unit = about.get("finterval"), about.get("tunit", "s")
    return spacing, origin, positive((positive(interval) or 0) * (seconds_per(time_unit) or 0))


def _without(block: Block, names: str, dropped: list[str]) -> tuple[Block, str]:
    for name in dropped:
        block, names = block.taking(names.index(name), 0), names.replace(name, "", 1)
    return block, names


def _own(block: Block, names: str, notes: dict[str, Any]) -> Stored:
    axes = notes["axes"]
    wanted = "YX" + "Z" * ("y" in axes) + "T" * ("t" in axes) + "C" * (axes[0] in "tc")
    block, names = _without(block, names, [name for name in names if name not in wanted])
    if "channels" not in notes:  # In a volume, ImageJ has the channels inside the slices.
        return replace(with_notes(block, notes, None), axes=axes.replace("czy", "zcy"))
    parts = {name: block.taking(names.index("C"), i) for i, name in enumerate(notes["channels"])}
    frames = parts.get("values") or complex_block(parts["real"], parts["imag"])
    coherence = (
        parts["coherence"].astype(notes["coherence_dtype"]) if "coherence" in parts else None
    )
    return with_notes(frames, notes, coherence)
