"""What the dock makes of other layers."""

from typing import Any

from napari_ulm.data.errors import UlmError
from napari_ulm.data.recording import Recording
from napari_ulm.gui.items import ITEM, Item, Table, VesselMaps
from napari_ulm.gui.sources import item_of, recording_of, table_of
from napari_ulm.io.maps import Map

OWN = "ulm_annotate"
"""The metadata key of the dock's own layers, which show one frame and are no input."""


def frames_of(layer: Any) -> Recording:
    """Return the recording in a layer; a map is a recording of one frame."""
    item = _item(layer)
    if isinstance(item, VesselMaps):
        item = Map(item.maps[max(item.maps)], item.grid)
    if not isinstance(item, Map) or item.array.ndim != item.grid.ndim:
        return recording_of(layer)
    return Recording(item.array[None], item.grid.spacing, 1.0, origin=item.grid.origin)


def predictions_of(layer: Any) -> Recording | Table:
    """Return the points, the tracks or the network's output in a layer."""
    item = _item(layer)
    if isinstance(item, Recording) and item.is_enhanced:
        return item
    if not isinstance(item, Table):
        raise UlmError(f"{layer.name} holds no bubble predictions.")
    return table_of(layer)


def is_network_output(layer: Any) -> bool:
    item = layer.metadata.get(ITEM)
    return isinstance(item, VesselMaps) or (isinstance(item, Recording) and item.is_enhanced)


def _item(layer: Any) -> Item:
    if OWN in layer.metadata:
        raise UlmError(f"{layer.name} only shows the label file; choose another layer.")
    return item_of(layer)
