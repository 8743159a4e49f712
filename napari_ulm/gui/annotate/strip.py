"""A track's crops over time; for a volume, a row for each of three orthogonal planes."""

from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QImage, QPainter, QPen
from qtpy.QtWidgets import QWidget

from napari_ulm.annotation.crops import PLANES, Crop
from napari_ulm.gui.annotate.style import COLOURS

COLUMNS = 8
CELL = 39
CAPTION = 13


class Strip(QWidget):
    chosen = Signal(object)

    def __init__(self) -> None:
        tip = "The selected track over time; click a crop to go there. White rings are what Y adds"
        super().__init__(toolTip=tip)
        self.crops: list[Crop] = []
        self.frame, self._planes = -1, 0
        self.hide()

    @property
    def capacity(self) -> int:
        """The crops that fit: two lines of an image's, or one of a volume's."""
        return COLUMNS * (2 if self._planes == 1 else 1)

    def set_planes(self, count: int) -> None:
        self.crops, self._planes = [], count
        self.setFixedHeight(self.capacity // COLUMNS * (count * CELL + CAPTION))
        self.setVisible(count > 0)

    def show_crops(self, crops: list[Crop]) -> None:
        self.crops = crops
        self.update()

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        font = painter.font()
        font.setPixelSize(10)
        painter.setFont(font)
        for place in range(self.capacity):
            painter.fillRect(self._slot(place).adjusted(0, 0, -1, -CAPTION - 1), QColor("#181a1f"))
        for place, crop in enumerate(self.crops):
            slot = self._slot(place)
            for level, plane in enumerate(crop.planes):
                cell = QRectF(slot.x(), slot.y() + level * CELL, slot.width() - 1, CELL - 1)
                grey = np.ascontiguousarray(plane * 255, np.uint8)
                size = *grey.shape[::-1], grey.shape[1]
                painter.drawImage(cell, QImage(grey.data, *size, QImage.Format.Format_Grayscale8))
                if crop.state in COLOURS:
                    painter.setPen(QPen(QColor(COLOURS[crop.state]), 1))
                    painter.drawEllipse(cell.center(), CELL / 4, CELL / 4)
                if place == 0 and len(crop.planes) > 1:
                    painter.setPen(QColor("white"))
                    painter.drawText(cell.topLeft() + QPointF(1, 8), PLANES[level])
            painter.setPen(self.palette().windowText().color())
            text = f"[{crop.frame}]" if crop.frame == self.frame else str(crop.frame)
            painter.drawText(
                slot, Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignBottom, text
            )
        painter.end()

    def mousePressEvent(self, event: Any) -> None:
        for place, crop in enumerate(self.crops):
            if self._slot(place).contains(QPointF(event.pos())):
                self.chosen.emit(crop)

    def _slot(self, place: int) -> QRectF:
        width, height = self.width() / COLUMNS, self._planes * CELL + CAPTION
        return QRectF(place % COLUMNS * width, place // COLUMNS * height, width, height)
