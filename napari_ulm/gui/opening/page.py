"""What the dialog's pages share: labelled fields, and one signal for any edit."""

from collections.abc import Callable, Sequence
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QComboBox, QFormLayout, QLineEdit, QWidget

from napari_ulm.data.errors import UlmError
from napari_ulm.gui.forms import Form, column, narrow_combo
from napari_ulm.gui.opening.memory import Answers
from napari_ulm.gui.opening.preview import Picture


class Page(QWidget):
    """Choices from the file's contents come first, then a form for the settings in `typed`."""

    changed = Signal()

    def __init__(self, typed: Callable[..., Any], skip: Sequence[str] = (), **values: Any) -> None:
        super().__init__()
        self.form = Form(typed, skip, **values)
        self.fields: dict[str, Any] = dict(self.form.fields)
        self._rows = self.form.findChild(QFormLayout)
        column(self).addWidget(self.form)
        for name, field in self.fields.items():
            if isinstance(field, QLineEdit):
                field.setPlaceholderText("none" if name == "crop" else "needed")
                field.textEdited.connect(self.changed)
            elif isinstance(field, QCheckBox):
                field.toggled.connect(self.changed)

    def choice(self, name: str, label: str, tooltip: str, options: Sequence[str]) -> QComboBox:
        combo = self.fields[name] = narrow_combo(tooltip)
        combo.addItems(options)
        self._rows.insertRow(len(self.fields) - len(self.form.fields) - 1, label, combo)
        combo.currentIndexChanged.connect(self.changed)
        return combo

    def in_tab_order(self) -> list[QWidget]:
        return [f for n, f in self.fields.items() if n not in self.form.fields] + [
            *self.form.fields.values()
        ]

    def answers(self) -> Answers:
        """Return the answers so far; None stands for one that is still to come."""
        raise NotImplementedError

    def picture(self, answers: Answers) -> Picture:
        """Draw the file as `answers` would have it. This runs off the GUI thread."""
        raise NotImplementedError

    def require(self, answers: Answers) -> None:
        for name, text in (("spacing", "spacing in mm"), ("frame_rate", "frame rate in Hz")):
            if answers.get(name, 0) is None:
                raise UlmError(f"Give the {text}; the file does not say it.")
