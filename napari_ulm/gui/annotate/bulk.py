"""Deciding many labels at once: by score, in a range of frames, inside a drawn box."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from napari_ulm.annotation import Annotations
from napari_ulm.annotation.regions import Region, mark_reviewed, proposals, region
from napari_ulm.annotation.schema import ACCEPTED, REJECTED
from napari_ulm.annotation.tracks import complete_tracks
from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array
from napari_ulm.data.progress import Progress, part, quiet
from napari_ulm.data.settings import CheckedFields, Setting
from napari_ulm.gui.annotate.marks import Marks
from napari_ulm.gui.dock import row, why_not
from napari_ulm.gui.forms import Form, column, note


@dataclass(frozen=True)
class Scope(CheckedFields):
    score: Annotated[
        float | None, Setting("Accept from this score up, or reject below it; empty is any score")
    ] = 0.8
    frames: Annotated[
        tuple[int, int] | None, Setting("The first and the last frame; empty is every frame")
    ] = None
    whole_tracks: Annotated[
        bool, Setting("Go by each track's mean score, and take its faint labels along")
    ] = True

    def ids(
        self, notes: Annotations, where: Region, state: str, progress: Progress = quiet
    ) -> Array:
        """Return the labels to accept, or to reject."""
        above, below = (self.score, None) if state == ACCEPTED else (None, self.score)
        return proposals(notes, where, above, below, by_track=self.whole_tracks, progress=progress)


class Bulk(QWidget):
    def __init__(self, marks: Marks, draw_box: QWidget) -> None:
        super().__init__()
        self._marks, self._session, dock = marks, marks.session, marks.session.dock
        self.form, self.preview = Form(Scope), note()
        for name, text in (("score", "any"), ("frames", "all, or first and last")):
            self.form.fields[name].setPlaceholderText(text)
            self.form.fields[name].textChanged.connect(self._recount_soon)
        accept, reject, follow, finish = (
            dock.button(text, tip, action, lambda: self._session.notes)
            for text, tip, action in (
                ("Accept above", "Accept the labels counted", partial(self._decide, ACCEPTED)),
                ("Reject below", "Reject the labels counted", partial(self._decide, REJECTED)),
                ("Accept and follow", "Press Y on every track above the score", self._follow),
                (
                    "Mark reviewed",
                    "Vouch that these frames, inside the box, are complete: all proposals left "
                    "in them are accepted, whatever their score",
                    self._finish,
                ),
            )
        )
        layout = column(self)
        rows = row(accept, reject), row(follow, finish)
        for widget in (self.form, draw_box, self.preview, *rows):
            layout.addWidget(widget)
        self._counter = self._session.previewer()
        self._later = QTimer(self, singleShot=True, interval=150)
        self.form.changed.connect(self._recount_soon)
        self._later.timeout.connect(self._recount)
        self._session.edited.connect(self._recount_soon)

    def showEvent(self, event: object) -> None:
        self._recount_soon()

    def _scope(self) -> tuple[Region, Scope]:
        scope = Scope(**self.form.values())
        start, stop = (min(scope.frames), max(scope.frames) + 1) if scope.frames else (0, None)
        return region(self._session.notes, start, stop, self._marks.box), scope

    def _recount_soon(self) -> None:
        self._counter.cancel()
        if self.isVisible():
            self.preview.setText("Counting…")
            self._later.start()

    def _recount(self) -> None:
        if reason := why_not(self._scope):
            self.preview.setText(reason)
            return
        where, scope = self._scope()
        place = f"frames {where.start} to {where.stop - 1}"
        place += "" if self._marks.box is None else ", inside the box"

        def task(notes: Annotations, progress: Progress) -> str:
            above = len(scope.ids(notes, where, ACCEPTED, progress))
            if scope.score is None:
                return f"{above:,} labels in {place}."
            below = len(scope.ids(notes, where, REJECTED, progress))
            return f"{above:,} above and {below:,} below, in {place}."

        self._counter.start("Counting", self._session.work(task), self.preview.setText)

    def _decide(self, state: str) -> None:
        where, scope = self._scope()

        def task(notes: Annotations, progress: Progress) -> int:
            with notes.edit(f"Mark many {state}"):
                ids = scope.ids(notes, where, state, part(progress, 0, 0.2))
                notes.decide(ids, state, part(progress, 0.2, 1))
            return len(ids)

        self._session.run("Deciding", task, lambda count: f"{count:,} labels {state}.")

    def _follow(self) -> None:
        (where, scope), rec, reach = self._scope(), self._session.guide(), self._session.reach

        def task(notes: Annotations, progress: Progress) -> int:
            return complete_tracks(notes, rec, scope.ids(notes, where, ACCEPTED), reach, progress)

        self._session.run(
            "Following", task, lambda n: f"Accepted, and followed through {n:,} more."
        )

    def _finish(self) -> None:
        where, _ = self._scope()
        if self.form.values()["frames"] is None:
            raise UlmError("Type the first and the last frame that you have reviewed, in Frames.")
        self._session.run(
            "Marking reviewed",
            lambda notes, progress: mark_reviewed(notes, where, progress),
            lambda _: f"Frames {where.start} to {where.stop - 1} are reviewed.",
        )
