"""Turns a path and the user's answers into a layer. Nothing here touches a widget."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_ulm.data.errors import UlmError
from napari_ulm.gui.items import Item, Table
from napari_ulm.gui.layers import LayerData, layer_data
from napari_ulm.gui.opening.memory import Answers, recall
from napari_ulm.io.arrays.folder import MissingBlock
from napari_ulm.io.failures import Unanswered, existing
from napari_ulm.io.kinds import Entry, contents
from napari_ulm.io.maps import read_map
from napari_ulm.io.points import interpret
from napari_ulm.io.recordings import open_recording
from napari_ulm.io.tables.stored import StoredTable

SOURCE = "ulm_source"
"""The metadata key of the path that a layer was opened from."""


@dataclass(frozen=True)
class Question:
    """What `path` holds, and the answers last given for it or for a file like it."""

    path: Path
    entries: list[Entry]
    answers: Answers


@dataclass(frozen=True)
class Opened:
    layer: LayerData
    remark: str = ""


def begin(path: str | Path, *, ask: bool = False) -> Opened | Question:
    """Open `path` if the file and the remembered answers say enough, and `ask` is off."""
    path = existing(path)
    entries = contents(path)
    answers, same_file = recall(path, entries)
    chosen = [e for e in entries if same_file and e.variable == answers["variable"]]
    if not ask and chosen:
        remark = f"Opened {path.name} as you answered before; change that with View > Open again."
        try:
            return Opened(describe(path, chosen[0], answers), remark)
        except UlmError:  # They no longer fit, and the dialog will show why.
            pass
    elif not ask and len(entries) == 1:
        try:
            return Opened(describe(path, entries[0], {}))
        except (Unanswered, MissingBlock):
            pass
    return Question(path, entries, answers)


def describe(path: Path, entry: Entry, answers: Answers) -> LayerData:
    name = path.name if path.is_dir() and not path.suffix else path.stem.removesuffix(".ome")
    data, options, kind = layer_data(_item(path, entry, answers), name)
    options["metadata"][SOURCE] = path
    return data, options, kind


def _item(path: Path, entry: Entry, answers: Answers) -> Item:
    arguments: dict[str, Any] = {k: v for k, v in answers.items() if k != "variable"}
    if isinstance(entry.stored, StoredTable):
        rows = interpret(path, entry.stored, **arguments)
        if "frame_rate" not in rows.attrs:
            raise Unanswered(path, {"frame_rate": "Hz, as acquired"})
        if rows.empty:
            raise UlmError(f"{path.name} holds no points; choose another file.")
        return Table(rows, rows.attrs["frame_rate"])
    if entry.kind == "recording":
        return open_recording(path, variable=entry.variable, **arguments)
    found = read_map(path, variable=entry.variable, **arguments)
    return replace(found, array=np.abs(found.array)) if found.array.dtype.kind == "c" else found
