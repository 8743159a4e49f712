"""Fine-tunes the bubble model on the reviewed regions, and seeds again with the result."""

from functools import partial

from qtpy.QtWidgets import QWidget

from napari_ulm.annotation import Annotations
from napari_ulm.annotation.learning import describe, filtered_like, learn_from_labels
from napari_ulm.annotation.predictions import seed_from_output
from napari_ulm.annotation.regions import frame_spans
from napari_ulm.data.errors import UlmError
from napari_ulm.data.progress import Progress
from napari_ulm.data.recording import Recording
from napari_ulm.gui.annotate.marks import Marks
from napari_ulm.gui.dock import row
from napari_ulm.gui.forms import Form, column, note
from napari_ulm.networks.bubbles.enhance import enhance_bubbles
from napari_ulm.networks.bubbles.fine_tune import FineTuned, fine_tune
from napari_ulm.processing.clutter import highpass_filter
from napari_ulm.processing.tissue import holds_tissue


class Tuning(QWidget):
    def __init__(self, marks: Marks) -> None:
        super().__init__()
        self._marks, self._session, dock = marks, marks.session, marks.session.dock
        self._tuned: tuple[Recording, FineTuned] | None = None
        self.form, self.result = Form(fine_tune), note()
        buttons = row(
            dock.button(
                "Fine-tune",
                "Train on the reviewed regions; the last of them are held out for the score",
                self._train,
                self._check_reviewed,
            ),
            dock.button(
                "Seed with new model",
                "Run the fine-tuned model, and replace the proposals that nobody has touched",
                self._seed,
                self._new_model,
            ),
        )
        layout = column(self)
        for widget in (dock.hint(self._check_reviewed), self.form, buttons, self.result):
            layout.addWidget(widget)
        self._session.switched.connect(self._forget)

    def _check_reviewed(self) -> None:
        spans = frame_spans(self._marks.regions)
        if not self._session.notes or sum(stop - start for start, stop in spans) < 2:
            raise UlmError("Finish some frames with D first: the model learns only from those.")

    def _new_model(self) -> tuple[Recording, FineTuned]:
        if self._tuned is None:
            raise UlmError("Fine-tune a model first.")
        return self._tuned

    def _model_input(self) -> Recording:
        """Return the frames as the network was given them; else the top view, without tissue."""
        identity = self._session.notes.subject.identity
        views = [rec for _, rec in self._session.views() if rec.identity == identity]
        inputs = [rec for rec in [*views, self._session.rec] if not rec.is_enhanced]
        if not inputs:
            raise UlmError("Only the network's output is open; open the recording itself too.")
        made = (
            filtered_like(rec, out.history) for out in views if out.is_enhanced for rec in inputs
        )
        rec = next(filter(None, made), inputs[0])
        return highpass_filter(rec) if holds_tissue(rec) else rec

    def _train(self) -> None:
        rec, settings = self._model_input(), self.form.values()

        def task(notes: Annotations, progress: Progress) -> FineTuned:
            return learn_from_labels(notes, rec, progress=progress, **settings)

        self._session.dock.run("Fine-tuning", self._session.work(task), partial(self._show, rec))

    def _show(self, rec: Recording, result: FineTuned) -> None:
        self._tuned = rec, result
        verdict = "" if result.after.f1 > result.before.f1 else "\nNo gain: review more frames."
        self.result.setText(f"{describe(result)}{verdict}\nSaved as {result.path}")

    def _seed(self) -> None:
        (rec, result), reach = self._new_model(), self._session.reach

        def task(notes: Annotations, progress: Progress) -> int:
            enhanced = enhance_bubbles(rec, str(result.path))
            return seed_from_output(notes, enhanced, reach=reach, progress=progress)

        self._session.run(
            "Seeding", task, lambda count: f"The new model proposed {count:,} labels."
        )

    def _forget(self) -> None:
        self._tuned = None
        self.result.setText("")
