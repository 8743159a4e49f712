"""The open label file, the selection, and where the viewer is: what the dock's parts share."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from napari.layers import Image
from qtpy.QtCore import QObject, Signal

from napari_ulm.annotation import Annotations
from napari_ulm.annotation.tracing import Reach
from napari_ulm.data.errors import Cancelled, UlmError
from napari_ulm.data.grid import Array
from napari_ulm.data.progress import Progress
from napari_ulm.data.recording import Recording
from napari_ulm.gui.dock import Dock, why_not
from napari_ulm.gui.forms import Form
from napari_ulm.gui.jobs import Runner, Work
from napari_ulm.gui.sources import recording_of
from napari_ulm.gui.stage import DISPLAY, frame_on_screen, go_to_frame

PATIENCE = 1.0
"""Seconds that the window waits for another writer before it says that the file is busy."""

Task = Callable[[Annotations, Progress], Any]


class Session(QObject):
    switched = Signal()
    """A label file was opened or closed."""
    edited = Signal()
    picked = Signal()
    """The selection changed."""
    take_keys = Signal()
    """Keys and clicks should now go to the label layer."""
    moved = Signal()
    """The viewer went to another frame or slice."""

    def __init__(self, dock: Dock) -> None:
        super().__init__(dock)
        self.dock, self.viewer = dock, dock.viewer
        self.settings = Form(Reach)
        self.frame = 0
        self.ids: list[int] = []
        self.track: int | None = None
        self.earlier_track: int | None = None
        self._open: list[tuple[Annotations, Recording]] = []
        self._version = 0
        self._jumping = False
        dock.listen(self.viewer.dims.events.point, self._on_move)
        dock.listen(self.viewer.dims.events.order, self._on_move)
        dock.on_close(self._release)

    @property
    def is_open(self) -> bool:
        return bool(self._open)

    @property
    def notes(self) -> Annotations:
        if not self._open:
            raise UlmError("Choose a recording and press Open labels first.")
        return self._open[0][0]

    @property
    def rec(self) -> Recording:
        """The view of the recording that the file was opened on."""
        return self._open[0][1]

    @property
    def reach(self) -> Reach:
        return Reach(**self.settings.values())

    def start(self, notes: Annotations, rec: Recording) -> None:
        self.stop()
        self._open.append((notes, rec))
        self.frame = self._frame_on_screen()
        self.switched.emit()
        self.changed()

    def stop(self) -> None:
        if self.is_open:
            self._release()
            self.ids, self.track, self.earlier_track = [], None, None
            self.switched.emit()
            self.dock.refresh()

    def changed(self, message: str | None = "") -> None:
        """Show the file as it now is."""
        if not self.is_open:
            return
        self._version = self._data_version()
        if message is not None and message != self.dock.message.text():
            self.dock.say(message)
        self.edited.emit()
        self.dock.refresh()

    def poll(self) -> None:
        """Show what another window, or a script, has written."""
        if self.is_open and self._data_version() != self._version:
            self.changed(None)

    def select(self, ids: Sequence[int], track: int | None) -> None:
        if (list(ids), track) != (self.ids, self.track):
            if self.track not in (None, track):
                self.earlier_track = self.track
            self.ids, self.track = list(ids), track
            self.picked.emit()
            self.dock.refresh()

    def select_label(self, label: "pd.Series[Any]") -> None:
        self.select([int(label["id"])], int(label["track"]))

    def selected_track(self) -> int:
        if not self.notes or self.track is None:
            raise UlmError("Click a label first, or press Q for the next track worth a look.")
        return self.track

    def selected_ids(self) -> list[int]:
        if not self.notes or not self.ids:
            raise UlmError("Click a label in this frame first.")
        return self.ids

    def previewer(self) -> Runner:
        """Return a runner for work that the next edit may cancel without a word."""
        runner = Runner(self)
        runner.failed.connect(self._report)
        self.dock.on_close(runner.cancel)
        return runner

    def work(self, task: Task) -> Work:
        """Make a job of `task(notes, progress)`, with its own connection to the file."""
        path, author = self.notes.path, self.notes.author

        def run(progress: Progress) -> Any:
            with Annotations(path, author=author) as notes:
                return task(notes, progress)

        return run

    def run(self, title: str, task: Task, message: Callable[[Any], str]) -> None:
        """Run `task` as the dock's job, then show the file and a `message` about the result."""
        if (job := self.dock.runner.job) is not None:
            raise UlmError(f"Wait for this to end, or cancel it: {job.title}.")
        self.dock.run(title, self.work(task), lambda result: self.changed(message(result)))

    def views(self) -> list[tuple[Any, Recording]]:
        """Return the image layers that are shaped like the recording, the top one first."""
        images = [x for x in reversed(list(self.viewer.layers)) if isinstance(x, Image)]
        found = [(x, recording_of(x)) for x in images if not why_not(lambda x=x: recording_of(x))]  # type: ignore[misc]
        return [(layer, rec) for layer, rec in found if rec.shape == self.rec.shape]

    def guide(self) -> Recording:
        """Return the frames to snap to and follow in: those on screen."""
        identity = self.notes.subject.identity
        layer, rec = next(((x, rec) for x, rec in self.views() if x.visible), (None, self.rec))
        if layer is not None and rec.identity != identity:
            raise UlmError(
                f"{layer.name}, on top, is another recording; hide it, or open its labels."
            )
        if (rec.grid, rec.frame_rate) != (self.rec.grid, self.rec.frame_rate):
            raise UlmError("The recording's scale has changed; press Open labels to follow it.")
        # While a result streams in, its layer shows what has arrived; `rec` would compute the rest.
        display = None if layer is None else layer.metadata.get(DISPLAY)
        return rec if display is None else cast(Recording, display.rec)

    def axes(self, viewer_axes: Sequence[int]) -> list[int]:
        """Turn axes of the viewer into space axes of the recording; time comes out below 0."""
        return [axis - self.viewer.dims.ndim + self.notes.grid.ndim for axis in viewer_axes]

    def jump(self, frame: int | None, index: Array | None = None, *, centre: bool = False) -> None:
        """Show a frame, and the voxel `index`: in the middle, or only if it is out of view."""
        grid, dims, camera = self.notes.grid, self.viewer.dims, self.viewer.scene.camera
        self._jumping = True
        try:
            if frame is not None:
                go_to_frame(self.viewer, frame, self.notes.subject.frame_rate, grid.ndim)
            if index is not None:
                for axis, own in zip(
                    dims.not_displayed, self.axes(dims.not_displayed), strict=True
                ):
                    if own >= 0:
                        dims.set_point(axis, grid.to_mm(np.rint(index))[own])
        finally:
            self._jumping = False
        self._on_move()
        shown = self.axes(dims.displayed)
        if index is not None and min(shown) >= 0:
            place = grid.to_mm(index)[shown]
            off = np.abs(place - camera.center[-len(shown) :])[-2:] * camera.zoom
            if centre or (off > 0.45 * np.array(self.viewer.canvas.size)).any():
                camera.center = tuple(place)

    def _report(self, error: Exception) -> None:
        if not isinstance(error, Cancelled):
            self.dock.report(error)

    def _on_move(self) -> None:
        if self.is_open and not self._jumping:
            self.frame = self._frame_on_screen()
            self.moved.emit()

    def _frame_on_screen(self) -> int:
        subject = self.notes.subject
        frame = frame_on_screen(self.viewer, subject.frame_rate, subject.grid.ndim)
        return min(frame, subject.frames - 1)

    def _data_version(self) -> int:
        return int(self.notes.database.value("PRAGMA data_version"))

    def _release(self) -> None:
        while self._open:
            self._open.pop()[0].close()
