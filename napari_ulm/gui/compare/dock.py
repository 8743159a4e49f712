"""Overlays any result on any reference, with live scores."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from napari.layers import Labels
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QLabel, QSlider

from napari_ulm.data.errors import UlmError
from napari_ulm.data.frames import Frames
from napari_ulm.data.grid import Array
from napari_ulm.data.recording import Recording
from napari_ulm.evaluation.comparisons import LEVELS, MaskComparison, PointComparison, point_curve
from napari_ulm.evaluation.counts import COLOURS, Counts
from napari_ulm.evaluation.detections import count_outcomes
from napari_ulm.gui.compare.pairing import Options, Pairing, baseline_scores, outlines_of, pair
from napari_ulm.gui.dock import Dock, row
from napari_ulm.gui.forms import Fold, Form, note
from napari_ulm.gui.items import Item, Table, VesselMaps, stop_at
from napari_ulm.gui.layers import (
    OWNER,
    find,
    layer_data,
    outcome_colours,
    placement,
    show,
    timeline,
)
from napari_ulm.gui.picker import LayerPicker
from napari_ulm.gui.plots import Plot, legend_entry
from napari_ulm.gui.sources import item_of
from napari_ulm.gui.stage import PARKED, frame_on_screen, go_to_frame, space_ndim, units_of
from napari_ulm.io.maps import Map

OVERLAY, REGION = "TP FP FN", "Region"

# Title: "module of this package:class". Each is built when it is first unfolded.
SECTIONS: dict[str, str] = {
    "Hold-out check, with no truth": "hold_out:HoldOutPanel",
    "Errors, support and two models": "inspection:InspectionPanel",
    "Baselines, figures and report": "figures:FiguresPanel",
    "Bubble scores against λ": "mixing:MixingPanel",
    "High-pass, SVD and network": "filters:FiltersPanel",
    "Two label files": "label_files:LabelFilesPanel",
}


class CompareDock(Dock):
    compared = Signal()
    """The comparison or its threshold changed."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.pairing: Pairing | None = None
        self.counts: Counts | None = None
        self.panels: dict[str, Any] = {}
        self._rescorer, self._rivals = self.new_runner(), self.new_runner()
        self._baselines: dict[str, list[float]] = {}
        self.result = LayerPicker(self, "Result", "The layer to score", _comparable)
        self.reference = LayerPicker(self, "Reference", "The layer taken as true", _comparable)
        self.options = Form(Options)
        self.slider = QSlider(Qt.Orientation.Horizontal, maximum=LEVELS, enabled=False)
        self.slider.setToolTip("What lies below this value is left out of the result")
        self._cut = QLabel("Threshold", minimumWidth=100)
        self.scores = QLabel(styleSheet="font-weight: bold;", wordWrap=True)
        self.legend, self.names, self.remark = QLabel(wordWrap=True), note(), note()
        self._pending_names = ""
        self.plot = Plot(self, "Time (s)", "Score")
        buttons = row(
            self.button("Compare", "Overlay the result on the reference", self.compare, self._pair),
            self.button(
                "Draw region", "Score only inside shapes that you draw", self._draw, self._flat
            ),
        )
        widgets = [self.hint(self._pair), self.result, self.reference, self.options, buttons]
        widgets += [
            row(self._cut, self.slider),
            self.names,
            self.scores,
            self.legend,
            self.plot,
            self.remark,
        ]
        for widget in widgets:
            self.body.addWidget(widget)
        for title in SECTIONS:
            fold = self.section(title)
            fold.toggled.connect(lambda _, fold=fold: self.attempt(partial(self._build, fold)))
        self.slider.valueChanged.connect(lambda: self.attempt(self._rescore))
        self.plot.picked.connect(self._go_to)
        self.refreshed.connect(self._follow_selection)
        self.refreshed.connect(self._forget_if_deleted)
        self.listen(self.viewer.dims.events.point, self._on_step)
        self._followed = None

    @property
    def comparison(self) -> MaskComparison | PointComparison | None:
        return None if self.pairing is None else self.pairing.comparison

    @property
    def threshold(self) -> float:
        scale = 1.0 if self.comparison is None else self.comparison.scale
        return float(self.slider.value() / LEVELS * scale)

    @property
    def frame(self) -> int:
        if self.pairing is None or self.pairing.frame_rate is None:
            return 0
        return frame_on_screen(self.viewer, self.pairing.frame_rate, self.pairing.grid.ndim)

    def compare(self) -> None:
        result, reference = self._pair()
        shapes = find(self.viewer, REGION)
        outlines = [] if shapes is None or not shapes.visible else outlines_of(shapes)
        options = Options(**self.options.values())
        names = f"{self.result.layer.name} against {self.reference.layer.name}"
        self._pending_names = names + (", inside the drawn region" if outlines else "")
        self.run("Comparing", partial(pair, result, reference, options, outlines), self._show)

    def compare_layers(self, result: Any, reference: Any) -> None:
        """Compare two layers as if the user had picked them, so that the choice stays."""
        self.refresh()
        self.reference.picked_by_user = True
        self.result.choose(result)
        self.reference.choose(reference)
        self.refresh()
        self.compare()

    def _pair(self) -> tuple[Item, Item]:
        if self.result.layer is None or len(self.result.choices) < 2:
            raise UlmError("Open or make two layers first: a result and a reference.")
        if self.result.layer is self.reference.layer:
            raise UlmError("Choose two different layers.")
        return item_of(self.result.layer), item_of(self.reference.layer)

    def _flat(self) -> None:
        self._pair()
        if space_ndim(self.result.layer) == 3:
            raise UlmError("A drawn region works on 2D data.")

    def _follow_selection(self) -> None:
        kept = self.reference.picked_by_user and self.layer is self.reference.layer
        if self.layer is not self._followed and not kept:
            self.result.choose(self.layer)
        self._followed = self.layer
        result = self.result.layer
        others = [x for x in self.reference.choices if x is not result]
        if others and (not self.reference.picked_by_user or self.reference.layer is result):
            self.reference.choose(min(others, key=partial(_unlikeliness, result)))

    def _forget_if_deleted(self) -> None:
        if self.pairing is None or self._rescorer.busy or find(self.viewer, OVERLAY) is not None:
            return
        self.pairing = self.counts = None
        self._rivals.cancel()
        self.slider.setEnabled(False)
        self.plot.hide()
        for label in (self.names, self.scores, self.legend, self.remark):
            label.clear()
        self.compared.emit()

    def _draw(self) -> None:
        layer = find(self.viewer, REGION)
        if layer is None:
            options = {
                "ndim": 2,
                "name": REGION,
                "face_color": "transparent",
                "edge_color": "yellow",
            }
            options |= {"edge_width": 2 / self.viewer.scene.camera.zoom, "axis_labels": ("z", "x")}
            described: Any = None, {**options, "units": units_of("zx")}, "shapes"
            layer = show(self.viewer, described, key=REGION)
        self.viewer.layers.selection.active, layer.mode = layer, "add_rectangle"
        self.say("Draw one or more shapes, then press Compare. Delete the layer to score all.")

    def _show(self, pairing: Pairing) -> None:
        self.pairing, comparison, self._baselines = pairing, pairing.comparison, {}
        self.slider.blockSignals(True)
        self.slider.setValue(round(pairing.threshold / comparison.scale * LEVELS))
        self.slider.blockSignals(False)
        self.slider.setEnabled(isinstance(comparison, MaskComparison) or comparison.scored)
        self.names.setText(self._pending_names)
        self.remark.setText(pairing.remark)
        if isinstance(comparison, MaskComparison):
            show(self.viewer, self._mask_overlay(pairing, comparison), key=OVERLAY, select=False)
            # Their colours would show through, and hide what the overlay says.
            for layer in self.viewer.layers:
                if space_ndim(layer) == pairing.grid.ndim and _is_vessel_layer(layer):
                    layer.visible = False
        self._rescore(new=True)
        self._rivals.start("Baselines", partial(baseline_scores, pairing), self._add_baseline)

    def _add_baseline(self, scored: tuple[str, float]) -> None:
        assert isinstance(self.comparison, MaskComparison)
        self._baselines.setdefault(f"F1, {scored[0]}", []).append(scored[1])
        self._draw_curve(self.comparison.curve(self.threshold))

    def _mask_overlay(self, pairing: Pairing, comparison: MaskComparison) -> Any:
        self._level = self.threshold

        def read(start: int, stop: int) -> Array:
            stops = (_stop_at(pairing, t) for t in range(start, stop))
            return np.stack([comparison.outcomes(s, self._level) for s in stops])

        data = read(0, 1)[0]
        if isinstance(pairing.result, VesselMaps):
            data = timeline(Frames(read, (len(pairing.result), *data.shape), np.uint8))
        options = {"name": OVERLAY, "colormap": outcome_colours(), "opacity": 1.0, "cache": False}
        return data, {**options, **placement(pairing.grid, pairing.frame_rate)}, "labels"

    def _rescore(self, new: bool = False) -> None:
        pairing, threshold, frame = self.pairing, self.threshold, self.frame
        assert pairing is not None
        comparison = pairing.comparison
        self._cut.setText(f"Threshold {threshold:.3g}")
        if isinstance(comparison, PointComparison):

            def work(progress: Any) -> Any:
                outcomes = comparison.outcomes(threshold)
                table = Table(outcomes, pairing.frame_rate or 1.0, pairing.grid)
                return (
                    layer_data(table, OVERLAY, frame),
                    count_outcomes(outcomes),
                    point_curve(outcomes),
                )

            self._rescorer.start("Scoring", work, self._show_points)
            return
        self._rescorer.cancel()
        self._level = threshold
        if (overlay := find(self.viewer, OVERLAY)) is not None and not new:
            if pairing.frame_rate is None:
                overlay.data = comparison.outcomes(1, threshold)
            overlay.refresh()
        self._draw_curve(comparison.curve(threshold))
        self._on_step()
        self.compared.emit()

    def _show_points(self, scored: tuple[Any, Counts, pd.DataFrame]) -> None:
        described, counts, curve = scored
        show(self.viewer, described, key=OVERLAY, select=False)
        for picker in (self.result, self.reference):
            if picker.layer is not None and isinstance(item_of(picker.layer), Table):
                picker.layer.visible = False
        self._show_counts(counts, "All frames")
        self._draw_curve(curve)
        self._on_step()
        self.compared.emit()

    def _draw_curve(self, curve: pd.DataFrame) -> None:
        assert self.pairing is not None
        if self.pairing.frame_rate is None:
            self.plot.hide()
            return
        time = curve["frame"] / self.pairing.frame_rate
        names = {"F1": "f1", "Precision": "precision", "Recall": "recall"}
        curves: dict[str, Any] = {name: (time, curve[key]) for name, key in names.items()}
        curves |= {name: (time[: len(f1)], f1) for name, f1 in self._baselines.items()}
        self.plot.draw(curves, (0, 1))

    def _on_step(self) -> None:
        pairing = self.pairing
        overlay = find(self.viewer, OVERLAY)
        # While data of the other dimension is on screen, its sliders are not this result's time.
        if pairing is None or overlay is None or PARKED in overlay.metadata:
            return
        if pairing.frame_rate is not None:
            self.plot.mark(self.frame / pairing.frame_rate)
        if isinstance(pairing.comparison, MaskComparison):
            stop, when = _stop_at(pairing, self.frame), "Whole map"
            if isinstance(pairing.result, VesselMaps):
                when = f"From {(stop - pairing.result.frames[0]) / (pairing.frame_rate or 1):g} s"
            self._show_counts(pairing.comparison.counts(stop, self.threshold), when)

    def _show_counts(self, counts: Counts, when: str) -> None:
        self.counts = counts
        self.scores.setText(
            f"F1 {counts.f1:.3f} · precision {counts.precision:.3f} · recall {counts.recall:.3f}"
        )
        entries = (
            legend_entry(colour, f"{outcome.name} {count:,}")
            for (outcome, colour), count in zip(COLOURS.items(), vars(counts).values(), strict=True)
        )
        self.legend.setText(f"{when}: {' '.join(entries)}")

    def _go_to(self, seconds: float) -> None:
        if self.pairing is not None and (rate := self.pairing.frame_rate) is not None:
            go_to_frame(self.viewer, round(seconds * rate), rate, self.pairing.grid.ndim)

    def _build(self, fold: Fold) -> None:
        if fold.title not in self.panels:
            module, name = SECTIONS[fold.title].split(":")
            panel = getattr(import_module(f"{__package__}.{module}"), name)(self)
            self.panels[fold.title] = panel
            fold.body.addWidget(panel)
            self.refresh()


def _comparable(layer: Any) -> None:
    if layer.metadata.get(OWNER) == OVERLAY:
        raise UlmError("That is the overlay.")
    item_of(layer)


def _stop_at(pairing: Pairing, frame: int) -> int:
    assert isinstance(pairing.comparison, MaskComparison)
    return stop_at(pairing.comparison.stops, frame)


def _is_vessel_layer(layer: Any) -> bool:
    try:
        return layer.metadata.get(OWNER) != OVERLAY and not isinstance(item_of(layer), Recording)
    except UlmError:
        return False


def _unlikeliness(result: Any, layer: Any) -> tuple[bool, ...]:
    """Rank a layer as the reference of `result`: a truth of the same sort comes first."""
    ours, item = item_of(result), item_of(layer)
    masks = isinstance(ours, Map | VesselMaps)
    return (
        space_ndim(layer) != space_ndim(result),
        not (isinstance(layer, Labels) if masks else isinstance(item, Table)),
        isinstance(ours, VesselMaps) and item is not ours.source,
        "true" not in layer.name.lower() and "truth" not in layer.name.lower(),
    )
