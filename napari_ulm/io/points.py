"""Read points or tracks in any layout, and write them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Grid
from napari_ulm.data.provenance import step
from napari_ulm.data.settings import Setting, checked
from napari_ulm.data.table import check_points
from napari_ulm.io.arguments import FrameRate, Origin, PerAxis, VariableName
from napari_ulm.io.failures import OtherKind, Unanswered, choose, existing, reading
from napari_ulm.io.tables import convert
from napari_ulm.io.tables.columns import SPACE, is_evident, suggest, with_unit
from napari_ulm.io.tables.stored import StoredTable

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
WRITTEN_SUFFIXES = (".csv", ".mat", ".geff")
Columns = Mapping[str, str | None]


@checked
def read_points(
    path: str | Path,
    spacing: Annotated[
        PerAxis, Setting("Length of the file's unit, for all axes or each", "mm")
    ] = None,
    columns: Columns | None = None,
    *,
    frame_rate: FrameRate = None,
    variable: VariableName = None,
    origin: Origin = None,
    first_frame: Annotated[
        int | None, Setting("The number that the file gives its first frame")
    ] = None,
) -> pd.DataFrame:
    """Return points or tracks with frames from 0 and positions in mm, and any further columns.

    `columns` says which column is z (depth), y, x, frame, time (s), track or score, as in
    `{"z": "X", "x": "Z"}`; None says that there is no such column. If neither the file nor an
    argument says something, `Unanswered` names the argument.
    """
    path = existing(path)
    stored = choose(path, tables_in(path), variable)
    return interpret(path, stored, spacing, columns, frame_rate, origin, first_frame)


def tables_in(path: Path, *, known_only: bool = False) -> dict[str, StoredTable]:
    """Return the tables at `path` by name, which is "" in a format that holds only one."""
    suffix = path.suffix.lower()
    with reading(path):
        if suffix in TEXT_SUFFIXES:
            from napari_ulm.io.tables.delimited import read

            return {"": read(path)}
        if suffix == ".mat":
            from napari_ulm.io.tables.matlab import tables

            return tables(path, known_only)
        if suffix == ".geff":
            from napari_ulm.io.geff import read_geff

            table = read_geff(path)
            return {"": StoredTable(table.rename(columns=with_unit), notes=_notes(table))}
    raise OtherKind(
        f"{path.name} is not a table of points; use {', '.join(TEXT_SUFFIXES)} or .mat."
    )


def interpret(
    path: Path,
    stored: StoredTable,
    spacing: PerAxis = None,
    columns: Columns | None = None,
    frame_rate: float | None = None,
    origin: PerAxis = None,
    first_frame: int | None = None,
) -> pd.DataFrame:
    """Make the table from what the file says and from the arguments of `read_points`."""
    roles = suggest(stored, columns or {})
    attrs = dict(stored.notes.get("attrs", {}))
    frame_rate = frame_rate or stored.frame_rate or attrs.get("frame_rate")
    spacing = convert.stated_spacing(stored, roles) if spacing is None else spacing
    _require_answers(path, stored, roles, columns or {}, spacing, frame_rate)
    space = [axis for axis in SPACE if axis in roles]
    if (
        len(space) == 2
        and np.size(spacing or 0) == 3
        and "y" in suggest(replace(stored, table=stored.table[:0]), {})
    ):
        spacing = tuple(np.ravel(spacing or 0)[::2])  # The file's y was constant, and is dropped.
    if origin is None:
        origin = tuple(stored.origin.get(axis, 0.0) for axis in space)
    grid = Grid([1] * len(space), spacing or 0.0, origin)
    if stored.table[roles["z"]].hasnans:
        stored = replace(stored, table=stored.table.dropna(how="all"))
    if "frame" in roles:
        if first_frame is None:
            first_frame = convert.stated_first_frame(stored, roles["frame"])
        found: dict[str, Any] = {"frame": convert.frames(path, stored, roles["frame"], first_frame)}
    else:
        exact = convert.seconds(path, stored, roles["time"]) * (frame_rate or 0)
        found = {"frame": convert.counted(path, roles["time"], exact.round())}
    for axis, unit, start in zip(space, grid.spacing, grid.origin, strict=True):
        found[axis] = (
            convert.numbers(path, stored, roles[axis]) - stored.first_pixel
        ) * unit + start
    if "track" in roles:
        found["track"] = convert.track_numbers(path, stored, roles["track"])
    found |= convert.other_columns(path, stored, roles, dict(zip(space, grid.spacing, strict=True)))
    table = pd.DataFrame(found)  # A copy: Arrow's own arrays are read-only.
    if "time" in roles and "track" in roles:
        table = convert.one_row_a_frame(table, exact)
    if stored.notes:
        table = _as_written(table, stored.notes["dtypes"])
    else:
        settings = {"columns": roles, "spacing": list(grid.spacing), "first_frame": first_frame}
        attrs["history"] = [step("read_points", file=path.name, **settings)]
    table.attrs = {key: tuple(v) if isinstance(v, list) else v for key, v in attrs.items()}
    if frame_rate:
        table.attrs["frame_rate"] = frame_rate
    return table


def write_points(table: pd.DataFrame, path: str | Path) -> None:
    """Write CSV (.csv), MATLAB (.mat) or GEFF (.geff), with units, further columns and `attrs`."""
    path = Path(path).expanduser()
    suffix = table_suffix(path)
    if suffix == ".csv":
        with appending_points(path) as append:
            append(table)
    elif suffix == ".mat":
        from napari_ulm.io.tables.matlab import write

        write(path, *_to_store(table))
    else:
        from napari_ulm.io.geff import write_geff

        write_geff(table, path)


def table_suffix(path: Path) -> str:
    """Return the suffix of a table to be written, or refuse the name."""
    if path.suffix.lower() not in WRITTEN_SUFFIXES:
        raise UlmError(
            f"Points cannot be written as {path.name}; end the name in .csv, .mat or .geff."
        )
    return path.suffix.lower()


@contextmanager
def appending_points(path: str | Path) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Yield a call that adds rows to a CSV; call it at least once, always with the same columns.

    The file appears when the block ends, with the `attrs` of the last table.
    """
    from napari_ulm.io.tables.delimited import appending

    with appending(Path(path).expanduser()) as append:
        yield lambda table: append(*_to_store(table))


def _to_store(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Any]]:
    check_points(table, allow_empty=True)
    named = {with_unit(str(name)): table[name].array for name in table}
    if len(named) < table.shape[1]:
        raise UlmError("Two columns would be written under one name, such as z_mm; rename one.")
    return pd.DataFrame(named, copy=False), _notes(table)


def _notes(table: pd.DataFrame) -> dict[str, Any]:
    return {"attrs": table.attrs, "dtypes": {str(n): str(t) for n, t in table.dtypes.items()}}


def _require_answers(
    path: Path,
    stored: StoredTable,
    roles: Mapping[str, str],
    given: Columns,
    spacing: PerAxis,
    frame_rate: float | None,
) -> None:
    missing = {}
    found = {"z", "x"} <= set(roles) and bool({"frame", "time"} & set(roles))
    if not found or not ("z" in given or is_evident(stored)):
        names = ", ".join(list(stored.table.columns)[:12])
        missing["columns"] = f"which of {names} is z, the depth, which x and which frame"
    if spacing is None:
        missing["spacing"] = "mm per unit of the file, so 1 if it is in mm"
    if "time" in roles and not frame_rate:
        missing["frame_rate"] = "Hz, to turn its times into frames"
    if missing:
        raise Unanswered(path, missing)


def _as_written(table: pd.DataFrame, dtypes: Mapping[str, str]) -> pd.DataFrame:
    """Restore the order and the types of the columns, where edits since have left that exact."""
    names = [name for name in dtypes if name in table]
    table = table[names + [name for name in table.columns if name not in dtypes]]
    for name in names:
        column, dtype = table[name], pd.api.types.pandas_dtype(dtypes[name])
        numeric = column.dtype.kind in "buif" or column.isna().all()
        if column.dtype == dtype or (dtype.kind in "buif" and not numeric):
            continue
        if (
            isinstance(dtype, np.dtype)
            and dtype.kind in "bui"
            and (column.astype(float) % 1 != 0).any()
        ):
            continue
        table[name] = column.astype(dtype)
    return table
