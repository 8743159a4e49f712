"""The label file of one recording, and the edits of single labels."""

import getpass
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from napari_ulm.annotation.binding import Subject, bind, regrid, stored_grid
from napari_ulm.annotation.database import AMONG, Database, listed
from napari_ulm.annotation.history import Edit, History
from napari_ulm.annotation.schema import ACCEPTED, BUBBLES, REJECTED, STATES
from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array
from napari_ulm.data.progress import Progress, quiet, tracked
from napari_ulm.data.provenance import step
from napari_ulm.data.recording import Recording
from napari_ulm.data.table import make_points, positions

PAGE = 5000
DETAILS = {
    "track": np.int64,
    "state": object,
    "score": float,
    "origin": object,
    "reviewer": object,
    "edited_at": object,
    "id": np.int64,
}
"""The columns beside frame and position. `reviewer` is empty until a person touches the label."""


class Annotations:
    """Opens or creates the labels of `rec`. Each edit is on disk when its call returns.

    Positions are (z, x) or (z, y, x) in mm. Without `rec` the file must exist. `author` is the name
    that edits are recorded under; `patience` is how many seconds to wait for another window.
    """

    def __init__(
        self,
        path: str | Path,
        rec: Recording | None = None,
        *,
        author: str | None = None,
        patience: float = 30.0,
    ) -> None:
        self.path = Path(path).expanduser().resolve()
        self.author = author or _login()
        subject = None if rec is None else Subject.of(rec)
        if subject:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        elif not self.path.is_file():
            raise UlmError(f"There is no label file at {self.path}; check the path.")
        self.database = Database(self.path, create=bool(subject), patience=patience)
        try:
            if subject:
                bind(self.database, subject)
            self.subject = subject or Subject.stored_in(self.database)
            self._stored_grid = stored_grid(self.database)
        except BaseException:
            self.close()
            raise
        self.grid = self.subject.grid
        self.history = History(self.database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def table(
        self,
        start: int = 0,
        stop: int | None = None,
        *,
        states: Collection[str] = BUBBLES,
        ids: ArrayLike | None = None,
        tracks: ArrayLike | None = None,
        details: Collection[str] = DETAILS,
    ) -> pd.DataFrame:
        """Return the labels of frames `start:stop` as a points table, in order of frame.

        Rejected labels are left out unless `states` names them.
        """
        where, values = [f"state {AMONG}"], [listed(list(states))]
        for column, wanted in (("id", ids), ("track", tracks)):
            if wanted is not None:
                where.append(f"{column} {AMONG}")
                values.append(listed(wanted))
        if start or stop is not None:
            last = self.subject.frames if stop is None else int(stop)
            where.append(f"frame >= {int(start)} AND frame < {last}")
        source = f"labels WHERE {' AND '.join(where)} ORDER BY +frame, +id"
        table = self.select(source, *values, details=details)
        table.attrs = {
            "frame_rate": self.subject.frame_rate,
            "breaks": self.subject.breaks,
            "history": (step("annotate", recording=self.subject.identity),),
        }
        return table

    def get(self, ids: ArrayLike) -> pd.DataFrame:
        """Return the rows of one or more labels, whatever their state."""
        labels = self.table(states=STATES, ids=ids)
        _require(ids, labels["id"])
        return labels

    def pages(
        self, start: int = 0, stop: int | None = None, progress: Progress = quiet
    ) -> Iterator[tuple[int, int]]:
        """Cut frames `start:stop` into runs of a few thousand labels, to be read one by one.

        A writer waits for every reading under way, so a long one would hold up the next edit.
        """
        first, stop = start, self.subject.frames if stop is None else stop
        sql = f"SELECT frame FROM labels_history WHERE frame >= ? ORDER BY frame LIMIT {PAGE}, 1"
        while first < stop:
            progress((first - start) / (stop - start))
            beyond = self.database.value(sql, int(first))
            last = stop if beyond is None else min(beyond + 1, stop)
            yield first, last
            first = last

    def view(self, rec: Recording) -> Recording:
        """Return `rec` on this file's grid; refuse it unless it is a view of the recording."""
        if rec.identity != self.subject.identity:
            raise UlmError(
                f"That image is not from the recording of {self.path.name}; choose another."
            )
        return rec.replace(spacing=self.grid.spacing, origin=self.grid.origin)

    def holds(self, track: int, states: Collection[str]) -> bool:
        """Say whether a track has a label in any of `states`."""
        found = self.database.run("SELECT DISTINCT state FROM labels WHERE track = ?", int(track))
        return any(state in states for (state,) in found)

    def counts(self) -> Counter[str]:
        """Return the number of labels in each state."""
        return self.history.tally()

    def add(self, frame: int, position: ArrayLike) -> int:
        """Add an accepted label, in a track of its own, and return its id."""
        with self.edit("Add"):
            point = make_points([self._frame(frame)], self._position(position))
            return int(self.create(point)[0])

    def move(self, id: int, position: ArrayLike) -> None:
        """Move a label within its frame, which also accepts it."""
        with self.edit("Move"):
            place = dict(zip(self.grid.axes, self._position(position).T, strict=True))
            self.revise(self.get(id).assign(**place, state=ACCEPTED))

    def decide(self, ids: ArrayLike, state: str, progress: Progress = quiet) -> None:
        """Mark one or more labels accepted, rejected or unsure."""
        if state not in STATES:
            raise UlmError(f"A label's state is one of {', '.join(STATES)}, not {state!r}.")
        ids = np.ravel(ids)
        with self.edit(f"Mark {state}") as edit:
            for first in tracked(range(0, len(ids), PAGE), progress):
                page = ids[first : first + PAGE]
                found = self.arrays(f"labels WHERE id {AMONG}", listed(page), details=["id"])
                _require(page, found["id"])
                self._locate(edit, found["frame"], found["position"])
                changes = {"state": state, "reviewer": self.author, "edited_at": edit.time}
                self.history.amend(
                    "labels", changes, f"id {AMONG} AND state != ?", listed(page), state
                )

    def accept(self, ids: ArrayLike) -> None:
        self.decide(ids, ACCEPTED)

    def reject(self, ids: ArrayLike) -> None:
        """Rule labels out. The file remembers them, so that no seeding brings them back."""
        self.decide(ids, REJECTED)

    delete = reject

    def undo(self) -> Edit | None:
        """Take back the last edit, from this session or an earlier one, and return it."""
        return self.history.step(-1)

    def redo(self) -> Edit | None:
        return self.history.step(+1)

    def edit(self, title: str) -> AbstractContextManager[Edit]:
        """Group the calls made inside into one step of undo, saved whole or not at all."""
        return self.history.edit(title, self.author)

    # What follows is what gestures are built from.

    def create(self, points: pd.DataFrame) -> Array:
        """Add points as the author's accepted labels, in their `track` if any; return their ids."""
        with self.edit("Add"):
            ids = self.new_ids(len(points))
            track = points.get("track", ids)
            new = {"track": track, "state": ACCEPTED, "score": np.nan, "origin": self.author}
            self.revise(points.assign(id=ids, **new))
            return ids

    def revise(self, labels: pd.DataFrame) -> None:
        """Store changed rows of `table()` as the author's work."""
        with self.edit("Edit") as edit:
            self._locate(edit, labels["frame"].to_numpy(), positions(labels))
            self.retire(labels["id"])
            self.insert(labels.assign(reviewer=self.author, edited_at=edit.time))

    def retire(self, ids: ArrayLike) -> None:
        """Take labels out without a trace, in the open edit."""
        self.history.retire("labels", f"id {AMONG}", listed(ids))

    def insert(self, labels: pd.DataFrame) -> None:
        """Store rows that have every column of `table()`, as they are, in the open edit."""
        rest = [labels[name].tolist() for name in DETAILS if name != "id"]
        rows = zip(labels["id"].tolist(), *self.place_columns(labels), *rest, strict=True)
        self.history.insert("labels", rows)

    def new_ids(self, count: int) -> Array:
        """Return numbers that no label or track has had, not even in an undone edit."""
        with self.database.transaction():
            first = self.database.value("SELECT next_id FROM file")
            self.database.run("UPDATE file SET next_id = ?", first + count)
        return np.arange(first, first + count)

    def select(self, source: str, *values: Any, details: Collection[str] = ()) -> pd.DataFrame:
        """Return as a points table the rows of the SQL `source`, a table and its conditions."""
        columns = self.arrays(source, *values, details=details)
        return make_points(columns.pop("frame"), columns.pop("position"), **columns)

    def arrays(self, source: str, *values: Any, details: Collection[str] = ()) -> dict[str, Array]:
        """As `select`, but as `frame`, `position` and `details`, without pandas' milliseconds."""
        names = ["frame", *details, *self.grid.axes]
        rows = self.database.run(f"SELECT {', '.join(names)} FROM {source}", *values)
        cells = np.array(rows, object).reshape(len(rows), len(names))
        columns = {n: cells[:, i].astype(DETAILS[n]) for i, n in enumerate(details, 1)}
        place = self.from_stored(cells[:, -self.grid.ndim :].astype(float))
        return {"frame": cells[:, 0].astype(np.int64), "position": place, **columns}

    def place_columns(self, points: pd.DataFrame) -> list[Sequence[Any]]:
        """Return the frame, z, y and x of `points` as the file holds them."""
        z, *y, x = self.to_stored(positions(points)).T.tolist()
        return [points["frame"].tolist(), z, y[0] if y else [None] * len(z), x]

    def to_stored(self, place: Array) -> Array:
        return regrid(place, self.grid, self._stored_grid)

    def from_stored(self, place: Array) -> Array:
        return regrid(place, self._stored_grid, self.grid)

    def _locate(self, edit: Edit, frame: Array, place: Array) -> None:
        if edit.frame is None and len(frame):
            edit.frame, edit.index = int(frame[0]), self.grid.to_index(place[0]).tolist()

    def _frame(self, frame: int) -> int:
        if not 0 <= frame < self.subject.frames or frame % 1:
            raise UlmError(f"There is no frame {frame}; the last is {self.subject.frames - 1}.")
        return int(frame)

    def _position(self, position: ArrayLike) -> Array:
        place = np.asarray(position, float)
        if place.shape != (self.grid.ndim,) or not self.grid.contains(place):
            raise UlmError(
                f"{place.round(3).tolist()} is not in the recording; "
                f"give ({', '.join(self.grid.axes)}) in mm, inside the image."
            )
        return place[None]


def read_labels(path: str | Path, states: Collection[str] = BUBBLES) -> pd.DataFrame:
    """Return a label file's points table. It needs no recording, and writes nothing."""
    with Annotations(path) as notes:
        return notes.table(states=states)


def _require(ids: ArrayLike, found: ArrayLike) -> None:
    if len(missing := np.setdiff1d(ids, found)):
        raise UlmError(f"There is no label {missing[0]}; it may have been undone.")


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under a user id that has no name.
        return "unknown"
