"""The dialog's picture: depth down, lateral across, to scale, with a crop to drag."""

from dataclasses import dataclass

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import QRectF, Signal

from napari_ulm.data.grid import Array, Grid


@dataclass(frozen=True)
class Picture:
    """`values` (z, x) on `grid`, whose unit is `unit`. `crop` is None if it cannot be cropped."""

    values: Array
    grid: Grid
    unit: str
    caption: str
    crop: tuple[int, ...] | None = None


def grey_levels(values: Array) -> Array:
    """Return magnitudes from 0 to 1, with the faint ones raised."""
    size = np.nan_to_num(np.abs(values.astype(np.result_type(values, np.float32))), posinf=0)
    return np.asarray(np.sqrt(np.clip(size / (np.percentile(size, 99.8) or size.max() or 1), 0, 1)))


class Preview(pg.PlotWidget):
    cropped = Signal(tuple)
    """First and last-plus-one row, then the same for columns."""

    def __init__(self) -> None:
        super().__init__(background="black", enableMenu=False)
        self.picture: Picture | None = None
        self.setMinimumSize(400, 300)
        self.invertY()
        self.setAspectLocked()
        self.setMouseEnabled(False, False)
        self.hideButtons()
        for side in ("left", "bottom"):
            self.getAxis(side).enableAutoSIPrefix(False)
        self._image = pg.ImageItem(axisOrder="row-major", autoDownsample=True)
        self.box = pg.ROI((0, 0), pen="#35d0ff", handlePen="#35d0ff", rotatable=False)
        self.box.handleSize = 8
        for x, z in ((0, 0), (0, 1), (1, 0), (1, 1)):
            self.box.addScaleHandle((x, z), (1 - x, 1 - z))
        self.box.sigRegionChangeFinished.connect(self._on_dragged)
        self.addItem(self._image)
        self.addItem(self.box, ignoreBounds=True)
        self.draw(None)

    def draw(self, picture: Picture | None) -> None:
        self.picture = picture
        self._image.setVisible(picture is not None)
        self.box.setVisible(picture is not None and picture.crop is not None)
        for side, name in (("left", "Depth"), ("bottom", "Lateral")):
            self.setLabel(side, f"{name} ({picture.unit})" if picture else name)
        if picture is None:
            return
        grid = picture.grid
        whole = _rectangle(grid, (0, grid.shape[0], 0, grid.shape[1]))
        self._image.setImage(picture.values, levels=(0, 1))
        self._image.setRect(whole)
        self.setRange(whole, padding=0.04)
        if picture.crop is not None:
            part = _rectangle(grid, picture.crop)
            self.box.setPos(part.topLeft(), finish=False)
            self.box.setSize((part.width(), part.height()), finish=False)

    def _on_dragged(self) -> None:
        if self.picture is not None:
            grid, corner, size = self.picture.grid, self.box.pos(), self.box.size()
            ends = grid.to_index([tuple(corner)[::-1], tuple(corner + size)[::-1]]) + 0.5
            edges = np.clip(np.sort(ends, axis=0).round(), 0, grid.shape).astype(int)
            self.cropped.emit(tuple(edges.T.ravel().tolist()))


def _rectangle(grid: Grid, crop: tuple[int, ...]) -> QRectF:
    (top, left), (bottom, right) = grid.to_mm(np.reshape(crop, (2, 2)).T - 0.5)
    return QRectF(left, top, right - left, bottom - top)
