"""What a path holds, when the caller does not know: recordings, tables or maps."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from napari_ulm.io.arrays.find import format_of
from napari_ulm.io.arrays.folder import numbered_series
from napari_ulm.io.arrays.stored import Stored
from napari_ulm.io.failures import OtherKind
from napari_ulm.io.maps import maps_in
from napari_ulm.io.points import TEXT_SUFFIXES, tables_in
from napari_ulm.io.recordings import recordings_in
from napari_ulm.io.tables.stored import StoredTable


@dataclass(frozen=True)
class Entry:
    kind: Literal["recording", "table", "map"]
    variable: str
    stored: Stored | StoredTable


def is_readable(path: Path) -> bool:
    """Say, from names alone, whether `path` is in a format that `contents` knows."""
    if not path.exists():
        return False
    if path.suffix.lower() in (*TEXT_SUFFIXES, ".geff") or format_of(path):
        return True
    return path.is_dir() and bool(numbered_series(path))


def contents(path: Path) -> list[Entry]:
    """Return what can be opened at `path`. Beside a recording, a plain matrix is only a setting."""
    if path.suffix.lower() in (*TEXT_SUFFIXES, ".geff"):
        return [Entry("table", *item) for item in tables_in(path).items()]
    found: list[Entry] = []
    try:
        found += [Entry("recording", *item) for item in recordings_in(path).items()]
    except OtherKind:
        if not format_of(path):
            raise
    timed = bool(found)
    with suppress(OtherKind):
        found += [Entry("table", *item) for item in tables_in(path, known_only=timed).items()]
    if not timed:
        names = {entry.variable for entry in found}
        with suppress(OtherKind):
            found += [Entry("map", *item) for item in maps_in(path).items() if item[0] not in names]
    if not found:
        raise OtherKind(f"{path.name} holds no recording, map or points; choose another file.")
    return found
