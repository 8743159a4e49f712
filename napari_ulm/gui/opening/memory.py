"""Remembers the dialog's answers, in one file of the user's and never beside the input."""

import json
from pathlib import Path
from typing import Any

from napari_ulm.io.atomic import replacing
from napari_ulm.io.home import home_folder
from napari_ulm.io.kinds import Entry
from napari_ulm.io.tables.stored import StoredTable

Answers = dict[str, Any]
"""`variable`, and the arguments of the function that reads it."""

VERSION = 1
_MOST_FILES = 500


def recall(path: Path, entries: list[Entry]) -> tuple[Answers, bool]:
    """Return the answers for this very file and True, or those for the latest like it and False."""
    alike = [record for record in _records() if record["layout"] == _layout(path, entries)]
    same = [record for record in alike if record["file"] == _file(path)]
    return (same or alike or [{"answers": {}}])[-1]["answers"], bool(same)


def remember(path: Path, entries: list[Entry], answers: Answers) -> None:
    file = _file(path)
    records = [record for record in _records() if record["file"][0] != file[0]]
    records.append({"file": file, "layout": _layout(path, entries), "answers": answers})
    with replacing(_memory()) as draft:
        draft.write_text(
            json.dumps({"version": VERSION, "files": records[-_MOST_FILES:]}, indent=1)
        )


def _memory() -> Path:
    return home_folder() / "answers.json"


def _records() -> list[dict[str, Any]]:
    # Answers are only a convenience: if they cannot be read, the dialog asks again.
    try:
        saved = json.loads(_memory().read_bytes())
        fields = ("file", "layout", "answers")
        return [{f: r[f] for f in fields} for r in saved["files"] if saved["version"] == VERSION]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def _file(path: Path) -> list[Any]:
    status = path.stat()
    return [str(path.resolve()), status.st_size, status.st_mtime_ns]


def _layout(path: Path, entries: list[Entry]) -> list[Any]:
    """Describe what files from one scanner share. The length of an array or a table may vary."""
    return [path.suffix.lower()] + [
        [
            e.variable,
            list(s.table.columns) if isinstance(s := e.stored, StoredTable) else len(s.shape),
        ]
        for e in entries
    ]
