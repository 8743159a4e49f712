"""Finds what to distrust in a vessel map: invented vessels, the largest errors, another model."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtWidgets import QWidget

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array
from napari_ulm.data.progress import Progress
from napari_ulm.data.settings import CheckedFields
from napari_ulm.evaluation.comparisons import MaskComparison
from napari_ulm.evaluation.counts import Outcome
from napari_ulm.evaluation.inspection import Region, largest_regions, support
from napari_ulm.gui.compare.vessel_view import VesselView, masks_on_screen
from napari_ulm.gui.dock import row
from napari_ulm.gui.forms import Form, column, narrow_combo, note
from napari_ulm.gui.layers import find, layer_data, outcome_colours, placement, show
from napari_ulm.gui.stage import look_at
from napari_ulm.io.maps import Map
from napari_ulm.networks.vessels.reconstruct import reconstruct_vessels
from napari_ulm.networks.vessels.settings import Model

if TYPE_CHECKING:
    from napari_ulm.gui.compare.dock import CompareDock

SUPPORT, SIDES = "Support", ("Left model", "Right model")
MARGIN_PIXELS = 20


@dataclass(frozen=True)
class Rival(CheckedFields):
    other_model: Model = "dblink-dilated-velocity"


class InspectionPanel(QWidget):
    def __init__(self, dock: "CompareDock") -> None:
        super().__init__()
        self._dock = dock
        self._tour: tuple[object, list[Region], int] = None, [], -1
        self._hidden: list[Any] = []
        dock.refreshed.connect(self._unsplit_if_deleted)
        view, masks = partial(VesselView.of, dock), partial(masks_on_screen, dock)
        self.kind = narrow_combo("Visit false positives, or false negatives")
        self.kind.addItems([Outcome.FP.name, Outcome.FN.name])
        self.rival, self.status = Form(Rival), note()
        tip = "Colour each predicted pixel by its distance to the nearest observed bubble"
        fly = "Fly to the next {} region of this kind"
        widgets = [
            dock.hint(masks),
            row(
                self.kind,
                dock.button("Previous", fly.format("larger"), partial(self._fly, -1), masks),
                dock.button("Next", fly.format("smaller"), partial(self._fly, 1), masks),
            ),
            dock.button("Show support", tip, self._support, view),
            self.rival,
            row(
                dock.button("Side by side", "Overlay both models", self._side_by_side, view),
                dock.button("One view", "Leave side by side", self._one_view, self._is_split),
            ),
            self.status,
        ]
        layout = column(self)
        for widget in widgets:
            layout.addWidget(widget)
        dock.compared.connect(self._one_view)

    def _fly(self, direction: int) -> None:
        dock, which = self._dock, Outcome[self.kind.currentText()]
        comparison, stop = masks_on_screen(dock)
        assert dock.pairing is not None
        grid, subject = dock.pairing.grid, (comparison, stop, dock.threshold, which)
        toured, regions, index = self._tour
        if toured != subject:
            regions = largest_regions(comparison.outcomes(stop, dock.threshold), which, grid)
            index = min(-direction, 0)
        if not regions:
            raise UlmError(f"This overlay has no {which.name} pixel.")
        index = (index + direction) % len(regions)
        self._tour, region = (subject, regions, index), regions[index]
        margin = MARGIN_PIXELS * np.array(grid.spacing) + (region.high - region.low) / 4
        if grid.ndim == 3:
            dock.viewer.dims.set_point(-2, (region.low[1] + region.high[1]) / 2)
        self._look((region.low - margin)[[0, -1]], (region.high + margin)[[0, -1]])
        self.status.setText(
            f"{which.name} region {index + 1} of the top {len(regions)}: {region.pixels} pixels."
        )

    def _look(self, low: Array, high: Array) -> None:
        # Side by side, each view has half of the canvas's width.
        wider = np.array([0, 0.5]) * (high - low) * bool(self._hidden)
        look_at(self._dock.viewer, low - wider, high + wider)

    def _support(self) -> None:
        view = VesselView.of(self._dock)
        grid = view.result.grid

        def work(progress: Progress) -> tuple[Any, str]:
            distance = 1000 * support(view.values > view.threshold, view.tracks, grid)
            inside = distance[np.isfinite(distance)]
            if not len(inside):
                raise UlmError("No pixel is above the threshold; lower it.")
            far = max(float(np.quantile(inside, 0.99)), 3000 * grid.spacing[0])
            item = Map(distance, grid, SUPPORT, "µm", view.result.history)
            name = f"{SUPPORT} (µm)"
            described = layer_data(item, name, colormap="turbo", contrast_limits=(0.0, far))
            return described, (
                f"Blue is on a bubble, red {far:.0f} µm or more from any: there the model has "
                f"guessed. The farthest pixel is at {inside.max():.0f} µm."
            )

        def done(made: tuple[Any, str]) -> None:
            self._one_view()
            show(self._dock.viewer, made[0], key=SUPPORT, select=False)
            self.status.setText(made[1])

        self._dock.run("Measuring support", work, done)

    def _side_by_side(self) -> None:
        view, other = VesselView.of(self._dock), Rival(**self.rival.values()).other_model
        grid, rate = view.result.grid, view.result.source.frame_rate

        def work(progress: Progress) -> MaskComparison:
            maps = {
                0: view.values,
                1: reconstruct_vessels(view.tracks, grid, rate, other, progress),
            }
            return MaskComparison(maps, view.comparison.reference, view.comparison.region)

        def done(both: MaskComparison) -> None:
            self._one_view()
            viewer, lines = self._dock.viewer, []
            self._hidden = [layer for layer in viewer.layers if layer.visible]
            for side, model in enumerate((view.model, other)):
                name, counts = Path(model).name, both.counts(side, view.threshold)
                style = {"name": name, "colormap": outcome_colours(), "opacity": 1.0}
                data = both.outcomes(side, view.threshold)
                described: Any = data, {**style, **placement(grid)}, "labels"
                self._hidden.append(show(viewer, described, key=SIDES[side], select=False))
                self._hidden[-1].name_overlay.visible = True
                lines.append(
                    f"{SIDES[side].split()[0]}, {name}: F1 {counts.f1:.3f}, "
                    f"precision {counts.precision:.3f}, recall {counts.recall:.3f}."
                )
            for layer in self._hidden[:-2]:
                layer.visible = False
            split = viewer.canvas.grid
            split.shape, split.stride, split.enabled = (1, 2), 1, True
            self._look(*grid.to_mm([[0, 0], grid.shape]))
            self.status.setText("\n".join(lines))

        self._dock.run("Reconstructing", work, done)

    def _unsplit_if_deleted(self) -> None:
        if not all(find(self._dock.viewer, key) is not None for key in SIDES):
            self._one_view()

    def _is_split(self) -> None:
        if not self._hidden:
            raise UlmError("The models are not side by side.")

    def _one_view(self) -> None:
        if not self._hidden:
            return
        viewer = self._dock.viewer
        viewer.canvas.grid.enabled, viewer.canvas.grid.shape = False, (-1, -1)
        for layer in self._hidden:
            layer.visible = True
        for key in SIDES:
            if (layer := find(viewer, key)) is not None:
                viewer.layers.remove(layer)
        self._hidden = []
        self.status.clear()
