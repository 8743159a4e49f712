"""Points and tracks in MAT-files: PALA's layouts, the Provost lab's, plain matrices and our own."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array
from napari_ulm.io.atomic import replacing
from napari_ulm.io.failures import OtherKind
from napari_ulm.io.mat.settings import Geometry, geometry, open_mat
from napari_ulm.io.mat.variable import MatFile, leaves
from napari_ulm.io.notes import KEY, checked_notes, encode
from napari_ulm.io.tables.columns import ROLES
from napari_ulm.io.tables.stored import StoredTable

# The columns of each known variable. `time` is in seconds from the track's own start.
_LAYOUTS = {
    "MatTracking": ("score", "z", "x", "frame"),
    "ListPos": ("x", "y", "z", "score", "frame"),
    "Track_raw": ("z", "x", "frame"),
    "Track_interp": ("z", "x", "mean_speed"),
    "Track_tot": ("z", "x", "vz", "vx", "time"),
    "tracks": ("x", "y", "z", "frame", "score"),
}
_WIDTHS = range(3, 17)
_OWN = "points"


def tables(path: Path, known_only: bool) -> dict[str, StoredTable]:
    """With `known_only`, no other variable is loaded: a cell may hold gigabytes of images."""
    file = open_mat(path)
    if KEY in file.variables:
        return {"": _own(file)}
    known = geometry(file)
    familiar = [name for name in file.variables if _whole_name(name) in _LAYOUTS]
    names = familiar if familiar or known_only else list(file.variables)
    found = {name: _describe(name, rows, known) for name, rows in _matrices(file, names)}
    if not found:
        raise OtherKind(f"{path.name} holds no points or tracks: it has no matrix or cell of them.")
    return found


def write(path: Path, table: pd.DataFrame, notes: dict[str, Any]) -> None:
    """Write a struct of columns, which `struct2table` takes. Frames count from 1 there."""
    from scipy.io import savemat

    if path.is_file() and KEY not in open_mat(path).variables:
        raise UlmError(
            f"{path.name} holds other variables, which would be lost; choose another name."
        )
    fields: dict[str, Any] = {}
    for name, column in table.assign(frame=table["frame"] + 1).items():
        field = re.sub(r"\W", "_", str(name), flags=re.ASCII)[:56]
        if not field[:1].isalpha() or field in fields:
            field = f"c{len(fields) + 1}_{field}"
        if column.dtype.kind in "buif":
            # Integer classes saturate and round in MATLAB's arithmetic.
            fields[field] = column.to_numpy(float, na_value=np.nan)
        else:
            fields[field] = column.astype("string").to_numpy(object, na_value=math.nan)
    if sum(values.nbytes for values in fields.values()) >= 2**31:
        raise UlmError(f"{path.name} would pass MATLAB's limit of 2 GB; write a .csv instead.")
    content = {_OWN: fields, KEY: encode({**notes, "header": list(table.columns)})}
    if rate := notes["attrs"].get("frame_rate"):
        content["frame_rate"] = rate
    with replacing(path) as draft:
        savemat(draft, content, appendmat=False, oned_as="column", long_field_names=True)


def _own(file: MatFile) -> StoredTable:
    notes = checked_notes(file.path, json.loads(file.load(KEY)))
    fields = file.load(_OWN)
    names = notes["header"] if len(fields) == len(notes["header"]) else list(fields)
    columns = {
        name: pd.array([v if isinstance(v, str) else None for v in values], dtype="string")
        if isinstance(values, list)
        else values.ravel()
        for name, values in zip(names, fields.values(), strict=True)
    }
    return StoredTable(pd.DataFrame(columns), first_frame=1, notes=notes)


def _whole_name(name: str) -> str:
    """PALA cuts Track_tot into three, to keep each part under the size limit of v6."""
    return re.sub(r"^(Track_tot)_\d+$", r"\1", name)


def _matrices(file: MatFile, names: list[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each variable that may be a table, with numbered columns and `track` for a cell."""
    cells: dict[str, list[Any]] = {}
    for name in sorted(names):
        variable = file.variables[name]
        shape = variable.shape
        if variable.kind == "cell":
            cells.setdefault(_whole_name(name), []).extend(file.load(name))
        elif variable.kind == "numeric" and name == "ListPos" and shape[1] == 4:
            rows = np.atleast_3d(file.load(name)).transpose(2, 0, 1)
            frame, bubble = np.nonzero(np.isfinite(rows).all(axis=2))
            yield name, _numbered(np.column_stack([rows[frame, bubble], frame + 1]))
        elif variable.kind == "numeric" and len(shape) == 2 and shape[1] in _WIDTHS:
            # One row is more likely a setting, such as a size, than a table of one point.
            matrix = file.load(name)
            if np.isrealobj(matrix) and (len(matrix) > 1 or name in _LAYOUTS):
                yield name, _numbered(matrix)
    for name, cell in cells.items():
        by_algorithm = name in ("Track_raw", "Track_interp") and len(cell) > 1
        if by_algorithm and all(isinstance(entry, list) for entry in cell):
            parts = {f"{name}{{{i}}}": entry for i, entry in enumerate(cell, 1)}
        else:
            parts = {name: cell}
        for label, part in parts.items():
            if (tracks := _tracks(part, known=name in _LAYOUTS)) is not None:
                yield label, tracks


def _tracks(cell: list[Any], *, known: bool) -> pd.DataFrame | None:
    tracks = [entry for _, entry in leaves("", cell) if np.size(entry)]
    if not all(isinstance(t, np.ndarray) and t.ndim == 2 and np.isrealobj(t) for t in tracks):
        return None
    tracks = [t for t in tracks if len(t) > 1 or t.any()]  # PALA's empty block is [0 0 0 0].
    widths = {track.shape[1] for track in tracks}
    if not tracks and known:
        return pd.DataFrame({"track": np.zeros(0, int)})
    if len(widths) != 1 or widths.pop() not in _WIDTHS:
        return None
    number = np.repeat(np.arange(len(tracks)), [len(track) for track in tracks])
    return _numbered(np.concatenate(tracks)).assign(track=number)


def _numbered(rows: Array) -> pd.DataFrame:
    return pd.DataFrame(
        rows.astype(float), columns=[f"column {i + 1}" for i in range(rows.shape[1])]
    )


def _describe(name: str, table: pd.DataFrame, known: Geometry) -> StoredTable:
    name = name.partition("{")[0]
    stored = StoredTable(table, frame_rate=known.frame_rate)
    numbered = [column for column in table.columns if column != "track"]
    layout = _LAYOUTS.get(name, ())
    if table.empty:
        table = table.assign(**dict.fromkeys(layout, 0.0))
    elif len(layout) != len(numbered) or (name == "tracks" and "track" not in table):
        return stored
    table = table.rename(columns=dict(zip(numbered, layout, strict=False)))
    if name == "Track_interp":
        table = _timed_by_speed(table)
    columns = {role: role for role in ROLES if role in table}
    stored = replace(stored, table=table, columns=columns, first_frame=1)
    if name == "MatTracking":  # Pixels, counted from 1
        return replace(stored, spacing=known.spacing, origin=known.origin, first_pixel=1)
    if name != "tracks" and known.wavelength:
        return replace(stored, spacing=dict.fromkeys("zyx", known.wavelength))
    return stored


def _timed_by_speed(table: pd.DataFrame) -> pd.DataFrame:
    """Track_interp has no clock, but its path and its mean speed give one."""
    by_track = table.groupby("track")
    steps = np.hypot(by_track["z"].diff(), by_track["x"].diff())
    seconds = pd.Series(steps / table["mean_speed"].where(table["mean_speed"] > 0)).fillna(0.0)
    return table.drop(columns="mean_speed").assign(time=seconds.groupby(table["track"]).cumsum())
