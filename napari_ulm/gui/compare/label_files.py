"""Scores one label file against another."""

from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_ulm.annotation.agreement import compare_labels
from napari_ulm.data.errors import UlmError
from napari_ulm.data.progress import Progress
from napari_ulm.gui.dock import row
from napari_ulm.gui.forms import column, note
from napari_ulm.gui.items import Table
from napari_ulm.gui.layers import LayerData, layer_data, show
from napari_ulm.io.home import home_folder

if TYPE_CHECKING:
    from napari_ulm.gui.compare.dock import CompareDock

ROLES = ("Result", "Reference")
RULE = "A file with reviewed regions counts only there. Unsure labels are left out."


class LabelFilesPanel(QWidget):
    def __init__(self, dock: "CompareDock") -> None:
        super().__init__()
        self._dock = dock
        self._paths: dict[str, Path] = {}
        self.chosen = note(RULE)
        pickers = [
            dock.button(f"{role} file…", "Choose a label file", lambda r=role: self._choose(r))  # type: ignore[misc]
            for role in ROLES
        ]
        score = dock.button("Score files", "Compare the two label files", self._run, self._both)
        layout = column(self)
        layout.addWidget(row(*pickers, score))
        layout.addWidget(self.chosen)

    def _choose(self, role: str) -> None:
        folder = str(home_folder() / "labels")
        if name := QFileDialog.getOpenFileName(self, role, folder, "Label files (*.sqlite)")[0]:
            self._paths[role] = Path(name)
            self.chosen.setText(
                "\n".join([*(f"{r}: {p.name}" for r, p in self._paths.items()), RULE])
            )
            self._dock.refresh()

    def _both(self) -> list[Path]:
        if len(self._paths) < len(ROLES):
            raise UlmError("Choose both label files first.")
        return [self._paths[role] for role in ROLES]

    def _run(self) -> None:
        paths = self._both()

        def work(_: Progress) -> list[LayerData]:
            *tables, _counts, subject = compare_labels(paths[0], paths[1])
            return [
                layer_data(Table(rows, subject.frame_rate, subject.grid), path.stem)
                for rows, path in zip(tables, paths, strict=True)
            ]

        self._dock.run("Reading the label files", work, self._compare)

    def _compare(self, layers: list[LayerData]) -> None:
        dock = self._dock
        reference = show(dock.viewer, layers[1], key="reference labels")
        result = show(dock.viewer, layers[0], key="result labels")
        dock.compare_layers(result, reference)
