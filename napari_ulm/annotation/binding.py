"""What ties a label file to its recording: the content, never the path."""

import json
from dataclasses import asdict, dataclass

from napari_ulm.annotation import schema
from napari_ulm.annotation.database import Database
from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.recording import Recording


@dataclass(frozen=True)
class Subject:
    """The labelled recording, as it was last opened."""

    identity: str
    name: str
    frames: int
    frame_rate: float
    breaks: tuple[int, ...]
    grid: Grid

    @classmethod
    def of(cls, rec: Recording) -> "Subject":
        name = rec.path.name if rec.path else "recording"
        return cls(rec.identity, name, len(rec), rec.frame_rate, rec.breaks, rec.grid)

    @classmethod
    def stored_in(cls, database: Database) -> "Subject":
        fields = json.loads(database.value("SELECT recording FROM file"))
        return cls(**fields | {"grid": Grid(**fields["grid"]), "breaks": tuple(fields["breaks"])})


def bind(database: Database, subject: Subject) -> None:
    """Make a blank file `subject`'s, or refuse a file that is another recording's."""
    with database.transaction():
        if database.blank:
            for statement in schema.statements():
                database.run(statement)
            database.run("INSERT INTO file VALUES (0, 1, ?, '')", json.dumps(asdict(subject.grid)))
        elif (known := Subject.stored_in(database)).identity != subject.identity:
            raise UlmError(
                f"{database.path.name} holds the labels of another recording ({known.name}, "
                f"{known.frames} frames of {known.grid.shape}); choose another label file."
            )
        database.run("UPDATE file SET recording = ?", json.dumps(asdict(subject)))
        # SQLite skips a write that changes nothing. This one always happens, so that a full or
        # read-only disk shows now and not at the first edit.
        database.run(f"PRAGMA user_version = {schema.FORMAT_VERSION}")


def stored_grid(database: Database) -> Grid:
    """Return the grid that the file's positions are in mm of: that of its first opening."""
    return Grid(**json.loads(database.value("SELECT grid FROM file")))


def regrid(positions: Array, old: Grid, new: Grid) -> Array:
    """Keep positions on their voxels when a recording's spacing or origin has been corrected."""
    return positions if old == new else new.to_mm(old.to_index(positions))
