"""The one job runner: long work on a thread, with progress, results as they come, and Cancel."""

import inspect
import logging
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from napari_ulm.data.errors import Cancelled, UlmError
from napari_ulm.data.progress import Progress

Work = Callable[[Progress], Any]
"""Runs off the GUI thread, so it touches no widget or layer. It may be a generator."""


class Runner(QObject):
    """Runs one job at a time. Starting another cancels the first and drops its late results."""

    changed = Signal()
    """A job began or ended."""
    ticked = Signal()
    failed = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.job: Job | None = None
        self._next: Job | None = None
        self._timer = QTimer(self, interval=15)
        self._timer.timeout.connect(self._collect)

    @property
    def busy(self) -> bool:
        return self.job is not None

    def start(self, title: str, work: Work, done: Callable[[Any], object]) -> None:
        """Run `work(progress)`; `done` gets its result, or each thing it yields, on this thread."""
        self.cancel()
        self._next = Job(title, work, done)
        if self.job is None:
            self._advance()

    def cancel(self) -> None:
        self._next = None
        if self.job is not None:
            self.job.cancelled = True

    def _advance(self) -> None:
        self.job, self._next = self._next, None
        if self.job is None:
            self._timer.stop()
        else:
            self.job.thread.start()
            self._timer.start()
        self.changed.emit()

    def _collect(self) -> None:
        job = self.job
        assert job is not None
        # A dialog opened by `done` runs its own event loop, which must not come back in here.
        self._timer.stop()
        ended = not job.thread.is_alive()
        try:
            while not job.results.empty() and not job.cancelled:
                job.done(job.results.get())
        except Exception as error:
            job.fail(error)
            job.cancelled = True
        if not ended:
            self._timer.start()
            self.ticked.emit()
            return
        superseded = self._next is not None
        self._advance()
        if not superseded and (job.error or job.cancelled):
            self.failed.emit(job.error or Cancelled())


class Job:
    """The thread shares only plain values with the GUI, so a closed dock cannot crash it."""

    def __init__(self, title: str, work: Work, done: Callable[[Any], object]) -> None:
        self.title, self.done = title, done
        self.fraction, self.cancelled = 0.0, False
        self.error: Exception | None = None
        self.results: SimpleQueue[Any] = SimpleQueue()
        self.thread = threading.Thread(target=self._run, args=(work,), name="ulm-job")
        self._began = time.monotonic()

    @property
    def seconds_left(self) -> float | None:
        spent = time.monotonic() - self._began
        return spent * (1 / self.fraction - 1) if self.fraction > 0.01 and spent > 1 else None

    def fail(self, error: Exception) -> None:
        self.error = error
        if not isinstance(error, UlmError | OSError):
            logging.getLogger(__name__).error("%s failed", self.title, exc_info=error)

    def _progress(self, fraction: float) -> None:
        # Python waits for this thread when napari closes, so that too is a reason to stop.
        if self.cancelled or not threading.main_thread().is_alive():
            raise Cancelled
        self.fraction = fraction

    def _run(self, work: Work) -> None:
        try:
            outcome = work(self._progress)
            for result in outcome if inspect.isgenerator(outcome) else [outcome]:
                self.results.put(result)
                self._progress(self.fraction)
        except Cancelled:
            pass
        except Exception as error:
            self.fail(error)
