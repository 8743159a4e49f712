"""Remembers what each result was made from, so that running a stage again replaces its result."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args

from napari_ulm.data.errors import UlmError
from napari_ulm.data.recording import Recording
from napari_ulm.gui.items import Item, Table
from napari_ulm.gui.layers import LayerData, layer_data
from napari_ulm.gui.sources import item_of

Step = Literal["filter", "enhance", "localize", "link", "map", "preview"]
_ORDER = get_args(Step)
_INPUT = "ulm_input"


def made_from(viewer: Any, layer: Any) -> list[Any]:
    """Return the layers that the Process dock has computed from `layer`."""
    root = str(layer.unique_id)
    return [x for x in viewer.layers if _INPUT in x.metadata and x.metadata[_INPUT].root == root]


@dataclass(frozen=True)
class Result:
    """A layer to show; `key` is the same each time that the same thing is computed."""

    layer: LayerData
    key: str
    message: str = ""
    select: bool = True


@dataclass(frozen=True)
class Input:
    """The `item` that `step` works on. `before` is the input of the step that made that item."""

    step: Step
    item: Item
    name: str
    root: str
    before: "Input | None" = None
    holder: Callable[[], Any] = lambda: None
    """Returns the layer that `item` came from, if it still exists; it may have changed since."""

    @classmethod
    def of(cls, layer: Any, step: Step) -> "Input":
        """Return the layer's item or, if that comes from `step` or a later one, its ancestor."""
        item, before, holder = item_of(layer), layer.metadata.get(_INPUT), weakref.ref(layer)
        name, root = (before.name, before.root) if before else (layer.name, str(layer.unique_id))
        while before is not None and _ORDER.index(before.step) >= _ORDER.index(step):
            item, holder, before = before.item, before.holder, before.before
            if (ancestor := holder()) is not None:
                item, before = item_of(ancestor), ancestor.metadata.get(_INPUT)
        return cls(step, item, name, root, before, holder)

    def then(self, step: Step, item: Item) -> "Input":
        """Return the input of a following `step`, given the `item` that this one made."""
        return Input(step, item, self.name, self.root, self)

    def result(self, item: Item, title: str, frame: int, message: str = "", **style: Any) -> Result:
        described = layer_data(item, f"{self.name} {title}", frame, **style)
        described[1]["metadata"][_INPUT] = self
        return Result(described, f"{self.root} {title}", message)

    @property
    def recording(self) -> Recording:
        if not isinstance(self.item, Recording):
            raise UlmError(f"{self.name} is not a recording; select a 2D+t or 3D+t image.")
        return self.item

    @property
    def points(self) -> Table:
        if not isinstance(self.item, Table):
            raise UlmError("Select a layer of points; Localise makes one from a recording.")
        if self.item.rows.empty:
            raise UlmError("There are no points in this layer; localise with more sensitivity.")
        return self.item

    @property
    def tracks(self) -> Table:
        if not isinstance(self.item, Table) or not self.points.linked:
            raise UlmError("Select a layer of tracks; Link makes one from points.")
        return self.item
