"""The thesis's figures, with both baselines in each, and the one-page report."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from qtpy.QtWidgets import QWidget

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array
from napari_ulm.data.progress import Progress, part
from napari_ulm.evaluation.comparisons import resample
from napari_ulm.gui.compare.pairing import Options, pair
from napari_ulm.gui.compare.vessel_view import VesselView
from napari_ulm.gui.dock import row, why_not
from napari_ulm.gui.forms import Form, column, narrow_combo, note
from napari_ulm.gui.plots import Plot
from napari_ulm.gui.sources import item_of
from napari_ulm.gui.stage import go_to_frame
from napari_ulm.io.maps import Map
from napari_ulm.studies.vessel_figures import MEASURES
from napari_ulm.studies.vessel_protocol import evaluate_vessels
from napari_ulm.studies.vessel_report import check_report_path, write_report
from napari_ulm.studies.vessel_scores import DRAWN, WHOLE, score_methods, seconds_saved

if TYPE_CHECKING:
    from napari_ulm.gui.compare.dock import CompareDock

NAMES = {**MEASURES, "average_precision": "Average precision"}
Scored = tuple[pd.DataFrame, Array]
"""Scores, and the reference mask that they are against."""


class FiguresPanel(QWidget):
    def __init__(self, dock: "CompareDock") -> None:
        super().__init__()
        self._dock = dock
        self.tables: dict[str, pd.DataFrame] = {}
        self._remark, self._start = "", 0.0
        view = partial(VesselView.of, dock)
        self.figure = narrow_combo("The region, Strahler order or concentration to plot")
        self.measure = narrow_combo("The score to plot")
        self.measure.addItems(list(NAMES.values()))
        self.plot, self.status = Plot(dock, "Acquisition time (s)", "F1"), note()
        skipped = ("models", "times", "box", "tuning_trees")
        self.study = Form(evaluate_vessels, skipped, test_trees=2)
        tips = (
            "Score this result, conventional ULM and the best blur, region by region",
            "Save pictures, figures and settings on one page",
            "Score the model and both baselines on fresh simulated trees",
        )
        widgets = [
            dock.hint(view),
            row(
                dock.button("Plot baselines", tips[0], self._baselines, view),
                dock.button("Save report…", tips[1], self._report, view),
            ),
            self.study,
            dock.button("Plot concentrations", tips[2], self._concentrations),
            row(self.figure, self.measure),
            self.plot,
            self.status,
        ]
        layout = column(self)
        for widget in widgets:
            layout.addWidget(widget)
        self.figure.activated.connect(lambda: dock.attempt(self._choose_figure))
        self.measure.activated.connect(lambda: dock.attempt(self._draw))
        self.plot.picked.connect(self._go_to)
        dock.listen(dock.viewer.dims.events.point, self._mark)

    def _scorer(self, view: VesselView, until: int) -> Callable[[Progress], Scored]:
        """Return the job that scores `view`'s model on the frames before `until`."""
        result, reference = view.result, item_of(self._dock.reference.layer)
        options = Options(**self._dock.options.values())
        tracks = VesselView(result, view.comparison, until, view.threshold).tracks

        def work(progress: Progress) -> Scored:
            whole: Any = pair(result, reference, options, [], part(progress, 0, 0.05)).comparison
            truth = whole.reference
            if isinstance(reference, Map) and reference.name == "Strahler order":
                truth = resample(reference.array, reference.grid, result.grid)
            scores = score_methods(
                *(tracks, result.grid, result.source.frame_rate),
                truth,
                [stop for stop in view.comparison.stops if tracks["frame"].min() < stop <= until],
                [view.model],
                region=None if view.comparison.region.all() else view.comparison.region,
                threshold=view.threshold,
                progress=part(progress, 0.05, 1),
            )
            return scores, whole.reference

        return work

    def _baselines(self) -> None:
        view = VesselView.of(self._dock)

        def done(scored: Scored) -> None:
            self._start = view.tracks["frame"].min() / view.result.source.frame_rate
            tables = {str(name): rows for name, rows in scored[0].groupby("region", sort=False)}
            self._show(tables, "The blur is tuned on this very reference, which favours it.")

        self._dock.run("Scoring", self._scorer(view, view.result.frames[1]), done)

    def _concentrations(self) -> None:
        dock, settings = self._dock, self.study.values()
        model = "default" if why_not(partial(VesselView.of, dock)) else VesselView.of(dock).model

        def done(scores: pd.DataFrame) -> None:
            whole, self._start = scores[scores["region"] == WHOLE], 0.0
            tables = {f"{n} bubbles": rows for n, rows in whole.groupby("bubbles")}
            self._show(tables, "The thesis's trees; the blur is tuned on another one.")

        dock.run(
            "Scoring",
            lambda progress: evaluate_vessels(
                (model,), tuning_trees=1, progress=progress, **settings
            ),
            done,
        )

    def _report(self) -> None:
        dock, view = self._dock, VesselView.of(self._dock)
        path = dock.ask_save_path("Save report", "report.pdf", "One page (*.pdf *.png)")
        if path is None or dock.pairing is None:
            return
        check_report_path(path)
        score, result = self._scorer(view, view.stop), view.result
        settings = {
            "result": dock.result.combo.currentText(),
            "reference": f"{dock.reference.combo.currentText()}. {dock.pairing.remark}",
            "frames": f"{result.frames[0]} to {view.stop - 1} at {result.source.frame_rate:g} Hz",
        }
        for made in result.history:
            settings[made["step"]] = ", ".join(f"{k}={v}" for k, v in made.items() if k != "step")

        def work(progress: Progress) -> None:
            scores, reference = score(progress)
            shown = view.values, reference, view.tracks, result.grid
            write_report(path, *shown, scores, settings, view.threshold)

        dock.run("Writing the report", work, lambda _: dock.say(f"Wrote {path}."))

    def _show(self, tables: dict[str, pd.DataFrame], remark: str) -> None:
        self.tables, self._remark = tables, remark
        self.figure.clear()
        self.figure.addItems(list(tables))
        self.figure.setCurrentText(DRAWN)
        self.measure.setCurrentIndex(0)
        self._draw()

    def _choose_figure(self) -> None:
        if self.figure.currentText().startswith("order"):
            self.measure.setCurrentText(NAMES["recall"])
        self._draw()

    def _draw(self) -> None:
        if not self.tables:
            return
        scores, key = (
            self.tables[self.figure.currentText()],
            list(NAMES)[self.measure.currentIndex()],
        )
        if key not in scores or scores[key].isna().any():
            self.measure.setCurrentIndex(0)
            self._draw()
            raise UlmError("Average precision is scored on the whole field of a result only.")
        self.plot.labels = self.plot.labels[0], NAMES[key]
        methods = scores.groupby("method", sort=False)
        self.plot.draw({str(name): (rows["seconds"], rows[key]) for name, rows in methods})
        means = ", ".join(f"{name} {rows[key].mean():.3f}" for name, rows in methods)
        lines = [f"Mean over time: {means}.", self._remark]
        for _, saved in seconds_saved(scores).iloc[:1].iterrows():
            wait = saved["seconds_saved"]
            longer = f"{wait:.1f} s more" if np.isfinite(wait) else "more than all this time"
            lines.insert(1, f"Conventional ULM needs {longer} to match the model's first recall.")
        self.status.setText(" ".join(lines))
        self._mark()

    def _rate(self) -> float | None:
        return None if self._dock.pairing is None else self._dock.pairing.frame_rate

    def _mark(self) -> None:
        if rate := self._rate():
            self.plot.mark((self._dock.frame + 1) / rate - self._start)

    def _go_to(self, seconds: float) -> None:
        if rate := self._rate():
            go_to_frame(self._dock.viewer, round((seconds + self._start) * rate) - 1, rate, 2)
