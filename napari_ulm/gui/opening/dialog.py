"""Asks for what a file does not say, beside a picture of the file read that way."""

from contextlib import suppress
from itertools import pairwise
from typing import Any

from qtpy.QtWidgets import QDialog, QFormLayout, QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from napari_ulm.data.errors import Cancelled, UlmError, explain
from napari_ulm.gui.dock import row
from napari_ulm.gui.forms import column, narrow_combo, note
from napari_ulm.gui.jobs import Runner
from napari_ulm.gui.layers import LayerData
from napari_ulm.gui.opening.image_page import ImagePage
from napari_ulm.gui.opening.memory import remember
from napari_ulm.gui.opening.page import Page
from napari_ulm.gui.opening.preview import Picture, Preview
from napari_ulm.gui.opening.question import Question, describe
from napari_ulm.gui.opening.table_page import TablePage
from napari_ulm.io.tables.stored import StoredTable


class OpenDialog(QDialog):
    """Once it is accepted, `layer` is ready to show. `fields` has its widgets by name."""

    def __init__(self, question: Question, parent: QWidget | None) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Open {question.path.name}")
        self.layer: LayerData | None = None
        self._question = question
        self._page: Page | None = None
        self._drawing, self._opening = Runner(self), Runner(self)
        for runner in (self._drawing, self._opening):
            runner.failed.connect(self._on_failed)
            self.finished.connect(runner.cancel)
        self._opening.changed.connect(self._show_busy)
        self.preview, self.caption, self.message = Preview(), note(), note()
        self.message.setStyleSheet("color: #e8590c;")
        self.open_button, self.cancel_button = QPushButton("Open"), QPushButton("Cancel")
        self.open_button.clicked.connect(self._open)
        self.cancel_button.clicked.connect(self.reject)
        self._variable = narrow_combo("Which of the file's variables to open")
        self._variable.addItems([entry.variable for entry in question.entries])
        self._variable.setCurrentText(question.answers.get("variable", ""))
        self._variable.currentIndexChanged.connect(self._turn_page)
        self._lay_out()
        self.open_button.setDefault(True)
        self._turn_page()

    @property
    def fields(self) -> dict[str, Any]:
        return {"variable": self._variable, **(self._page.fields if self._page else {})}

    def _lay_out(self) -> None:
        side = QWidget()
        side.setFixedWidth(330)
        left, right, variable = column(side), QVBoxLayout(), QFormLayout()
        if len(self._question.entries) > 1:
            variable.addRow("Variable", self._variable)
        else:
            self._variable.setParent(side)
            self._variable.hide()
        self._slot = QVBoxLayout()
        left.addLayout(variable)
        left.addLayout(self._slot)
        left.addStretch()
        left.addWidget(self.message)
        left.addWidget(row(self.cancel_button, self.open_button))
        right.addWidget(self.preview, 1)
        right.addWidget(self.caption)
        layout = QHBoxLayout(self)
        layout.addWidget(side)
        layout.addLayout(right, 1)
        self.resize(840, 440)

    def _turn_page(self) -> None:
        question = self._question
        entry = question.entries[self._variable.currentIndex()]
        earlier = question.answers if question.answers.get("variable") == entry.variable else {}
        if self._page is not None:
            self._page.hide()
            self._page.deleteLater()
        if isinstance(entry.stored, StoredTable):
            self._page = TablePage(question.path, entry.stored, earlier)
        else:
            self._page = ImagePage(entry.stored, entry.kind == "recording", earlier)
            self.preview.cropped.connect(self._page.crop_to)
        self._slot.addWidget(self._page)
        fields = self._page.in_tab_order()
        for pair in pairwise([self._variable, *fields, self.open_button, self.cancel_button]):
            self.setTabOrder(*pair)
        fields[0].setFocus()
        self._page.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        page = self._page
        assert page is not None
        self._drawing.cancel()
        self._opening.cancel()
        try:
            answers = page.answers()
            self._drawing.start("Preview", lambda progress: page.picture(answers), self._draw)
            page.require(answers)
        except UlmError as error:
            self._say(str(error))
        else:
            self._say("")

    def _say(self, obstacle: str) -> None:
        self.message.setText(obstacle)
        self.open_button.setEnabled(not obstacle)
        self.open_button.setToolTip(obstacle or "Open the file, and remember these answers for it")

    def _show_busy(self) -> None:
        self.open_button.setText("Opening…" if self._opening.busy else "Open")

    def _draw(self, picture: Picture) -> None:
        self.preview.draw(picture)
        self.caption.setText(picture.caption)

    def _on_failed(self, error: Exception) -> None:
        if not isinstance(error, Cancelled):
            self._say(explain(error))

    def _open(self) -> None:
        assert self._page is not None
        question = self._question
        entry = question.entries[self._variable.currentIndex()]
        answers = {"variable": entry.variable, **self._page.answers()}

        def opened(layer: LayerData) -> None:
            self.layer = layer
            with suppress(OSError):  # A full disk is no reason to withhold the layer.
                remember(question.path, question.entries, answers)
            self.accept()

        self._opening.start("Opening", lambda _: describe(question.path, entry, answers), opened)
