"""Where a recording's labels are kept, and how they are found again."""

from contextlib import suppress
from pathlib import Path

from napari_ulm.annotation.store import Annotations
from napari_ulm.data.errors import UlmError
from napari_ulm.data.recording import Recording
from napari_ulm.io.atomic import replacing
from napari_ulm.io.home import home_folder

SUFFIX = ".labels.sqlite"


def label_path(rec: Recording) -> Path:
    """Return the label file of `rec`, or of the recording that it is a view of; it may be new.

    That is the file last chosen for it, else one of its own that lies beside it, else one under
    `home_folder()`, since a recording's folder may be shared, read-only or absent.
    """
    key = rec.identity[:16]
    candidates = sorted(rec.path.parent.glob(f"*{SUFFIX}")) if rec.path else []
    chosen = [Path(_pointer(rec).read_text("utf-8"))] if _pointer(rec).is_file() else []
    for path in chosen + candidates:
        with suppress(UlmError), Annotations(path) as notes:
            if notes.subject.identity == rec.identity:
                return path
    if chosen:
        # An empty file in its place would look like lost work.
        raise UlmError(f"The label file {chosen[0]} has moved or cannot be read; choose it again.")
    name = rec.path.stem if rec.path else "recording"
    return next(_folder().glob(f"*-{key}{SUFFIX}"), _folder() / f"{name}-{key}{SUFFIX}")


def remember_path(rec: Recording, path: Path) -> None:
    """Make `path` the answer of `label_path` from now on."""
    with replacing(_pointer(rec)) as draft:
        draft.write_text(str(path.resolve()), "utf-8")


def _folder() -> Path:
    return home_folder() / "labels"


def _pointer(rec: Recording) -> Path:
    return _folder() / f"{rec.identity[:16]}.txt"
