"""Saves all of what a layer holds, in mm and seconds: complex frames, and every row of a table."""

from pathlib import Path
from typing import Any

from napari.layers import Layer

from napari_ulm.data.errors import Cancelled, UlmError
from napari_ulm.data.progress import Progress
from napari_ulm.data.recording import Recording
from napari_ulm.gui.items import Item, Table
from napari_ulm.gui.opening.waiting import wait_for
from napari_ulm.gui.sources import item_of
from napari_ulm.io.maps import Map, write_map
from napari_ulm.io.points import WRITTEN_SUFFIXES, write_points
from napari_ulm.io.recordings import write_recording


def write_layers(path: str, layers: list[tuple[Any, dict[str, Any], str]]) -> list[str]:
    """napari's writer, for File > Save Selected Layers."""
    if len(layers) != 1:
        raise UlmError("A ULM file holds one layer; select one and save again.")
    item = item_of(Layer.create(*layers[0]))
    if Path(path).suffix.lower() not in (*WRITTEN_SUFFIXES, ".zarr", ".tif", ".tiff"):
        path += file_choices(item)[0]
    try:
        wait_for("Saving", lambda progress: save_item(item, Path(path), progress))
    except Cancelled:
        return []
    return [path]


def file_choices(item: Item) -> tuple[str, str]:
    """Return the usual suffix for `item`, and the filters of a file dialog."""
    if isinstance(item, Table):
        return ".csv", "Tables (*.csv *.mat *.geff)"
    return ".zarr" if isinstance(item, Recording) else ".tif", "Images (*.zarr *.tif)"


def save_item(item: Item, path: Path, progress: Progress) -> None:
    if isinstance(item, Recording):
        write_recording(item, path, progress)
    elif isinstance(item, Table):
        rows = item.rows.copy(deep=False)
        rows.attrs["frame_rate"] = item.frame_rate
        write_points(rows, path)
    elif isinstance(item, Map):
        write_map(item.array, item.grid, path, name=item.name, unit=item.unit, history=item.history)
    else:
        write_map(
            item.at(len(item) - 1), item.grid, path, unit="vessel score", history=item.history
        )
