"""Lays the Annotate dock out, and gives its layers their keys."""

from typing import Any

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QLabel, QWidget

from napari_ulm.data.errors import UlmError
from napari_ulm.gui.annotate.bulk import Bulk
from napari_ulm.gui.annotate.keymap import ON_MASKS, Command, keymap
from napari_ulm.gui.annotate.marks import Marks
from napari_ulm.gui.annotate.mouse import HELP, Mouse
from napari_ulm.gui.annotate.opening import Opening
from napari_ulm.gui.annotate.painting import Painting
from napari_ulm.gui.annotate.reviewing import Reviewing
from napari_ulm.gui.annotate.session import Session
from napari_ulm.gui.annotate.sharing import Sharing
from napari_ulm.gui.annotate.stock_tools import StockTools
from napari_ulm.gui.annotate.tally import Tally
from napari_ulm.gui.annotate.tuning import Tuning
from napari_ulm.gui.dock import Dock, row
from napari_ulm.gui.keys import bind, key_legend
from napari_ulm.gui.stage import PARKED

CLICKS = " · ".join(f"<b>{click}</b>&nbsp;{what}" for click, what in HELP.items())
AWAY = "Keys and clicks are with another layer. <b>Select the labels layer</b> to go on labelling."


class AnnotateDock(Dock):
    """`buttons` has each command's button under its title, such as "Accept"."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.session = session = Session(self)
        self.marks = Marks(session)
        self.mouse, self._stock_tools = Mouse(self.marks), StockTools(self.marks)
        self.opening, self.review = Opening(session), Reviewing(session)
        self.tally = Tally(self.marks)
        self.keys = keymap(self.marks, self.mouse, self.review)
        self.bulk = Bulk(self.marks, self._buttons("B"))
        self.painting = Painting(session, self._bind_mask)
        self.tuning = Tuning(self.marks)
        self.clicks = QLabel(CLICKS, wordWrap=True)
        for widget in (
            self.opening,
            self.clicks,
            self._buttons("A", "R", "U"),
            self._buttons("Control-Z", "Control-Shift-Z", "D"),
            self.review,
            self._buttons("Q", "Y", "N", "M"),
            self._buttons("S", "J", "G"),
            self.tally,
        ):
            self.body.addWidget(widget)
        for title, widget in (
            ("Many at once", self.bulk),
            ("Masks", self.painting),
            ("Fine-tune the model", self.tuning),
            ("Export and import", Sharing(session)),
            ("All keys", key_legend(list(self.keys.values()))),
            ("Snapping and following", session.settings),
        ):
            self.section(title).body.addWidget(widget)
        session.switched.connect(self._bind_marks)
        session.take_keys.connect(self._take_keys)
        self.refreshed.connect(self._on_refresh)
        watch = QTimer(self, interval=1000)
        watch.timeout.connect(lambda: self.attempt(session.poll))
        watch.start()

    def _buttons(self, *keys: str) -> QWidget:
        return row(*(self._button(self.keys[key]) for key in keys))

    def _button(self, command: Command) -> QWidget:
        def press() -> None:
            if self.layer is not self.painting.layer or command.keys not in ON_MASKS:
                self._take_keys()
            command.action()

        def needs() -> None:
            command.needs()
            if self.marks.layer is not None and PARKED in self.marks.layer.metadata:
                raise UlmError("Other data is on screen; select the labels layer first.")

        keys = command.keys.replace("Control", "Ctrl").replace("-", "+")
        tip = f"{command.tip} ({keys})"
        button = self.button(command.title, tip, press, needs, while_busy=True)
        button.setText(f"{command.title} ({keys})" if len(keys) < 7 else command.title)
        return button

    def _bind_marks(self) -> None:
        if self.marks.layer is not None:
            bind(self, self.marks.layer, list(self.keys.values()))
            self._take_keys()

    def _take_keys(self) -> None:
        self.viewer.layers.selection.active = self.marks.layer
        # Out of any text field, so that the next key reaches the canvas.
        self.setFocus()

    def _on_refresh(self) -> None:
        away = self.session.is_open and self.layer is not self.marks.layer
        self.clicks.setText(AWAY if away else CLICKS)

    def _bind_mask(self, layer: Any) -> None:
        bind(self, layer, [self.keys[key] for key in ON_MASKS])
        self.setFocus()
