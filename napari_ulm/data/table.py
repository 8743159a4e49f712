"""Points and tracks: pandas tables with `frame` (from 0), `z`, [`y`,] `x` in mm, and `track`.

`score` and the velocities `vz`, [`vy`,] `vx` in mm/s are optional. `attrs` may hold `frame_rate`,
`breaks` (see `Recording`) and `history`.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import SPACE_AXES, Array


def space_axes(table: pd.DataFrame) -> list[str]:
    """Return the table's position columns, in array order."""
    return list(SPACE_AXES[3 if "y" in table else 2])


def positions(table: pd.DataFrame) -> Array:
    """Return the positions in mm, (n, 2) or (n, 3)."""
    return np.stack([table[axis].to_numpy(float) for axis in space_axes(table)], axis=1)


def make_points(frame: ArrayLike, position: Array, **columns: ArrayLike) -> pd.DataFrame:
    """Build a table from frames (n,), positions in mm (n, ndim) and further columns."""
    space = dict(zip(SPACE_AXES[position.shape[1]], position.T, strict=True))
    return pd.DataFrame({"frame": np.asarray(frame, np.int64), **space, **columns})


def between(table: pd.DataFrame, start: int = 0, stop: int | None = None) -> pd.DataFrame:
    """Return the rows of frames `start:stop`."""
    frame = table["frame"].to_numpy()
    return table[(frame >= start) & (frame < (np.inf if stop is None else stop))]


def record_step(result: pd.DataFrame, source: pd.DataFrame, step: dict[str, Any]) -> pd.DataFrame:
    """Give `result` the attributes of the table it was made from, and one more step of history."""
    result.attrs = {**source.attrs, "history": (*source.attrs.get("history", ()), step)}
    return result


def check_points(table: pd.DataFrame, *, linked: bool = False, allow_empty: bool = False) -> None:
    """Refuse a table that is not points, or with `linked`, not tracks."""
    if not isinstance(table, pd.DataFrame):
        raise UlmError(f"Expected a table of points, not {type(table).__name__}.")
    if missing := [name for name in ("frame", "z", "x") if name not in table]:
        raise UlmError(f"The table has no column {missing[0]!r}; it needs frame, z and x.")
    if table.empty and not allow_empty:
        raise UlmError(f"There are no {'tracks' if linked else 'points'} in these frames.")
    if linked and "track" not in table:
        raise UlmError("These points are not linked into tracks yet; link them first.")
    for name in ["frame", *space_axes(table), *(["track"] if linked else [])]:
        values = table[name].to_numpy()
        if len(values) and (values.dtype.kind not in "iuf" or not np.isfinite(values).all()):
            raise UlmError(f"Column {name!r} holds NaN or text; remove those rows.")
    frame = table["frame"].to_numpy()
    if (frame < 0).any() or (frame.dtype.kind == "f" and (frame % 1).any()):
        raise UlmError("Column 'frame' must hold whole frame numbers, counted from 0.")
