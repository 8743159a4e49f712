"""Runs each stage, or all of them, on the selected layer."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QCheckBox, QFileDialog, QPushButton, QWidget

from napari_ulm.data.errors import UlmError
from napari_ulm.data.recording import Recording
from napari_ulm.gui.calibration import Calibration
from napari_ulm.gui.dock import Dock, row, why_not
from napari_ulm.gui.forms import Form, narrow_combo
from napari_ulm.gui.items import ITEM, Table, VesselMaps
from napari_ulm.gui.layers import find, item_grid, show
from napari_ulm.gui.plots import Plot
from napari_ulm.gui.process import preview, steps
from napari_ulm.gui.process.lineage import Input, Result, Step
from napari_ulm.gui.process.settings_panel import CLUTTER, StageForms
from napari_ulm.gui.sources import item_of
from napari_ulm.gui.stage import frame_on_screen, go_to_frame
from napari_ulm.pipeline.presets import PRESETS
from napari_ulm.pipeline.settings_file import read_settings, write_settings

REDRAW_SECONDS = 0.4


class ProcessDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.calibration = Calibration(self)
        self.stages = StageForms(self)
        self.forms = {**self.stages.forms, "vessels": Form(steps.VesselOptions)}
        self.plots = {
            "spectrum": Plot(self, "Component", "Level (dB)", 130),
            "saturation": Plot(self, "Time (s)", "Saturation", 130),
        }
        self.live = QCheckBox("Live preview", toolTip="Try the settings on the frame on screen")
        self.presets = narrow_combo("Fill in published or usual settings")
        self.presets.addItems(PRESETS)
        self._previewer, self._preview = self.new_runner(), preview.Preview()
        self._streaming: Any = None
        self._redrawn, self._sort, self._plotted = (0.0, 0.0), "", ""
        self._lay_out_stages()
        self.stages.write(PRESETS["default"])
        self.presets.textActivated.connect(lambda name: self.stages.write(PRESETS[name]))
        self.plots["spectrum"].picked.connect(self._pick_cutoff)
        self.live.toggled.connect(self._toggle_preview)
        self.stages.changed.connect(lambda: self.attempt(self._run_preview))
        self.listen(self.viewer.dims.events.point, self._run_preview)
        self.runner.ticked.connect(self._redraw)
        self.runner.changed.connect(self._redraw)
        self.refreshed.connect(self._unfold_for_layer)

    def _lay_out_stages(self) -> None:
        forms, stage = self.forms, self._stage_button
        everything = stage("Run all", "From the recording to its maps", steps.run_all, "filter")
        for widget in (self.hint(self._selected), self.calibration, row(everything, self.live)):
            self.body.addWidget(widget)
        vessels = self.button(
            "Reconstruct", "Predict vessels from the tracks", self._reconstruct, self._needs("map")
        )
        sections: dict[str, list[QWidget]] = {
            "Filter clutter": [
                self.stages.clutter,
                *(forms[name] for name in CLUTTER),
                stage("Filter", "Remove the tissue", steps.filter_clutter, "filter"),
                self.plots["spectrum"],
            ],
            "Enhance bubbles (4D U-Net)": [
                forms["enhance"],
                self.stages.network,
                stage("Enhance", "Bring bubbles out of clutter", steps.enhance, "enhance"),
            ],
            "Localise": [
                forms["localize"],
                stage("Localise", "Find bubbles in every frame", steps.find_bubbles, "localize"),
            ],
            "Link": [
                forms["link"],
                stage("Link", "Join points into tracks", steps.link_bubbles, "link"),
            ],
            "Reconstruct vessels (DBlink)": [forms["vessels"], vessels],
            "Maps": [
                forms["smooth"],
                forms["maps"],
                row(
                    stage("Draw maps", "Density, speed and direction", steps.draw_maps, "map"),
                    stage("Power Doppler", "Mean filtered power", steps.draw_doppler, "enhance"),
                ),
                self.plots["saturation"],
            ],
            "Presets and settings files": [
                self.presets,
                row(
                    self.button("Load…", "Read a settings file", self._load),
                    self.button("Save…", "Write a file for napari-ulm run", self._save),
                ),
            ],
        }
        for title, widgets in sections.items():
            fold = self.section(title)
            for widget in widgets:
                fold.body.addWidget(widget)

    def _selected(self) -> None:
        if self.layer is None:
            raise UlmError("Select a recording, points or tracks; Simulate or View gives you one.")
        item_of(self.layer)

    def _needs(self, step: Step) -> Callable[[], Input]:
        def source() -> Input:
            self._selected()
            found = Input.of(self.layer, step)
            getattr(found, {"link": "points", "map": "tracks"}.get(step, "recording"))
            return found

        return source

    def _stage_button(
        self, text: str, tip: str, work: Callable[..., Any], step: Step
    ) -> QPushButton:
        def start() -> None:
            source = self._needs(step)()
            settings = self.stages.read(enhance=work is steps.enhance)
            self._start(text, partial(work, source, settings, self._frame(source)))

        return self.button(text, tip, start, self._needs(step))

    def _reconstruct(self) -> None:
        source, options = (
            self._needs("map")(),
            steps.VesselOptions(**self.forms["vessels"].values()),
        )
        work = partial(steps.reconstruct, source, self.stages.read(), options, self._frame(source))
        self._start("Reconstruct", work)

    def _start(self, title: str, work: Callable[..., Any]) -> None:
        self.live.setChecked(False)
        if (root := Input.of(self.layer, "filter").root) != self._plotted:
            self._plotted = root
            for plot in self.plots.values():
                plot.hide()
        self._streaming = None
        self.run(title, work, self._take)

    def _frame(self, source: Input) -> int:
        item = source.item
        assert isinstance(item, Recording | Table)
        frame = frame_on_screen(self.viewer, item.frame_rate, item_grid(item).ndim)
        return min(frame, len(item) - 1) if isinstance(item, Recording) else frame

    def _take(self, result: Result | steps.Chart | str) -> None:
        if isinstance(result, str):
            self.say(result)
        elif isinstance(result, steps.Chart):
            self.plots[result.name].draw(result.curves)
            if result.marker is not None:
                self.plots[result.name].mark(result.marker)
        else:
            layer = show(self.viewer, result.layer, key=result.key, select=result.select)
            if result.message:
                self.say(result.message)
            item = layer.metadata[ITEM]
            if isinstance(item, VesselMaps):
                go_to_frame(self.viewer, len(item) - 1, item.source.frame_rate, 2)
            if result.select and isinstance(item, Recording | VesselMaps):
                self._streaming = layer

    def _redraw(self) -> None:
        """Show the part of a result that has arrived since the last time."""
        job, (then, fraction) = self.runner.job, self._redrawn
        due = job is None or (job.fraction != fraction and time.monotonic() - then > REDRAW_SECONDS)
        if self._streaming is not None and due:
            self._streaming.refresh()
            self._redrawn = time.monotonic(), job.fraction if job else 0.0
        if job is None:
            self._streaming = None

    def _toggle_preview(self, on: bool) -> None:
        self._previewer.cancel()
        self._preview = preview.Preview()
        for key in preview.KEYS:
            if (layer := find(self.viewer, key)) is not None:
                self.viewer.layers.remove(layer)
        self.attempt(self._run_preview)

    def _run_preview(self) -> None:
        if not self.live.isChecked():
            return
        source = self._needs("link" if why_not(self._needs("filter")) else "filter")()
        work = partial(self._preview.work, source, self.stages.read(), self._frame(source))
        self._previewer.start("Preview", work, self._take)

    def _pick_cutoff(self, component: float) -> None:
        self.forms["svd"].set(remove=max(int(component), 0))
        self.plots["spectrum"].mark(int(component) + 0.5)
        self.stages.changed.emit()

    def _unfold_for_layer(self) -> None:
        """Open the sections that can work on a new sort of layer, and fold the others."""
        item = None if why_not(self._selected) else item_of(self.layer)
        if isinstance(item, Recording):
            sort = "Filter Enhance Localise"
        elif isinstance(item, Table):
            sort = "Reconstruct Maps" if item.linked else "Link"
        else:
            return
        if sort != self._sort:
            self._sort = sort
            for title, fold in self.sections.items():
                fold.header.setChecked(title.split()[0] in sort.split())

    def _load(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Load settings", "", "Settings (*.toml)")[0]:
            self.stages.write(read_settings(Path(path)))

    def _save(self) -> None:
        settings = self.stages.read()
        if path := self.ask_save_path("Save settings", "settings.toml", "Settings (*.toml)"):
            write_settings(settings, path)
            self.say(f"Wrote {path}; pass it to napari-ulm run.")
