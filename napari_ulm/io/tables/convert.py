"""From a stored table and the roles of its columns to this package's table."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array
from napari_ulm.io.tables.columns import ROLES, SPACE, VELOCITIES, is_own_layout, split_unit
from napari_ulm.io.tables.stored import StoredTable
from napari_ulm.io.units import mm_per, seconds_per

_LAST_FRAME = 2**31
_NO_VALUE = r"\s*(-*|nan|#?n/?a|null|none)\s*"


def stated_spacing(stored: StoredTable, roles: Mapping[str, str]) -> tuple[float, ...] | None:
    """Return mm per file unit for each position column, if the file says it for all of them."""
    own = is_own_layout(stored.table.columns)
    units = [
        stored.spacing.get(axis) or mm_per(split_unit(roles[axis])[1] or ("mm" if own else ""))
        for axis in SPACE
        if axis in roles
    ]
    known = tuple(unit for unit in units if unit)
    return known if known and len(known) == len(units) else None


def stated_first_frame(stored: StoredTable, name: str) -> int:
    """Return the number of the first frame: 0 under `frame`, as in Python; else 1, as in MATLAB."""
    if stored.first_frame is not None:
        return stored.first_frame
    from_zero = split_unit(name)[0] == "frame" or stored.table[name].isin([0, "0"]).any()
    return 0 if from_zero else 1


def numbers(path: Path, stored: StoredTable, name: str, *, gaps: bool = False) -> Array:
    """Return a column as floats, or name the row that is not one. With `gaps`, any may be NaN."""
    column = stored.table[name]
    values = _floats(column, stored.decimal)
    usable = np.isfinite(values)
    if gaps and column.dtype.kind not in "iuf":
        blank = column.astype("string").str.fullmatch(_NO_VALUE, case=False, na=True)
        usable = ~np.isnan(values) | blank.to_numpy(bool)
    elif gaps:
        return values
    if not usable.all():
        row = int(usable.argmin())
        held = "NaN or nothing" if pd.isna(column.iloc[row]) else repr(str(column.iloc[row]))
        raise UlmError(
            f"Row {column.index[row] + 1} of {path.name} has {held} in column {name!r}; "
            "put a number there or remove the row."
        )
    return values


def frames(path: Path, stored: StoredTable, name: str, first: int) -> Array:
    if stored.table[name].dtype == np.int64:
        return counted(path, name, stored.table[name].to_numpy() - first)
    values = numbers(path, stored, name) - first
    if (np.abs(values - values.round()) > 1e-6).any():
        raise UlmError(
            f"Column {name!r} of {path.name} does not hold whole frame numbers; "
            "if it is in seconds, give it the role 'time' in columns."
        )
    return counted(path, name, values.round())


def seconds(path: Path, stored: StoredTable, name: str) -> Array:
    return numbers(path, stored, name) * (seconds_per(split_unit(name)[1]) or 1.0)


def track_numbers(path: Path, stored: StoredTable, name: str) -> Array:
    """Return whole numbers as they are, and number any other names from 0."""
    column = stored.table[name]
    if column.dtype.kind == "i":
        return column.to_numpy(np.int64)
    if column.notna().all() and np.isnan(_floats(column, stored.decimal)).any():
        return np.asarray(pd.factorize(column.astype("string").str.strip())[0])
    values = numbers(path, stored, name)
    return np.asarray(pd.factorize(values)[0]) if (values % 1).any() else values.astype(np.int64)


def one_row_a_frame(table: pd.DataFrame, exact: Array) -> pd.DataFrame:
    """Of tracks sampled more finely than the frames, keep the row nearest to each frame.

    `exact` is each row's time in frames, before rounding.
    """
    nearest_first = table.iloc[np.argsort(np.abs(exact - table["frame"].to_numpy()), kind="stable")]
    return nearest_first.drop_duplicates(["track", "frame"]).sort_index().reset_index(drop=True)


def other_columns(
    path: Path, stored: StoredTable, roles: Mapping[str, str], spacing: Mapping[str, float]
) -> dict[str, Any]:
    """Return the score, the velocities in mm/s, and every column that has no role."""
    table = stored.table
    kept: dict[str, Any] = {}
    by_name = {name: role for role, name in roles.items()}
    for name in table.columns:
        role, column = by_name.get(name), table[name]

        if role in VELOCITIES and (unit := _velocity_unit(stored, name, spacing.get(role[1]))):
            kept[role] = numbers(path, stored, name, gaps=True) * unit
        elif role == "score":
            kept[role] = numbers(path, stored, name, gaps=True)
        elif role in (None, *VELOCITIES) and not _is_filler(column):
            # A leftover `y` would pass for elevation, and a `vz` of unknown unit for mm/s.
            kept[f"file_{name}" if name in ROLES and name != "time" else name] = column.array
    return kept


def _floats(column: "pd.Series[Any]", decimal: str) -> Array:
    """Return a column as floats, also where its digits are padded or grouped; text becomes NaN."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    other = "," if decimal == "." else "."
    separator = f"[{other}' \u00a0\u202f]"
    text = column.astype("string").str.strip().str.replace("−", "-")
    grouped = text.str.fullmatch(rf"[-+]?\d{{1,3}}({separator}\d{{3}})+([{decimal}]\d*)?", na=False)
    text = text.mask(grouped, text.str.replace(separator, "", regex=True))
    text = text.mask(text.str.contains(other, regex=False, na=False)).str.replace(",", ".")
    # to_numeric only tells which cells are numbers: it rounds their last digit.
    exact = text.where(pd.to_numeric(text, errors="coerce").notna()).astype("Float64")
    return exact.to_numpy(float, na_value=np.nan)


def _velocity_unit(stored: StoredTable, name: str, spacing: float | None) -> float | None:
    unit = split_unit(name)[1]
    if unit.endswith(("/s", "_s")):
        return mm_per(unit[:-2])
    return spacing if stored.columns or is_own_layout(stored.table.columns) else None


def _is_filler(column: "pd.Series[float]") -> bool:
    """An unnamed empty column, the row numbers that pandas and R put first, or a y of 0."""
    if column.name == "y":
        return bool((column == 0).all())
    if not str(column.name).startswith("column "):
        return False
    return bool(column.isna().all()) or (column.dtype.kind == "i" and column.name == "column 1")


def counted(path: Path, name: str, values: Array) -> Array:
    if len(values) and not 0 <= values.min() <= values.max() < _LAST_FRAME:
        raise UlmError(
            f"Column {name!r} of {path.name} gives frames {values.min():g} to {values.max():g}, "
            f"outside 0 to {_LAST_FRAME:,}; check the column and first_frame."
        )
    return values.astype(np.int64)
