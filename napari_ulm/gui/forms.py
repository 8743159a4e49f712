"""Forms that derive from a signature's settings, and the folding sections that hold them."""

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from magicgui import widgets
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QComboBox, QFormLayout, QLabel, QToolButton, QVBoxLayout, QWidget

from napari_ulm.data.settings import Parameter, parameters


class Fold(QWidget):
    """A titled section that opens and shuts; add widgets to `body`."""

    toggled = Signal(bool)

    def __init__(self, title: str, is_open: bool = False, bold: bool = True) -> None:
        super().__init__()
        self.title = title
        self.header = QToolButton(checkable=True, toolTip="Show or hide this section")
        weight = "bold" if bold else "normal"
        self.header.setStyleSheet(f"background: none; border: none; font-weight: {weight};")
        self.header.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._content = QWidget()
        self.body = column(self._content, 6)
        layout = column(self)
        layout.addWidget(self.header)
        layout.addWidget(self._content)
        self.header.toggled.connect(self._show)
        self.header.setChecked(is_open)
        self._show(is_open)

    @property
    def is_open(self) -> bool:
        return bool(self.header.isChecked())

    def _show(self, is_open: bool) -> None:
        self.header.setText(f"{'▾' if is_open else '▸'} {self.title}")
        self._content.setVisible(is_open)
        self.toggled.emit(is_open)


def column(widget: QWidget, indent: int = 0) -> QVBoxLayout:
    """Give `widget` a tight vertical layout."""
    layout = QVBoxLayout(widget)
    layout.setContentsMargins(indent, 0, 0, 0)
    layout.setSpacing(4)
    return layout


def note(text: str = "") -> QLabel:
    """Return a label that wraps, and never takes a file's or layer's name for markup."""
    label = QLabel(text, wordWrap=True)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setMinimumWidth(1)
    return label


def narrow_combo(tooltip: str) -> QComboBox:
    """Return a combo box whose long entries do not widen the dock."""
    combo = QComboBox(toolTip=tooltip, minimumContentsLength=8)
    combo.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    return combo


class Form(QWidget):
    """A field for each setting of `target`, a function or dataclass; `fields` has their widgets."""

    changed = Signal()

    def __init__(
        self, target: Callable[..., Any], skip: Collection[str] = (), **defaults: Any
    ) -> None:
        super().__init__()
        self._parameters = {n: p for n, p in parameters(target).items() if n not in skip}
        self._editors: dict[str, Any] = {}
        self.fields: dict[str, QWidget] = {}
        self.more = Fold("More settings", bold=False)
        layout, usual, rare = column(self), QFormLayout(), QFormLayout()
        layout.addLayout(usual)
        layout.addWidget(self.more)
        self.more.body.addLayout(rare)
        for name, parameter in self._parameters.items():
            setting = parameter.setting
            editor = self._editors[name] = self._editor(parameter)
            field = self.fields[name] = getattr(editor, "native", editor)
            title = setting.label or name.replace("_", " ")
            unit = "" if setting.unit in ("", title) else f" ({setting.unit})"
            label = QLabel(title[0].upper() + title[1:] + unit)
            for widget in (label, field):
                widget.setToolTip(setting.help)
            field.setMinimumWidth(60)
            (rare if setting.advanced else usual).addRow(label, field)
        for rows in (usual, rare):
            rows.setVerticalSpacing(3)
            rows.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self.more.setVisible(rare.rowCount() > 0)
        declared = {n: p.default for n, p in self._parameters.items() if not p.required}
        self.set(**declared | defaults)

    def values(self) -> dict[str, Any]:
        """Return the settings, or raise the `UlmError` of the first one that is wrong."""
        return {name: p.parse(self._typed(p)) for name, p in self._parameters.items()}

    def set(self, **values: Any) -> None:
        """Fill fields without emitting `changed`. Names that have no field are passed over."""
        self.blockSignals(True)
        for name in values.keys() & self._editors.keys():
            editor, value = self._editors[name], values[name]
            if isinstance(editor, QComboBox):
                editor.setCurrentText(_text(value))
            else:
                editor = getattr(editor, "line_edit", editor)
                editor.value = _text(value) if isinstance(editor, widgets.LineEdit) else value
        self.blockSignals(False)

    def _editor(self, parameter: Parameter) -> Any:
        kind = parameter.kind
        if parameter.setting.suggestions:
            combo = narrow_combo("")
            combo.setEditable(True)
            combo.addItems(parameter.setting.suggestions)
            combo.activated.connect(self.changed)
            combo.lineEdit().editingFinished.connect(self.changed)
            return combo
        editor: Any
        if kind is bool:
            editor = widgets.CheckBox()
        elif get_origin(kind) is Literal:
            choices = [("auto", None)] * parameter.optional + [(str(c), c) for c in get_args(kind)]
            editor = widgets.ComboBox(choices=choices)
        elif kind is Path:
            editor = widgets.FileEdit()
        else:
            # Text, not a spin box: values span many decades, and the wheel must scroll the dock.
            editor = widgets.LineEdit()
            editor.native.setPlaceholderText("auto" if parameter.optional else "")
            editor.native.editingFinished.connect(self.changed)
            return editor
        editor.changed.connect(self._on_edit)
        return editor

    def _on_edit(self) -> None:
        self.changed.emit()

    def _typed(self, parameter: Parameter) -> Any:
        editor = self._editors[parameter.name]
        editor = getattr(editor, "line_edit", editor)
        if not isinstance(editor, widgets.LineEdit | QComboBox):
            return editor.value
        text = (editor.currentText() if isinstance(editor, QComboBox) else editor.value).strip()
        if not text:
            return None if parameter.optional else ""
        if get_origin(parameter.kind) is tuple:
            return [_point(part) for part in re.split(r"[,;]?\s+|;|(?<=\.\d),", text)]
        return _point(text) if parameter.kind is float else text


def _point(number: str) -> str:
    """Read a decimal comma as a point, unless it could as well separate thousands."""
    return number if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", number) else number.replace(",", ".")


def _text(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ", ".join(map(_text, value))
    return "" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
