"""The one layer factory: every layer gets its scale, units and axis labels here."""

import math
from typing import Any

import numpy as np
import pandas as pd
from napari.layers import Layer
from napari.utils.colormaps import DirectLabelColormap
from napari.utils.colormaps.standardize_color import transform_color

from napari_ulm.data.frames import Frames
from napari_ulm.data.grid import Grid
from napari_ulm.data.recording import Recording
from napari_ulm.data.table import positions, space_axes
from napari_ulm.evaluation.counts import COLOURS, Outcome
from napari_ulm.gui.display import Display
from napari_ulm.gui.items import ITEM, Item, Kind, Table, VesselMaps
from napari_ulm.gui.rows import TAIL, RowWindow
from napari_ulm.gui.stage import DISPLAY, WINDOW, Stage, units_of
from napari_ulm.io.maps import Map

LayerData = tuple[Any, dict[str, Any], Kind]

OWNER = "ulm_result"
"""The metadata key that says which result a layer is."""
_NAMED = "ulm_named"
MASK_VALUES = 32
"""A map of whole numbers without a unit, and with no more values than this, is a mask."""
SIGNED = {"name": "signed", "colors": ["#7fe3ff", "#1560ff", "black", "#ff3010", "#ffe066"]}


def placement(grid: Grid, frame_rate: float | None = None) -> dict[str, Any]:
    """Return the arguments of a layer whose data units are frames (if timed) and pixels."""
    timed = frame_rate is not None
    labels = ("t",) * timed + grid.axes
    return {
        "scale": (1 / (frame_rate or 1),) * timed + grid.spacing,
        "translate": (0.0,) * timed + grid.origin,
        "axis_labels": labels,
        "units": units_of(labels),
    }


def timeline(frames: Frames) -> Any:
    """Return the Dask array for a layer. Dask loads here, which keeps a dock quick to open."""
    from napari_ulm.gui.timeline import Timeline

    return Timeline.of(frames)


def outcome_colours() -> DirectLabelColormap:
    """Return the colour map of a Labels layer that holds `Outcome` values."""
    colours: dict[int | None, str] = {int(outcome): colour for outcome, colour in COLOURS.items()}
    return DirectLabelColormap(color_dict={None: "transparent", 0: "transparent", **colours})


def layer_data(item: Item, name: str, frame: int = 0, **style: Any) -> LayerData:
    """Describe the layer for `item`, first seen at `frame`. It reads data: call it in a job."""
    if isinstance(item, Recording):
        data, options, kind = _recording(item, frame)
    elif isinstance(item, Table):
        data, options, kind = _table(item, frame)
    elif isinstance(item, Map):
        data, options, kind = _map(item)
    else:
        data, options, kind = _vessel_maps(item)
    metadata = {ITEM: item, **options.get("metadata", {})}
    return data, {**options, **style, "name": name, "metadata": metadata}, kind


def prepare(viewer: Any, described: LayerData) -> None:
    """Get the viewer ready for a layer. A reader calls this, since napari adds its layers."""
    data, labels = described[0], described[1]["axis_labels"]
    if len(labels) == 3 and hasattr(data, "declining"):
        viewer.dims.ndisplay = 2
    Stage.attach(viewer).make_way(sum(axis != "t" for axis in labels))


def show(viewer: Any, described: LayerData, *, key: str = "", select: bool = True) -> Layer:
    """Add a layer. With a `key`, it updates or replaces the last one shown with that key."""
    data, options, kind = described
    prepare(viewer, described)
    selected, old = viewer.layers.selection.active, find(viewer, key) if key else None
    if old is not None and old.name != old.metadata[_NAMED]:
        # Renaming a result is how a user keeps it.
        old.metadata[OWNER], old = "", None
    if old is not None and _can_take(old, described):
        layer = old
        layer.metadata.update(options["metadata"])
        if DISPLAY in layer.metadata:
            layer.metadata[DISPLAY].hurried = Stage.attach(viewer).stepping
        layer.data = data
        for name in (
            options.keys() & {"border_color", "features", "contrast_limits"} if len(data) else ()
        ):
            setattr(layer, name, options[name])
        layer.visible = options.get("visible", True)
    else:
        layer = Layer.create(data, options, kind)
        layer.metadata[OWNER] = key
        index = len(viewer.layers) if old is None else viewer.layers.index(old)
        viewer.layers.insert(index, layer)
        if old is not None:
            viewer.layers.remove(old)
            layer.name = old.name
        layer.metadata[_NAMED] = layer.name
        if getattr(layer.metadata.get(ITEM), "unit", ""):
            layer.colorbar.visible = True
    keep = not select and selected is not None and selected in viewer.layers
    viewer.layers.selection.active = selected if keep else layer
    return layer


def _can_take(layer: Layer, described: LayerData) -> bool:
    """Say whether the data fits the layer as it is, which keeps the user's colours."""
    _, options, kind = described
    placed = all(tuple(getattr(layer, n)) == options.get(n) for n in ("scale", "translate"))
    return placed and type(layer).__name__.lower() == kind and "metadata" in options


def find(viewer: Any, key: str) -> Layer | None:
    """Return the layer that was shown with `key`, unless the user has deleted it."""
    return next((layer for layer in viewer.layers if layer.metadata.get(OWNER) == key), None)


def item_grid(item: Item) -> Grid:
    """Return the item's grid; for a table without one, about 128 pixels across its points."""
    if item.grid is not None:
        return item.grid
    assert isinstance(item, Table)
    if item.rows.empty:
        return Grid((1,) * len(space_axes(item.rows)), 1.0)
    where = positions(item.rows)
    return Grid.around(where, float(np.ptp(where, axis=0).max()) / 128 or 1.0)


def _recording(rec: Recording, frame: int) -> LayerData:
    enhanced = rec.is_enhanced
    display = Display(rec, frame, 1.0 if enhanced else None)
    options = {
        **placement(rec.grid, rec.frame_rate),
        "contrast_limits": display.limits,
        "colormap": "magma" if enhanced else "gray",
        "projection_mode": "none",
        # napari's Dask cache would keep showing the blanks of a result that is still streaming in.
        "cache": False,
        "rgb": False,
        "metadata": {DISPLAY: display},
    }
    return timeline(display.frames), options, "image"


def _table(table: Table, frame: int) -> LayerData:
    grid, rows = item_grid(table), table.rows
    kind: Kind = "tracks" if table.linked and len(rows) else "points"
    colours = None
    if "outcome" in rows:
        palette = transform_color([COLOURS[outcome] for outcome in Outcome])
        colours = palette[rows["outcome"].to_numpy() - 1]
    window = RowWindow(rows, grid, kind, colours)
    style: dict[str, Any] = {"tail_length": TAIL, "tail_width": 2, "blending": "translucent"}
    if kind == "points":
        style = {
            "ndim": grid.ndim + 1,
            "size": max(3.0, math.sqrt(grid.shape[0] * grid.shape[-1]) / 40),
            "face_color": "transparent",
            "border_color": "#35d0ff",
            "border_width": 0.14,
            "projection_mode": "all",
        }
    options = {**placement(grid, table.frame_rate), **style, **window.around(frame)}
    return options.pop("data"), {**options, "metadata": {WINDOW: window}}, kind


def _map(item: Map) -> LayerData:
    array = np.asarray(item.array)
    if array.ndim > item.grid.ndim:
        array = np.linalg.norm(array, axis=-1)
    if array.dtype.kind in "biu" and not item.unit and len(pd.unique(array.ravel())) <= MASK_VALUES:
        return array, placement(item.grid), "labels"
    values = array[np.isfinite(array) & (array != 0)].astype(float)
    low, high = np.percentile(values, [0.5, 99.5]).tolist() if values.size else (0.0, 1.0)
    style: dict[str, Any] = {"colormap": "inferno", "contrast_limits": (0.0, high)}
    if item.unit == "degrees":
        style = {"colormap": "hsv", "contrast_limits": (-180.0, 180.0)}
    elif item.unit == "dB":
        style["contrast_limits"] = (min(low, -1.0), 0.0)
    elif item.unit == "tracks":
        style["gamma"] = 0.5
    elif low < 0:
        most = max(-low, high)
        style = {"colormap": SIGNED, "contrast_limits": (-most, most)}
    return (
        array,
        {**placement(item.grid), **style, "projection_mode": "none", "rgb": False},
        "image",
    )


def _vessel_maps(item: VesselMaps) -> LayerData:
    frames = Frames(
        lambda start, stop: np.stack([item.at(t) for t in range(start, stop)], dtype=np.float32),
        (len(item), *item.grid.shape),
        np.float32,
    )
    options = {
        **placement(item.grid, item.source.frame_rate),
        "contrast_limits": (0.0, 1.0),
        "colormap": "inferno",
        "cache": False,
    }
    return timeline(frames), options, "image"
