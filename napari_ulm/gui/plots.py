"""A live line plot whose marker follows the time slider, and that exports as PNG and CSV."""

from collections.abc import Mapping
from html import escape
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd
from napari.utils.theme import get_theme
from numpy.typing import ArrayLike
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QLabel, QPushButton, QWidget

from napari_ulm.gui.dock import Dock
from napari_ulm.gui.forms import column
from napari_ulm.io.atomic import replacing

PALETTE = ["#2bb957", "#3d9bff", "#f59f00", "#e64980", "#9775fa", "#15aabf", "#868e96", "#a9741c"]

Curves = Mapping[str, tuple[ArrayLike, ArrayLike]]


def legend_entry(colour: str, text: str) -> str:
    """Return rich text: a coloured square and `text`, which stay on one line."""
    return f'<span style="color:{colour}">■</span>&nbsp;{escape(text).replace(" ", "&nbsp;")}'


class Plot(QWidget):
    """Hidden until `draw`. `picked` gives the x of a click, or of the dragged marker."""

    picked = Signal(float)

    def __init__(self, dock: Dock, x_label: str, y_label: str, height: int = 170) -> None:
        super().__init__()
        self._dock, self._height = dock, height
        self.labels = x_label, y_label
        self.curves: Curves = {}
        self.canvas: Any = None
        self.hide()
        dock.listen(dock.viewer.events.theme, self._apply_theme)

    def draw(self, curves: Curves, y_range: tuple[float, float] | None = None) -> None:
        """Show these lines, each a name and its (x, y), in place of the last ones."""
        import pyqtgraph as pg

        if self.canvas is None:
            self._build()
        self.curves = curves
        self.canvas.clear()
        self.canvas.addItem(self._marker, ignoreBounds=True)
        entries = []
        for (name, (x, y)), colour in zip(curves.items(), cycle(PALETTE), strict=False):
            entries.append(legend_entry(colour, name))
            dots = {"symbol": "o", "symbolSize": 4, "symbolBrush": colour, "symbolPen": None}
            points = pd.DataFrame({"x": x, "y": y}).to_numpy(float).T
            style = dots if points.shape[1] <= 30 else {}
            self.canvas.plot(*points, pen=pg.mkPen(colour, width=1.5), **style)
        self._legend.setText(" ".join(entries))
        self._legend.setVisible(len(curves) > 1)
        self.canvas.enableAutoRange()
        if y_range is not None:
            self.canvas.setYRange(*y_range)
        self._apply_theme()
        self.show()

    def mark(self, x: float) -> None:
        """Put the vertical marker at `x`."""
        if self.canvas is not None:
            self._marker.setValue(x)
            self._marker.show()

    def export(self, path: Path) -> None:
        """Write the picture, or for a .csv path the numbers."""
        with replacing(path) as draft:
            if path.suffix.lower() == ".csv":
                x, y = self.labels
                parts = [
                    pd.DataFrame({"curve": name, x: xs, y: ys})
                    for name, (xs, ys) in self.curves.items()
                ]
                pd.concat(parts).to_csv(draft, index=False)
            elif not self.canvas.grab().save(str(draft), "PNG"):
                raise OSError(0, "The picture could not be written", str(path))

    def _build(self) -> None:
        # Loaded on first use: it would double the time that a dock takes to open.
        import pyqtgraph as pg

        self.canvas = pg.PlotWidget(enableMenu=False)
        self.canvas.setFixedHeight(self._height)
        self.canvas.setMouseEnabled(False, False)
        self.canvas.hideButtons()
        self._legend = QLabel(wordWrap=True)
        self._apply_theme()
        self._marker = pg.InfiniteLine(movable=True, pen=pg.mkPen("#f59f00"))
        self._marker.hide()
        self._marker.sigDragged.connect(lambda line: self.picked.emit(float(line.value())))
        self.canvas.scene().sigMouseClicked.connect(self._on_click)
        self.export_button = QPushButton("Export plot…", toolTip="Save this plot as PNG or CSV")
        self.export_button.clicked.connect(lambda: self._dock.attempt(self._ask_export))
        layout = column(self)
        layout.addWidget(self.canvas)
        layout.addWidget(self._legend)
        layout.addWidget(self.export_button)

    def _on_click(self, event: Any) -> None:
        self.picked.emit(float(self.canvas.getViewBox().mapSceneToView(event.scenePos()).x()))

    def _ask_export(self) -> None:
        filters = "Picture or numbers (*.png *.csv)"
        if path := self._dock.ask_save_path("Export plot", "plot.png", filters):
            self.export(path)
            self._dock.say(f"Wrote {path}.")

    def _apply_theme(self) -> None:
        if self.canvas is None:
            return
        theme = get_theme(self._dock.viewer.theme)
        ink = theme.text.as_hex()
        self.canvas.setBackground(theme.background.as_hex())
        for side, text in zip(("bottom", "left"), self.labels, strict=True):
            axis = self.canvas.getAxis(side)
            axis.setPen(ink)
            axis.setTextPen(ink)
            # With an SI prefix, 0.05 s would read as 50.
            axis.setLabel(text, siPrefixEnableRanges=((1, 0),), color=ink)
