"""One timed comparison. Each area's module has `cases(folder)`, which yields them."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Case:
    work: str
    interface: str  # API, CLI or dock
    ours: Callable
    peer_name: str = ""
    peer: Callable | None = None
    ratio: float | None = None  # target: the peer's time over ours
    limit: float | None = None  # target: our seconds
    peer_share: float = 1.0  # the part of the work that a very slow peer is given
    repeats: int = 3
    self_timed: bool = False  # `ours` returns the seconds that count


def best_time(call, repeats, self_timed=False, budget=6.0):
    """Return the best of `repeats` runs after a warm-up; one run if it takes over `budget` s."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        result = call()
        times.append(result if self_timed else time.perf_counter() - start)
        if times[-1] > budget and len(times) > 1:
            break
    return min(times[1:])


def cli(*words):
    """Return a call that runs the command in a new process."""
    command = [sys.executable, "-m", "napari_ulm.cli.main", *map(str, words)]
    return lambda: subprocess.run(command, check=True, capture_output=True)


def measure(case):
    """Return the case as a row of a Markdown table."""
    ours = best_time(case.ours, case.repeats, case.self_timed)
    peer = ratio = None
    if case.peer:
        peer = best_time(case.peer, case.repeats) / case.peer_share
        ratio = peer / ours
    target = ""
    if case.ratio:
        target = f"{case.ratio:.3g}×: {'met' if ratio >= case.ratio else '**missed**'}"
    elif case.limit:
        target = f"{case.limit:g} s: {'met' if ours <= case.limit else '**missed**'}"
    against = [f"{case.peer_name}, {peer:.3g}", f"{ratio:.1f}×"] if case.peer else ["", ""]
    return "| " + " | ".join([case.work, case.interface, f"{ours:.3g}", *against, target]) + " |"
