"""What the five docks share: a scrolling body, buttons that say why they are off, and a job bar."""

import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QSize, Qt, QTimer, Signal
from qtpy.QtWidgets import (
    QFileDialog,
    QHBoxLayout,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QWidget,
)

from napari_ulm.data.errors import Cancelled, UlmError, explain
from napari_ulm.gui.forms import Fold, column, note
from napari_ulm.gui.jobs import Runner, Work
from napari_ulm.gui.stage import Stage

WIDTH = 340


class Dock(QWidget):
    """Add widgets to `body`, or to a `section`. `refreshed` fires when the layers change."""

    refreshed = Signal()

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        # napari's proxy would wrap our own objects too, and costs time on every attribute.
        self.viewer = inspect.unwrap(napari_viewer)
        self.stage = Stage.attach(self.viewer)
        self.buttons: dict[str, QPushButton] = {}
        self.sections: dict[str, Fold] = {}
        self._gates: dict[QPushButton, tuple[str, Callable[[], object], bool]] = {}
        self._hints: list[Callable[[], None]] = []
        self._closers: list[Callable[[], object]] = []
        self.runner = self.new_runner()
        self.runner.changed.connect(self._show_job)
        self.runner.changed.connect(self.refresh)
        self.runner.ticked.connect(self._show_job)
        self._lay_out()
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self.refresh)
        layers = self.viewer.layers
        events = layers.events
        for changed in (layers.selection.events.active, events.inserted, events.removed):
            self.listen(changed, self._soon.start)
        self.listen(events.renamed, self._soon.start)
        self.destroyed.connect(partial(_run_all, self._closers))
        self._soon.start()

    @property
    def layer(self) -> Any:
        """The selected layer, or None."""
        return self.viewer.layers.selection.active

    def section(self, title: str, is_open: bool = False) -> Fold:
        fold = self.sections[title] = Fold(title, is_open)
        self.body.addWidget(fold)
        return fold

    def button(
        self,
        text: str,
        tooltip: str,
        action: Callable[[], object],
        needs: Callable[[], object] = lambda: None,
        *,
        while_busy: bool = False,
    ) -> QPushButton:
        """Make a button that is off, and says why, while `needs()` raises a `UlmError`."""
        button = self.buttons[text] = QPushButton(text, toolTip=tooltip)
        # Keys belong to the canvas, also after a click here.
        button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        button.clicked.connect(lambda: self.attempt(action))
        self._gates[button] = tooltip, needs, while_busy
        return button

    def hint(self, needs: Callable[[], object]) -> QWidget:
        """Make a line that says what to do first, shown while `needs()` raises a `UlmError`."""
        label = note()
        label.setStyleSheet("font-style: italic;")

        def update() -> None:
            label.setText(reason := why_not(needs))
            label.setVisible(bool(reason))

        self._hints.append(update)
        return label

    def run(self, title: str, work: Work, done: Callable[[Any], object]) -> None:
        """Start the dock's job, with its progress bar and Cancel."""
        self.say("")
        self.runner.start(title, work, done)

    def new_runner(self) -> Runner:
        """Return a runner with no progress bar, for live previews."""
        runner = Runner(self)
        runner.failed.connect(self.report)
        self.on_close(runner.cancel)
        return runner

    def say(self, text: str, *, error: bool = False) -> None:
        self.message.setText(text)
        self.message.setStyleSheet("color: #e8590c;" if error else "")
        self.message.setVisible(bool(text))

    def report(self, error: Exception) -> None:
        if isinstance(error, Cancelled):
            self.say("Cancelled.")
        else:
            self.say(explain(error), error=True)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Turn any error in the block into the dock's one sentence."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, UlmError | OSError):
                logging.getLogger(__name__).exception("Unexpected error")
            self.report(error)

    def attempt(self, action: Callable[[], object]) -> None:
        with self.guarded():
            action()

    def listen(self, emitter: Any, action: Callable[[], object]) -> None:
        """Call `action` on a napari event, until the dock closes."""
        callback = emitter.connect(lambda event: self.attempt(action), position="last")
        self.on_close(partial(emitter.disconnect, callback))

    def on_close(self, action: Callable[[], object]) -> None:
        """Run `action` once, when the dock or napari closes. Its widgets may be gone by then."""
        self._closers.append(action)

    def ask_save_path(self, title: str, name: str, filters: str) -> Path | None:
        path, _ = QFileDialog.getSaveFileName(self, title, name, filters)
        if not path:
            return None
        return Path(path) if Path(path).suffix else Path(path).with_suffix(Path(name).suffix)

    def refresh(self) -> None:
        self.refreshed.emit()
        for update in self._hints:
            update()
        for button, (tooltip, needs, while_busy) in self._gates.items():
            reason = why_not(needs)
            if self.runner.job is not None and not while_busy:
                reason = f"Wait for this to end, or cancel it: {self.runner.job.title}."
            button.setEnabled(not reason)
            button.setToolTip(reason or tooltip)

    def sizeHint(self) -> QSize:
        return QSize(WIDTH, 600)

    def event(self, event: QEvent) -> bool:
        # napari closes a dock by orphaning its widget.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            _run_all(self._closers)
        return bool(super().event(event))

    def _lay_out(self) -> None:
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setMinimumWidth(WIDTH)
        page, content = QWidget(), QWidget()
        self.body = column(content)
        padded = column(page)
        padded.setContentsMargins(4, 4, 6, 4)
        padded.addWidget(content)
        padded.addStretch()
        self.scroll_area = QScrollArea(widgetResizable=True, frameShape=QScrollArea.Shape.NoFrame)
        self.scroll_area.setWidget(page)
        self.message = note()
        self.message.hide()
        self.progress = QProgressBar(maximum=1000)
        self.cancel_button = QPushButton("Cancel", toolTip="Stop this job; finished parts are kept")
        self.cancel_button.clicked.connect(self.runner.cancel)
        self._job_bar = row(self.progress, self.cancel_button)
        self._job_bar.hide()
        layout = column(self)
        for widget in (self.scroll_area, self.message, self._job_bar):
            layout.addWidget(widget)

    def _show_job(self) -> None:
        job = self.runner.job
        self._job_bar.setVisible(job is not None)
        if job is not None:
            left = "" if (s := job.seconds_left) is None else f", {s // 60:.0f}:{s % 60:02.0f} left"
            self.progress.setFormat("Cancelling…" if job.cancelled else f"{job.title} %p%{left}")
            self.progress.setValue(round(job.fraction * 1000))


def row(*widgets: QWidget) -> QWidget:
    """Put widgets side by side."""
    holder = QWidget()
    layout = QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
    return holder


def why_not(needs: Callable[[], object]) -> str:
    """Return the sentence of the `UlmError` that `needs()` raises, or "" if it raises none."""
    try:
        needs()
    except UlmError as error:
        return str(error)
    return ""


def _run_all(actions: list[Callable[[], object]], *_: object) -> None:
    while actions:
        actions.pop()()
