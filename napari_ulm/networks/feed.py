"""Making training data ahead of its use, in other processes, so that a GPU need not wait for it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from torch.utils.data import DataLoader, Dataset

from napari_ulm.data.errors import UlmError

T = TypeVar("T")


def ahead(make: Callable[[int], T], numbers: Sequence[int], workers: int) -> Iterator[T]:
    """Yield `make(number)` in order. With no `workers`, each is made here when it is asked for."""
    for made in DataLoader(_Made(make), None, None, numbers, None, workers, _unchanged):
        if isinstance(made, UlmError):
            raise made
        yield made


@dataclass(frozen=True)
class _Made(Dataset[Any]):
    make: Callable[[int], Any]

    def __getitem__(self, number: int) -> Any:
        try:
            return self.make(number)
        except UlmError as error:
            return error  # raised in a worker, its message would become a traceback


def _unchanged(made: Any) -> Any:
    return made
