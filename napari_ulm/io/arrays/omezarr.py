"""Zarr and OME-Zarr. It reads OME 0.4 and 0.5, and writes 0.4, which Fiji and MATLAB both open."""

import json
import math
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numcodecs import Blosc

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array, Grid
from napari_ulm.io.arrays.stored import Block, Key, Stored, join_parts, with_notes
from napari_ulm.io.failures import damaged
from napari_ulm.io.notes import KEY, checked_notes, encode
from napari_ulm.io.units import mm_per, seconds_per

IMAGE, COHERENCE = "0", "coherence"


def inspect(path: Path) -> dict[str, Stored]:
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        return {"": Stored((_block(path, root),))}
    attrs: dict[str, Any] = dict(root.attrs)
    if KEY in attrs:
        notes = checked_notes(path, attrs[KEY])
        if notes.get("unfinished"):
            raise UlmError(f"{path.name} is unfinished; run the same step again to complete it.")
        if (held := count_chunks(path)) < notes.get("chunks", 0):
            raise damaged(path, f"it has {held:,} of its {notes['chunks']:,} chunks")
        coherence = _block(path, root[COHERENCE]) if COHERENCE in root else None
        return {"": with_notes(_block(path, root[IMAGE]), notes, coherence)}
    if "multiscales" in attrs.get("ome", attrs):
        return {"": _image(path, root, attrs.get("ome", attrs)["multiscales"][0])}
    arrays = {n: a for n, a in root.members(max_depth=None) if isinstance(a, zarr.Array)}
    blocks = {n: _block(path, a) for n, a in sorted(arrays.items()) if a.dtype.kind in "buifc"}
    return {name: Stored((block,)) for name, block in join_parts(blocks).items()}


def count_chunks(path: Path) -> int:
    """Count the stored chunks along time. Zarr itself reads one that a copy has lost as zeros."""
    return sum(name.isdigit() for name in os.listdir(path / IMAGE))  # noqa: PTH208


def create_group(path: Path, grid: Grid, notes: dict[str, Any]) -> zarr.Group:
    """Make the group for an image with axes `notes["axes"]`: an optional t or c, then space."""
    # Viewers take y for the rows of a 2D image, so depth goes by that name there.
    axes = [{"name": a, "type": "space", "unit": "millimeter"} for a in "zyx"[-grid.ndim :]]
    scale, shift = list(grid.spacing), list(grid.origin)
    if notes["axes"][0] == "t":
        axes.insert(0, {"name": "t", "type": "time", "unit": "second"})
        scale, shift = [1 / notes["frame_rate"], *scale], [0.0, *shift]
    elif notes["axes"][0] == "c":
        axes.insert(0, {"name": "c", "type": "channel"})
        scale, shift = [1.0, *scale], [0.0, *shift]
    moves = [{"type": "scale", "scale": scale}, {"type": "translation", "translation": shift}]
    dataset = {"path": IMAGE, "coordinateTransformations": moves}
    image = {"version": "0.4", "name": path.stem, "axes": axes, "datasets": [dataset]}
    attributes = {"multiscales": [image], KEY: json.loads(encode(notes))}
    return zarr.create_group(path, zarr_format=2, attributes=attributes)


def create_array(
    group: zarr.Group, name: str, shape: tuple[int, ...], dtype: Any, chunks: Any = "auto"
) -> Any:
    return group.create_array(
        name,
        shape=shape,
        dtype=np.uint8 if dtype == np.bool_ else dtype,  # Fiji has no booleans.
        chunks=chunks,
        fill_value=0,
        compressors=Blosc("lz4", 3, Blosc.SHUFFLE),
        chunk_key_encoding={"name": "v2", "separator": "/"},
    )


def write_image(path: Path, array: Array, grid: Grid, notes: dict[str, Any]) -> None:
    create_array(create_group(path, grid, notes), IMAGE, array.shape, array.dtype)[...] = array


def _block(path: Path, array: Any) -> Block:
    return Block(path, partial(_read, array), array.shape, array.dtype, array.chunks)


def _read(array: Any, key: Key) -> Array:
    return np.asarray(array[key])


def _image(path: Path, root: Any, image: dict[str, Any]) -> Stored:
    finest = image["datasets"][0]
    block = _block(path, root[finest["path"]])
    scale, shift = np.ones(len(block.shape)), np.zeros(len(block.shape))
    for move in (m for part in (finest, image) for m in part.get("coordinateTransformations", ())):
        factor = np.array(move.get("scale", 1.0))
        scale, shift = scale * factor, shift * factor + np.array(move.get("translation", 0.0))
    described: list[Any] = [
        a if isinstance(a, dict) else {"name": a} for a in image.get("axes", "tczyx")
    ]
    letters: list[Any] = [
        {"time": "t", "channel": "c"}.get(a.get("type", ""), a["name"]) for a in described
    ]
    if "y" in letters and dict(zip(letters, block.shape, strict=True)).get("z", 1) == 1:
        letters = [{"z": "", "y": "z"}.get(a, a) for a in letters]
    spacing, origin, rate = {}, {}, None
    for letter, axis, step, start in zip(letters, described, scale, shift, strict=True):
        if letter == "t" and (seconds := seconds_per(axis.get("unit"))) and step > 0:
            rate = float(1 / (step * seconds))
        elif letter and (mm := mm_per(axis.get("unit"))) and math.isfinite(step):
            spacing[letter], origin[letter] = float(step * mm), float(start * mm)
    for flat in reversed([i for i, letter in enumerate(letters) if not letter]):
        block = block.taking(flat, 0)
    axes = "".join(letters) if set(letters) <= {"", *"tczyx"} else None
    return Stored((block,), axes, spacing, origin, rate)
