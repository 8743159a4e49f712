"""Many recordings, from files to folders of results."""

import json
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from napari_ulm.data.errors import Cancelled, UlmError, explain
from napari_ulm.data.progress import Progress, part, quiet
from napari_ulm.io.atomic import replacing
from napari_ulm.io.notes import encode
from napari_ulm.pipeline.job import RECORD, Job, method_of, read_record
from napari_ulm.pipeline.parts import Span
from napari_ulm.pipeline.settings import Settings
from napari_ulm.pipeline.workers import ClusterLost, Pending, Workers, workers_at

REPORT = "report.json"
# The share of a recording's time that goes to finding its bubbles.
FINDING = 0.9

Action = Callable[[], None]


@dataclass
class Outcome:
    """What became of one recording; `kept` means that an earlier run had finished it."""

    recording: Path
    folder: Path
    status: Literal["waiting", "done", "kept", "failed"] = "waiting"
    points: int = 0
    tracks: int = 0
    error: str = ""


def run_batch(
    recordings: Sequence[str | Path],
    output: str | Path,
    settings: Settings | None = None,
    scheduler: str | None = None,
    progress: Progress = quiet,
    report: Callable[[Outcome], object] = lambda outcome: None,
) -> list[Outcome]:
    """Write a folder of results in `output` for each recording, carrying on past those that fail.

    A second call resumes where the first stopped. `scheduler` is a dask.distributed address.
    """
    settings, output = settings or Settings(), Path(output).expanduser().absolute()
    paths = list(dict.fromkeys(Path(path).expanduser().resolve() for path in recordings))
    if inputs := [path for path in paths if output.resolve().is_relative_to(path)]:
        raise UlmError(f"The output is inside the input {inputs[0].name}; choose another folder.")
    outcomes = [Outcome(p, output / name) for p, name in zip(paths, _names(paths), strict=True)]
    with _claimed(output, settings), workers_at(scheduler) as workers:
        queue: deque[Action] = deque()
        for index, outcome in enumerate(outcomes):
            share = part(progress, index / len(paths), (index + 1) / len(paths))
            conclude: Action = partial(_report, outcome, outcomes, output, report)
            # A cluster works ahead, on the next recordings too, while results are taken in order.
            for action in chain(_actions(outcome, settings, workers, share), [conclude]):
                queue.append(action)
                while len(queue) > workers.ahead():
                    queue.popleft()()
        while queue:
            queue.popleft()()
    progress(1.0)
    return outcomes


def _actions(
    outcome: Outcome, settings: Settings, workers: Workers, progress: Progress
) -> Iterator[Action]:
    """Start a recording's parts one by one; yield what has to be done in turn with each."""

    def save(span: Span, pending: Pending) -> None:
        if outcome.status != "failed":
            with _noting_failure(outcome):
                frames = job.spans[-1][1]
                job.save(span, pending(part(progress, *(FINDING * t / frames for t in span))))

    def finish() -> None:
        if outcome.status != "failed":
            with _noting_failure(outcome):
                record = job.finish(part(progress, FINDING, 1))
                outcome.points, outcome.tracks = record["points"], record["tracks"]
                outcome.status = "kept" if job.finished else "done"

    with _noting_failure(outcome):
        job = Job(outcome.recording, settings, outcome.folder)
        for span in job.missing():
            if outcome.status != "failed":
                yield partial(save, span, workers.start(job, span))
        yield finish


@contextmanager
def _noting_failure(outcome: Outcome) -> Iterator[None]:
    try:
        yield
    except (Cancelled, ClusterLost):
        raise
    except Exception as error:
        outcome.status, outcome.error = "failed", explain(error)


def _report(
    outcome: Outcome, outcomes: list[Outcome], output: Path, report: Callable[[Outcome], object]
) -> None:
    report(outcome)
    text = encode({"recordings": [asdict(each) for each in outcomes]})
    with replacing(output / REPORT) as draft:
        draft.write_text(json.dumps(json.loads(text), indent=1), encoding="utf-8")


@contextmanager
def _claimed(output: Path, settings: Settings) -> Iterator[None]:
    """Keep other runs out of `output`, and refuse it if it holds results of other settings."""
    if (output / REPORT).exists() and not _is_report(output / REPORT):
        raise UlmError(f"{output} holds a {REPORT} of something else; choose another folder.")
    (output / ".unfinished").mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(output / ".unfinished" / ".lock").acquire(blocking=False)
    except Timeout:
        raise UlmError(f"Another run is writing to {output}; wait, or choose another.") from None
    with lock:
        wanted = method_of(settings)
        for record in output.glob(f"*/{RECORD}"):
            used = read_record(record.parent)["method"]
            if changed := [name for name in wanted if used.get(name) != wanted[name]]:
                raise UlmError(
                    f"{output} holds results made with other settings for {changed[0]}; "
                    f"choose another folder, or use {record.parent.name}/settings.toml."
                )
        yield


def _is_report(path: Path) -> bool:
    try:
        return set(json.loads(path.read_bytes())) == {"format_version", "recordings"}
    except (ValueError, TypeError):
        return False


def _names(paths: list[Path]) -> list[str]:
    """Name each folder after its recording, adding what it takes to tell namesakes apart."""
    names = [path.stem.removesuffix(".ome").lstrip(".") or "recording" for path in paths]
    for depth in range(1, max((len(path.parts) for path in paths), default=0) + 1):
        uses = Counter(name.casefold() for name in names)
        for i, path in enumerate(paths):
            if uses[names[i].casefold()] > 1:
                *folders, file = path.parts[1:][-depth:]
                names[i] = "_".join([*folders, file.replace(".", "_")])
    return names
