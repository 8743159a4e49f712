"""Where parts are computed: in this process, or on a dask.distributed cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from napari_ulm.data.errors import UlmError
from napari_ulm.data.progress import Progress
from napari_ulm.io.recordings import open_recording
from napari_ulm.pipeline.job import Job
from napari_ulm.pipeline.parts import Chain, Part, Span
from napari_ulm.pipeline.settings import Settings

Pending = Callable[[Progress], Part]
"""Waits for a part, or computes it."""


class ClusterLost(UlmError):
    """The fault is no recording's, so the batch stops."""


class Workers(Protocol):
    def ahead(self) -> int:
        """Return how many steps of a batch to start before waiting for the first."""

    def start(self, job: Job, span: Span) -> Pending: ...


class _Local:
    def ahead(self) -> int:
        return 0  # One part already uses every core.

    def start(self, job: Job, span: Span) -> Pending:
        return partial(job.chain.part, span)


class _Cluster:
    """Workers read the recording themselves and send back points; only this process writes."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def ahead(self) -> int:
        with self._connected():
            return 4 * max(sum(self._client.nthreads().values()), 2)

    def start(self, job: Job, span: Span) -> Pending:
        with self._connected():
            future = self._client.submit(_part_of, job.path, job.chain.settings, span, pure=False)
        return partial(self._wait, future)

    def _wait(self, future: Any, progress: Progress) -> Part:
        from distributed import KilledWorker

        while True:
            progress(0.0)
            try:
                with self._connected():
                    part: Part = future.result(timeout=1)
                return part
            except TimeoutError:
                if future.done():
                    raise
            except KilledWorker:
                raise UlmError(
                    "Every worker that took up this recording died; give them more memory."
                ) from None

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except (Exception, CancelledError) as error:
            if self._client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise ClusterLost("The scheduler has gone; run the same command to resume.") from error


@contextmanager
def workers_at(scheduler: str | None) -> Iterator[Workers]:
    """Yield the cluster whose scheduler has this address, or for None, this process."""
    if scheduler is None:
        yield _Local()
        return
    from distributed import Client

    try:
        # A client only connects out: it opens no port.
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UlmError(f"No scheduler answers at {scheduler}; check the address.") from error
    with client:
        yield _Cluster(client)


def _part_of(path: Path, settings: Settings, span: Span) -> Part:
    return Chain(open_recording(path, **settings["recording"]), settings).part(span)
