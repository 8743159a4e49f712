"""Scores of the bubble networks and the classical detectors against λ, on simulation."""

from functools import partial

import numpy as np
import pandas as pd
from qtpy.QtWidgets import QWidget

from napari_ulm.gui.dock import Dock
from napari_ulm.gui.forms import Fold, Form, column, narrow_combo, note
from napari_ulm.gui.plots import Plot
from napari_ulm.simulation.bubble_scene import BubbleScene
from napari_ulm.studies.bubble_scores import MixingStudy, needed_decibels, scores_against_mixing

SCORES = {"F1": "f1", "Precision": "precision", "Recall": "recall"}


class MixingPanel(QWidget):
    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._dock = dock
        self.scores: pd.DataFrame | None = None
        self.study, self.scene = Form(MixingStudy, recordings=1), Form(BubbleScene)
        self.simulation = Fold("Simulation", bold=False)
        self.simulation.body.addWidget(self.scene)
        self.shown = narrow_combo("The score to plot")
        self.shown.addItems(SCORES)
        self.shown.hide()
        self.shown.currentIndexChanged.connect(self._draw)
        self.plot = Plot(dock, "λ (dB)", "Score")
        self.summary = note("Needs no layer: it simulates bubbles and clutter, and mixes them.")
        button = dock.button("Score against λ", "Simulate, detect and score at each λ", self._score)
        layout = column(self)
        for widget in (self.study, self.simulation, button, self.shown, self.plot, self.summary):
            layout.addWidget(widget)

    def _score(self) -> None:
        study, scene = MixingStudy(**self.study.values()), BubbleScene(**self.scene.values())
        self._dock.run("Scoring", partial(scores_against_mixing, study, scene), self._show)

    def _show(self, scores: pd.DataFrame) -> None:
        self.scores = scores
        needed = [f"{m} {x:.1f} dB" for m, x in needed_decibels(scores).items() if not np.isnan(x)]
        false = [f"{row.method} {row.fp}" for row in scores[scores["mixing"] == 0].itertuples()]
        lines = {"F1 0.7 needs": needed, "Found in clutter alone": false}
        self.summary.setText(" ".join(f"{k}: {', '.join(v)}." for k, v in lines.items() if v))
        self.shown.show()
        self._draw()

    def _draw(self) -> None:
        if self.scores is not None:
            methods = self.scores[self.scores["mixing"] > 0].groupby("method", sort=False)
            score = SCORES[self.shown.currentText()]
            curves = {str(m): (20 * np.log10(rows["mixing"]), rows[score]) for m, rows in methods}
            self.plot.draw(curves, (0, 1))
