"""Asks for the spacing and frame rate of a layer that another plugin left in pixels."""

from dataclasses import dataclass
from typing import Annotated, Any

from qtpy.QtWidgets import QWidget

from napari_ulm.data.errors import UlmError
from napari_ulm.data.settings import Setting
from napari_ulm.gui.dock import Dock
from napari_ulm.gui.forms import Form, column, note
from napari_ulm.gui.sources import Uncalibrated, calibrate, item_of

_GROUP = "ulm_calibrated_with"


@dataclass(frozen=True)
class _Geometry:
    spacing: Annotated[tuple[float, ...], Setting("Pixel size: one value, or z, [y,] x", "mm")]
    frame_rate: Annotated[float | None, Setting("Leave empty for a map without time", "Hz", gt=0)]


class Calibration(QWidget):
    """Visible while the selected layer is in pixels, or got its units here."""

    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._dock = dock
        self.form = Form(_Geometry)
        self.form.fields["frame_rate"].setPlaceholderText("")
        layout = column(self)
        layout.addWidget(note("Its axes must be (t, z, x) or (t, z, y, x), z being depth."))
        layout.addWidget(self.form)
        layout.addWidget(dock.button("Set units", "Put the layer in mm and seconds", self._apply))
        self.hide()
        dock.refreshed.connect(self._update)

    def _update(self) -> None:
        try:
            item_of(self._dock.layer)
        except UlmError as error:
            self.setVisible(isinstance(error, Uncalibrated))
        else:
            self.setVisible(_GROUP in self._dock.layer.metadata)

    def _apply(self) -> None:
        layer = self._dock.layer
        # Layers that lay on this one in pixels must still lie on it afterwards.
        group = layer.metadata.get(_GROUP, str(layer.unique_id))
        layers = [x for x in self._dock.viewer.layers if x is layer or _goes_with(x, layer, group)]
        for each in layers:
            with each.events.units.blocker():
                calibrate(each, **self.form.values())
            each.metadata[_GROUP] = group
        for each in layers:
            each.events.extent()
        for each in layers:
            each.events.units()
        self._dock.stage.adopt(layer, turn=True)
        self._dock.refresh()


def _goes_with(other: Any, layer: Any, group: str) -> bool:
    if _GROUP in other.metadata:
        return bool(other.metadata[_GROUP] == group)
    return bool(other.units == layer.units and tuple(other.scale) == tuple(layer.scale))
