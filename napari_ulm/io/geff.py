"""Tracks in GEFF, the graph format of the cell-tracking tools: a node a point, an edge a link."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import SPACE_AXES, Array
from napari_ulm.data.table import check_points, make_points, space_axes
from napari_ulm.io.atomic import replacing
from napari_ulm.io.units import mm_per

_EXTRA = "napari-ulm"


def write_geff(table: pd.DataFrame, path: str | Path) -> None:
    """Write points or tracks with all their columns; positions in mm, time in frames."""
    from geff import GeffMetadata
    from geff.core_io import write_arrays

    check_points(table, allow_empty=True)
    if Path(path).exists() and not any(Path(path).glob("nodes/ids")):
        raise UlmError(f"{Path(path).name} exists and is no GEFF store; choose another name.")
    time: dict[str, Any] = {"name": "frame", "type": "time", "unit": "frame"}
    if rate := table.attrs.get("frame_rate"):
        time |= {"scale": 1 / rate, "scaled_unit": "second"}
    metadata = GeffMetadata(
        directed=True,
        axes=[
            time,
            *({"name": a, "type": "space", "unit": "millimeter"} for a in space_axes(table)),
        ],
        node_props_metadata={},
        edge_props_metadata={},
        track_node_props={"tracklet": "track"} if "track" in table else None,
        extra={_EXTRA: table.attrs},
    )
    columns = {str(name): {"values": _plain(table[name]), "missing": None} for name in table}
    with replacing(path) as draft:
        write_arrays(draft, np.arange(len(table), dtype="u8"), columns, _links(table), {}, metadata)


def read_geff(path: str | Path) -> pd.DataFrame:
    """Read a GEFF store whose space axes are named z, [y,] x. A fork starts new tracks."""
    from geff.core_io import read_to_memory

    name = Path(path).name
    try:
        graph = read_to_memory(Path(path).expanduser())
    except (ValueError, KeyError, RuntimeError) as error:
        raise UlmError(f"{name} is not a whole GEFF store; export it again.") from error
    axes = {axis.name: axis for axis in graph["metadata"].axes or ()}
    space = SPACE_AXES[3 if "y" in axes else 2]
    time = next((axis for axis in axes.values() if axis.type == "time"), None)
    if time is None or not set(space) <= set(axes):
        raise UlmError(f"{name} has axes {', '.join(axes)}; it needs time, z (depth), [y,] and x.")
    columns = {
        key: _column(**prop)
        for key, prop in graph["node_props"].items()
        if prop["values"].ndim == 1
    }
    place = np.column_stack([_in_mm(name, axes[a], columns.pop(a)) for a in space])
    frame = columns.pop(time.name)
    if time.unit not in (None, "frame") or (frame % 1).any():
        raise UlmError(f"{name} does not count time in frames; export it with frame numbers.")
    columns.pop("frame", None)
    table = make_points(frame, place, **columns)
    if "track" not in table and len(graph["edge_ids"]):
        table["track"] = _tracks(graph["node_ids"], graph["edge_ids"])
    table.attrs = dict(graph["metadata"].extra.get(_EXTRA, {}))
    check_points(table, allow_empty=True)
    return table


def _plain(column: "pd.Series[Any]") -> Array:
    numeric = pd.api.types.is_numeric_dtype(column)
    return np.asarray(column) if numeric else np.asarray(column.fillna("").tolist(), str)


def _column(values: Array, missing: Array | None) -> "pd.Series[Any]":
    return pd.Series(values) if missing is None else pd.Series(values).mask(missing)


def _links(table: pd.DataFrame) -> Array:
    if "track" not in table:
        return np.empty((0, 2), "u8")
    order = np.lexsort([table["frame"], table["track"]])
    same = np.diff(table["track"].to_numpy()[order]) == 0
    return np.asarray(np.column_stack([order[:-1], order[1:]])[same], "u8")


def _tracks(nodes: Array, edges: Array) -> Array:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    parent, child = pd.Index(nodes).get_indexer(pd.Index(edges.ravel())).reshape(-1, 2).T
    single = (np.bincount(parent)[parent] == 1) & (np.bincount(child)[child] == 1)
    links = coo_array((np.ones(single.sum()), (parent[single], child[single])), (len(nodes),) * 2)
    return np.asarray(connected_components(links, directed=False)[1], np.int64)


def _in_mm(name: str, axis: Any, values: "pd.Series[Any]") -> Array:
    unit = axis.unit if axis.scale is None else axis.scaled_unit
    if (mm := mm_per(unit)) is None:
        raise UlmError(f"{name} gives {axis.name} in {unit or 'no unit'}; export it in mm or µm.")
    return np.asarray((values * (axis.scale or 1) + (axis.offset or 0)) * mm, float)
