"""How long work reports progress, and learns that it should stop."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

Progress = Callable[[float], None]
"""Called with the fraction done, 0 to 1. It raises `Cancelled` to stop the work."""


def quiet(fraction: float) -> None:
    """The default callback: report to nobody."""


def tracked(items: Sequence[T], progress: Progress) -> Iterator[T]:
    """Yield `items`, reporting before each and after the last."""
    for done, item in enumerate(items):
        progress(done / len(items))
        yield item
    progress(1.0)


def part(progress: Progress, start: float, stop: float) -> Progress:
    """Return the callback for a stage that fills `start` to `stop` of the whole."""
    return lambda fraction: progress(start + fraction * (stop - start))
