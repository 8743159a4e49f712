"""The forms of all stages, read and written as one `Settings`."""

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QCheckBox

from napari_ulm.gui.forms import Form, narrow_combo
from napari_ulm.pipeline.settings import FILTERS, STAGES, Settings

CLUTTER = {"svd": "SVD", "bandpass": "band-pass", "highpass": "high-pass"}
CHOICES = [("svd",), ("highpass",), ("bandpass",), ("svd", "bandpass"), ()]


class StageForms(QObject):
    """Holds the widgets; the dock lays them out."""

    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        names = [name for name in STAGES if name != "recording"]
        self.forms = {name: Form(STAGES[name], skip=["frame_rate"]) for name in names}
        self._choices: list[tuple[str, ...]] = []
        self.clutter = narrow_combo("Removes the tissue; choose none if that has been done")
        self.network = QCheckBox("Use in Run all and in the preview")
        self.network.setToolTip("Enhance the filtered frames before bubbles are localised")
        self._recording: dict[str, object] = {}
        for filters in CHOICES:
            self._offer(filters)
        for form in self.forms.values():
            form.changed.connect(self.changed)
        self.clutter.currentIndexChanged.connect(self._show_chosen)
        self.clutter.activated.connect(self.changed)
        self.network.clicked.connect(self.changed)

    def read(self, *, enhance: bool = False) -> Settings:
        filters = [*self._chosen, *["enhance"] * (enhance or self.network.isChecked())]
        used = [name for name in self.forms if name in filters or name not in FILTERS]
        stages = {name: self.forms[name].values() for name in used}
        return Settings(filters, recording=self._recording, **stages)

    def write(self, settings: Settings) -> None:
        filters = tuple(name for name in settings.filters if name != "enhance")
        self._offer(filters)
        self.clutter.setCurrentIndex(self._choices.index(filters))
        self.network.setChecked("enhance" in settings.filters)
        # The dock has no form for how files are opened, but must not lose it on saving again.
        self._recording = settings["recording"]
        for name in settings.stages.keys() & self.forms.keys():
            self.forms[name].set(**settings[name])
        self._show_chosen()
        self.changed.emit()

    @property
    def _chosen(self) -> tuple[str, ...]:
        return self._choices[int(self.clutter.currentIndex())]

    def _offer(self, filters: tuple[str, ...]) -> None:
        if filters not in self._choices:
            self._choices.append(filters)
            self.clutter.addItem(", then ".join(CLUTTER[name] for name in filters) or "none")

    def _show_chosen(self) -> None:
        for name in CLUTTER:
            self.forms[name].setVisible(name in self._chosen)
