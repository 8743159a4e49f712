"""The review queue: go to a track, show it, decide it with one key, move on."""

from collections.abc import Callable

import pandas as pd
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from napari_ulm.annotation.crops import Crop, track_crops
from napari_ulm.annotation.review import Doubt, ReviewQueue, rank_tracks
from napari_ulm.annotation.schema import STATES
from napari_ulm.annotation.tracing import trace
from napari_ulm.annotation.tracks import complete_track, decide_track, track_labels
from napari_ulm.data.errors import UlmError
from napari_ulm.data.progress import Progress
from napari_ulm.data.table import positions
from napari_ulm.gui.annotate.session import Session
from napari_ulm.gui.annotate.strip import Strip
from napari_ulm.gui.annotate.style import TRACED
from napari_ulm.gui.forms import column, note


class Reviewing(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.strip, self.caption = Strip(), note()
        self._queue: ReviewQueue | None = None
        self._ranked_at = ""
        self._doubt: Doubt | None = None
        self._shown: int | None = None
        self._traced: pd.DataFrame | None = None
        self._waiting: Callable[[], None] | None = None
        self._previewer, self._ranker = session.previewer(), session.previewer()
        self._later = QTimer(self, singleShot=True, interval=150)
        self._later.timeout.connect(lambda: session.dock.attempt(self._preview))
        # Two lines whatever it says, so that the buttons below stay where they are.
        self.caption.setFixedHeight(2 * self.fontMetrics().lineSpacing() + 4)
        self.caption.hide()
        layout = column(self)
        layout.addWidget(self.strip)
        layout.addWidget(self.caption)
        self.strip.chosen.connect(lambda crop: session.jump(crop.frame, crop.index))
        session.switched.connect(self._on_switch)
        session.picked.connect(self._on_pick)
        session.edited.connect(self._invalidate)
        session.moved.connect(self._on_move)

    def next(self) -> None:
        session = self._session
        fresh = self._ranked_at == session.notes.history.batch()
        if fresh and self._queue is not None and (doubt := self._queue.next()):
            self._go(doubt)
        # At its end too the queue is ranked again, since a split makes tracks that it lacks.
        elif not self._ranker.busy:
            session.dock.say("Ranking the tracks…")
            self._ranked_at, self._queue, self._doubt = session.notes.history.batch(), None, None
            work = session.work(lambda notes, progress: rank_tracks(notes, progress=progress))
            self._ranker.start("Ranking", work, self._begin)

    def previous(self) -> None:
        doubt = self._queue.previous() if self._queue else None
        if doubt is None:
            raise UlmError("There is no earlier track in the queue.")
        self._go(doubt)

    def accept(self) -> None:
        """Accept the track with the points traced for it, as soon as those are known."""
        session, track = self._session, self._session.selected_track()
        if self._traced is None:
            if self._later.isActive() or not self._previewer.busy:
                self._preview()
            self._waiting = self.accept
            return
        added = complete_track(session.notes, track, self._traced)
        self._decided(track, f"Accepted, and added {added} labels." if added else "")

    def decide(self, state: str) -> None:
        track = self._session.selected_track()
        decide_track(self._session.notes, track, state)
        self._decided(track)

    def rewind(self) -> None:
        """After an undo, carry on from the track that it touched."""
        if self._queue is not None and self._session.track is not None:
            self._doubt = self._queue.return_to(self._session.track) or self._doubt

    def _decided(self, track: int, message: str = "") -> None:
        if self._doubt is not None and self._doubt.track == track:
            self.next()
        self._session.changed(message or None)

    def _begin(self, ranked: pd.DataFrame) -> None:
        self._queue = ReviewQueue(self._session.notes, ranked)
        self._go(self._queue.next())

    def _go(self, doubt: Doubt | None) -> None:
        session, self._doubt = self._session, doubt
        if doubt is None:
            self._queue = None
            session.select([], None)
            session.dock.say(
                "No undecided track is left. Look for missed bubbles, and press D on each frame "
                "that is complete."
            )
            return
        session.dock.say("")
        labels = track_labels(session.notes, doubt.track)
        row = int((labels["frame"] - doubt.frame).abs().argmin())
        session.ids = [int(labels["id"].iloc[row])]
        index = session.notes.grid.to_index(positions(labels)[row])
        session.jump(int(labels["frame"].iloc[row]), index, centre=True)
        self._later.start(0)

    def _on_switch(self) -> None:
        session = self._session
        self._queue = self._doubt = None
        self._ranker.cancel()
        self.strip.set_planes({2: 1, 3: 3}[session.notes.grid.ndim] if session.is_open else 0)
        self.caption.setVisible(session.is_open)
        self._on_pick()

    def _on_move(self) -> None:
        self.strip.frame = self._session.frame
        self.strip.update()

    def _on_pick(self) -> None:
        if self._session.track != self._shown:
            self._shown = self._session.track
            self.strip.show_crops([])
            self.caption.setText("")
            self._invalidate()

    def _invalidate(self) -> None:
        self._traced = self._waiting = None
        self._previewer.cancel()
        # The queue asks for its preview at once; a run of edits should not wait for theirs.
        if not self._later.isActive() or self._later.interval():
            self._later.start(150)

    def _preview(self) -> None:
        session, track = self._session, self._session.track
        self._later.stop()
        if not session.is_open or track is None:
            return
        if not session.notes.holds(track, STATES):
            session.select([], None)
            return
        labels, rec, reach = track_labels(session.notes, track), session.guide(), session.reach
        count = self.strip.capacity

        def work(progress: Progress) -> tuple[pd.DataFrame, list[Crop]]:
            traced = trace(rec, labels, reach, progress)
            whole = pd.concat([labels, traced.assign(state=TRACED)])
            return traced, track_crops(rec, whole, count, round(2 * reach.radius), progress)

        def done(result: tuple[pd.DataFrame, list[Crop]]) -> None:
            self._traced, crops = result
            self.strip.show_crops(crops)
            self.caption.setText(self._describe(labels, len(self._traced)))
            if self._waiting is not None:
                self._waiting()

        self._previewer.start("Preview", work, done)

    def _describe(self, labels: pd.DataFrame, traced: int) -> str:
        score = labels["score"].mean()
        facts = [f"{len(labels)} {labels['state'].mode()[0]}"]
        facts += [f"score {score:.2g}"] * pd.notna(score) + [f"Y adds {traced}"] * bool(traced)
        heading = "Selected track\n"
        if self._queue and self._doubt and self._doubt.track == self._session.track:
            place = f"{self._queue.place + 1:,} of {len(self._queue):,}"
            heading = f"Queue, {place}: {self._doubt.reason}\n"
        return heading + " · ".join(facts)
