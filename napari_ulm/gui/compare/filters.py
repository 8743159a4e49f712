"""High-pass, SVD and a network side by side in the canvas, with a profile across a vessel."""

from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy.QtWidgets import QWidget

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Grid
from napari_ulm.data.progress import Progress
from napari_ulm.data.provenance import step
from napari_ulm.data.recording import Recording
from napari_ulm.gui.dock import Dock, row
from napari_ulm.gui.forms import Form, column, note
from napari_ulm.gui.layers import find, layer_data, show
from napari_ulm.gui.picker import LayerPicker
from napari_ulm.gui.plots import Plot
from napari_ulm.gui.sources import recording_of
from napari_ulm.gui.stage import frame_on_screen, look_at, units_of
from napari_ulm.io.maps import Map
from napari_ulm.networks.bubbles.enhance import enhance_bubbles
from napari_ulm.studies import bubble_views as views
from napari_ulm.studies.bubble_views import Views

PANELS, TITLES, LINE = "Filters side by side", "Filter names", "Profile line"
GAP = 2  # pixels


class FiltersPanel(QWidget):
    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._dock = dock
        self.views: Views = {}
        self._grid = Grid((1, 1), 1.0)
        self._shift = np.zeros((0, 2))
        self.recording = LayerPicker(dock, "Recording", "An unfiltered recording", _unfiltered)
        self.form = Form(enhance_bubbles)
        self.plot = Plot(dock, "Distance (mm)", "Share of peak")
        buttons = row(
            dock.button("One frame", "Filter the frame on screen", self._one_frame, self._chosen),
            dock.button("Accumulate", "Filter and accumulate all frames", self._all, self._chosen),
        )
        hint = note("Move the line, or draw another, on any of the three images.")
        layout = column(self)
        for widget in (self.recording, self.form, buttons, self.plot, hint):
            layout.addWidget(widget)

    def _chosen(self) -> Recording:
        if self.recording.layer is None:
            raise UlmError("Open or simulate an unfiltered recording first.")
        return recording_of(self.recording.layer)

    def _one_frame(self) -> None:
        rec = self._chosen()
        frame = min(frame_on_screen(self._dock.viewer, rec.frame_rate, rec.grid.ndim), len(rec) - 1)
        self._run(
            lambda filters, progress: views.frame_views(filters, frame, progress), frame=frame
        )

    def _all(self) -> None:
        self._run(views.accumulated_views)

    def _run(self, make: Callable[[dict[str, Recording], Progress], Views], **about: Any) -> None:
        rec, model = self._chosen(), self.form.values()["model"]
        grid = rec.grid.plane

        def work(progress: Progress) -> tuple[Views, Grid, Any]:
            made = make(views.three_filters(rec, model), progress)
            joined = np.hstack([np.pad(image, [(0, 0), (0, GAP)]) for image in made.values()])
            history = (*rec.history, step("three_filters", model=model, **about))
            item = Map(joined, Grid(joined.shape, grid.spacing, grid.origin), history=history)
            return made, grid, layer_data(item, PANELS, colormap="gray", contrast_limits=(0, 1))

        self._dock.run("Filtering", work, self._show)

    def _show(self, result: tuple[Views, Grid, Any]) -> None:
        self.views, self._grid, described = result
        viewer, grid = self._dock.viewer, self._grid
        show(viewer, described, key=PANELS)
        width = (grid.shape[1] + GAP) * grid.spacing[1]
        self._shift = np.outer(range(len(self.views)), [0, width])
        place = {"axis_labels": ("z", "x"), "units": units_of("zx")}
        above = grid.to_mm([-0.06 * grid.shape[0], grid.shape[1] / 2]) + self._shift
        text = {"string": list(self.views), "color": "white", "size": 11}
        unseen = {"face_color": "transparent", "border_width": 0, "size": grid.spacing[0]}
        show(
            viewer, (above, {"name": TITLES, "text": text, **unseen, **place}, "points"), key=TITLES
        )
        ends = views.line_across_vessel(self.views["network"], grid) + self._shift[-1]
        style = {"shape_type": "line", "edge_color": "orange", "edge_width": max(grid.spacing)}
        shapes: Any = [ends], {"name": LINE, **style, **place}, "shapes"
        line = show(viewer, shapes, key=LINE)
        line.mode = "direct"
        self._dock.listen(line.events.data, self._draw_profile)
        top = grid.to_mm([-0.12 * grid.shape[0], 0])
        look_at(viewer, top, grid.to_mm(grid.shape) + self._shift[-1])
        self._draw_profile()

    def _draw_profile(self) -> None:
        layer = find(self._dock.viewer, LINE)
        if layer is None or not len(layer.data):
            return
        ends = np.asarray(layer.data[-1])[[0, -1]]
        if np.ptp(ends, axis=0).any():  # a line that is still being drawn has no length
            panel = self._shift[:, 1].searchsorted(ends[:, 1].mean() - self._grid.origin[1]) - 1
            ends = ends - self._shift[max(panel, 0)]
            self.plot.draw(views.line_profiles(self.views, self._grid, ends), (0, 1))


def _unfiltered(layer: Any) -> None:
    if recording_of(layer).is_filtered:
        raise UlmError("That recording is already filtered.")
