"""A combo box of the viewer's layers, for a dock that needs more than the selected one."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QLabel, QWidget

from napari_ulm.gui.dock import Dock, row, why_not
from napari_ulm.gui.forms import column, narrow_combo


class LayerPicker(QWidget):
    """Lists the layers for which `accepts(layer)` raises no `UlmError`, the top one first."""

    changed = Signal()

    def __init__(
        self, dock: Dock, title: str, tooltip: str, accepts: Callable[[Any], object]
    ) -> None:
        super().__init__()
        self._viewer, self._accepts = dock.viewer, accepts
        self._layers: list[Any] = []
        self.combo = narrow_combo(tooltip)
        label = QLabel(title, toolTip=tooltip, minimumWidth=70)
        holder = row(label, self.combo)
        holder.layout().setStretch(1, 1)
        column(self).addWidget(holder)
        self.picked_by_user = False
        self.combo.activated.connect(lambda: setattr(self, "picked_by_user", True))
        self.combo.activated.connect(self.changed)
        self.combo.activated.connect(dock.refresh)
        dock.refreshed.connect(self.update_choices)

    @property
    def layer(self) -> Any:
        """The chosen layer, or None."""
        index = self.combo.currentIndex()
        return self._layers[index] if index >= 0 else None

    @property
    def choices(self) -> list[Any]:
        return list(self._layers)

    def choose(self, layer: Any) -> None:
        if layer in self._layers and layer is not self.layer:
            self.combo.setCurrentIndex(self._layers.index(layer))
            self.changed.emit()

    def update_choices(self) -> None:
        chosen, name = self.layer, self.combo.currentText()
        layers = reversed(list(self._viewer.layers))
        self._layers = [x for x in layers if not why_not(lambda x=x: self._accepts(x))]  # type: ignore[misc]
        names = [layer.name for layer in self._layers]
        if names != [self.combo.itemText(i) for i in range(self.combo.count())]:
            self.combo.clear()
            self.combo.addItems(names)
        # A result that was computed again is a new layer of the same name.
        if chosen in self._layers:
            self.combo.setCurrentIndex(self._layers.index(chosen))
        elif name in names:
            self.combo.setCurrentIndex(names.index(name))
        if self.layer is not chosen:
            self.changed.emit()
