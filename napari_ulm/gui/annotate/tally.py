"""How far the review has come, and how the model fares where it is complete."""

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QLabel, QProgressBar, QWidget

from napari_ulm.annotation.regions import frame_spans
from napari_ulm.annotation.schema import FAINT, PROPOSED, STATES
from napari_ulm.annotation.scoring import model_counts
from napari_ulm.evaluation.counts import Counts
from napari_ulm.gui.annotate.marks import Marks
from napari_ulm.gui.annotate.style import COLOURS
from napari_ulm.gui.forms import column, note


class Tally(QWidget):
    def __init__(self, marks: Marks) -> None:
        super().__init__()
        self._marks, self._session = marks, marks.session
        self.bar = QProgressBar(toolTip="The share of the labels that a person has decided")
        self.legend = QLabel(wordWrap=True, toolTip="The labels in each state, in their colours")
        self.score = note()
        self.score.setToolTip("The latest predictions against the labels of the reviewed regions")
        layout = column(self)
        for widget in (self.bar, self.legend, self.score):
            layout.addWidget(widget)
        self._scorer = self._session.previewer()
        self._later = QTimer(self, singleShot=True, interval=400)
        self._later.timeout.connect(self._rescore)
        self._session.switched.connect(self._on_edit)
        self._session.edited.connect(self._on_edit)
        self.hide()

    def _on_edit(self) -> None:
        self._scorer.cancel()
        self.setVisible(self._session.is_open)
        if not self._session.is_open:
            return
        counts = self._session.notes.counts()
        total = counts.total() - counts[FAINT]
        self.bar.setMaximum(max(total, 1))
        self.bar.setValue(total - counts[PROPOSED])
        self.bar.setFormat(f"{total - counts[PROPOSED]:,} of {total:,} decided")
        self.legend.setText(
            " ".join(
                f"<font color={COLOURS[state]}>●</font>&nbsp;{counts[state]:,}&nbsp;{state}"
                for state in STATES
                if counts[state]
            )
        )
        if self._marks.regions:
            self._later.start()
        else:
            self.score.setText("Finish a frame with D to see the model's precision and recall.")

    def _rescore(self) -> None:
        if self._session.is_open:
            work = self._session.work(
                lambda notes, progress: model_counts(notes, progress=progress)
            )
            self._scorer.start("Scoring", work, self._show_score)

    def _show_score(self, counts: Counts) -> None:
        frames = sum(stop - start for start, stop in frame_spans(self._marks.regions))
        score = f"\nModel there: precision {counts.precision:.2f}, recall {counts.recall:.2f}"
        self.score.setText(f"Reviewed frames: {frames:,}{score if counts.tp + counts.fp else ''}")
