"""What both of MATLAB's containers offer."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from napari_ulm.io.arrays.stored import Block


@dataclass(frozen=True)
class Variable:
    kind: str  # numeric, cell, struct or other
    shape: tuple[int, ...]


class MatFile(Protocol):
    """Shapes and arrays are in MATLAB's own axis order."""

    path: Path
    variables: dict[str, Variable]

    def block(self, name: str) -> Block:
        """Return a numeric variable, unread."""

    def load(self, name: str) -> Any:
        """Return a variable: cells as lists, structs as dicts, text as str, numbers as arrays."""

    def blocks_within(self, name: str) -> Mapping[str, Block]:
        """Return the arrays of three or more axes in a struct or a cell."""


def leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield what a loaded variable holds, named as in MATLAB: `data.frames{2}`."""
    if isinstance(value, dict):
        for field, item in value.items():
            yield from leaves(f"{name}.{field}", item)
    elif isinstance(value, list):
        for index, item in enumerate(value, 1):
            yield from leaves(f"{name}{{{index}}}", item)
    else:
        yield name, value
