"""Reads any Image, Labels, Points or Tracks layer as ULM data, whichever plugin made it."""

from typing import Any

import numpy as np
from napari.layers import Image, Labels, Points, Tracks

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import SPACE_AXES, Array, Grid
from napari_ulm.data.recording import Recording
from napari_ulm.data.table import make_points
from napari_ulm.gui.items import ITEM, Item, Table, VesselMaps
from napari_ulm.gui.stage import PARKED, WINDOW, units_of
from napari_ulm.io.maps import Map


class Uncalibrated(UlmError):
    """The layer's axes are in pixels."""


def item_of(layer: Any) -> Item:
    """Return what `layer` holds. This is quick and reads no frames."""
    if layer is None:
        raise UlmError("Select a layer first.")
    item: Item | None = layer.metadata.get(ITEM)
    if isinstance(item, Table) and _edited(layer):
        edited = _table(layer, item.grid)
        edited.rows.attrs = item.rows.attrs
        return edited
    if item is not None:
        return item
    if isinstance(layer, Points | Tracks):
        return _table(layer, None)
    if not isinstance(layer, Image | Labels) or getattr(layer, "rgb", False):
        raise UlmError(f"{layer.name} is not a grey image, labels, points or tracks.")
    data = layer.data[0] if layer.multiscale else layer.data
    scale, origin, timed = _geometry(layer)
    if timed:
        return Recording(data, scale[1:], 1 / scale[0], origin=origin[1:])
    return Map(data, Grid(data.shape, scale, origin), layer.name)


def recording_of(layer: Any) -> Recording:
    """Return the recording in `layer`, complex and uncropped if it was opened so."""
    if not isinstance(item := item_of(layer), Recording):
        raise UlmError(f"{layer.name} is not a recording; select a 2D+t or 3D+t image.")
    return item


def table_of(layer: Any, *, linked: bool = False) -> Table:
    """Return all the points, or with `linked` the tracks, in `layer` or behind its vessel map."""
    item = item_of(layer)
    table = item.source if isinstance(item, VesselMaps) else item
    if not isinstance(table, Table):
        raise UlmError(f"{layer.name} holds no {'tracks' if linked else 'points or tracks'}.")
    if table.rows.empty:
        raise UlmError(f"{layer.name} is empty; select a layer with points in it.")
    if linked and not table.linked:
        raise UlmError(f"{layer.name} is not linked into tracks yet; link it first.")
    return table


def calibrate(layer: Any, spacing: tuple[float, ...], frame_rate: float | None) -> None:
    """Put a layer that is in pixels into mm and seconds. Without a frame rate it has no time."""
    timed = frame_rate is not None
    if layer.ndim - timed not in SPACE_AXES:
        cure = "leave the frame rate empty" if layer.ndim == 2 else "give its frame rate"
        raise UlmError(f"{layer.name} has {layer.ndim} axes; {cure}.")
    grid = Grid((1,) * (layer.ndim - timed), spacing)
    layer.axis_labels = ("t",) * timed + grid.axes
    layer.scale = (1 / (frame_rate or 1),) * timed + grid.spacing
    layer.units = units_of(layer.axis_labels)


def _edited(layer: Any) -> bool:
    """Say whether napari's own tools have changed a Points layer that shows its whole table."""
    window = layer.metadata[WINDOW]
    editable = isinstance(layer, Points) and window.whole
    return editable and not np.array_equal(layer.data, window.around(0)["data"])


def _geometry(layer: Any) -> tuple[Array, Array, bool]:
    """Return the layer's scale and origin in s and mm, and whether its first axis is time."""
    if layer.ndim > 4:
        raise UlmError(f"{layer.name} has {layer.ndim} axes; the most is 4, (t, z, y, x).")
    parked = PARKED in layer.metadata
    timed = layer.axis_labels[0] == "t" if parked else layer.units[0].is_compatible_with("s")
    wanted = ["s"] * timed + ["mm"] * (layer.ndim - timed)
    pairs = list(zip(layer.units, wanted, strict=True))
    if not parked and not all(unit.is_compatible_with(name) for unit, name in pairs):
        raise Uncalibrated(f"{layer.name} is in pixels; give its spacing and frame rate first.")
    factor = np.array([1.0 if parked else (1 * unit).m_as(name) for unit, name in pairs])
    origin = np.array(layer.data_to_world((0,) * layer.ndim))
    steps = np.array([layer.data_to_world(row) for row in np.eye(layer.ndim)]) - origin
    if not np.allclose(steps, np.diag(np.diag(steps))):
        raise UlmError(f"{layer.name} is rotated or sheared; reset its transform first.")
    return np.diag(steps) * factor, origin * factor, timed


def _table(layer: Any, grid: Grid | None) -> Table:
    if not len(layer.data):
        raise UlmError(f"{layer.name} is empty; select a layer with points in it.")
    scale, origin, timed = _geometry(layer)
    if not timed or layer.ndim < 3:
        raise UlmError(
            f"{layer.name} has no time axis; points need axes (t, z, x) or (t, z, y, x)."
        )
    data = np.asarray(layer.data, float)
    if not np.isfinite(data).all():
        raise UlmError(f"{layer.name} holds NaN positions; remove those points.")
    columns = {}
    if isinstance(layer, Tracks):
        columns["track"], data = data[:, 0].astype(np.int64), data[:, 1:]
    if "score" in layer.features:
        columns["score"] = layer.features["score"].to_numpy()
    frames = np.rint(data[:, 0] + origin[0] / scale[0])
    return Table(
        make_points(frames, data[:, 1:] * scale[1:] + origin[1:], **columns), 1 / scale[0], grid
    )
