"""What this package adds to the files that it writes, as versioned JSON."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from napari_ulm.data.errors import UlmError
from napari_ulm.data.recording import Recording

KEY = "napari_ulm"
VERSION = 1


def encode(notes: dict[str, Any]) -> str:
    return json.dumps({"format_version": VERSION, **notes}, default=_plain)


def checked_notes(path: Path, notes: dict[str, Any]) -> dict[str, Any]:
    """Return notes that were read from `path`, without their version."""
    if notes["format_version"] > VERSION:
        raise UlmError(f"{path.name} was written by a newer napari-ulm; upgrade to read it.")
    return {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in notes.items()
        if key != "format_version"
    }


def recording_notes(rec: Recording) -> dict[str, Any]:
    return {
        "axes": "t" + "".join(rec.grid.axes),
        "dtype": rec.dtype.name,
        "spacing": rec.spacing,
        "origin": rec.origin,
        "frame_rate": rec.frame_rate,
        "breaks": rec.breaks,
        "history": rec.history,
        "identity": rec.identity,
    }


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
