"""One undo and redo history for labels, regions and masks, kept in the file."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

from napari_ulm.annotation import schema
from napari_ulm.annotation.database import Database


@dataclass
class Edit:
    """One gesture: what it was, whose and when, and where a viewer should jump to show it."""

    title: str
    author: str
    time: str
    frame: int | None = None
    index: list[float] | None = None
    """The place, in voxels of the recording."""
    batch: str = ""
    """Changes whenever a set of proposals arrives, which puts a ranking of them out of date."""
    tally: dict[str, int] = field(default_factory=dict)
    """How many labels were in each state afterwards; counting a million takes too long."""


class _NothingChanged(Exception):
    """Rolls back an edit that came to nothing, so that what could be redone still can."""


class History:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._open: Edit | None = None
        self._number = 0
        self._changed = 0

    @contextmanager
    def edit(self, title: str, author: str) -> Iterator[Edit]:
        """Make all that is done inside one step of undo. An edit inside another joins it."""
        with suppress(_NothingChanged), self._db.transaction():
            if self._open is not None:
                yield self._open
                return
            before, batch = self.tally(), self.batch()
            self._begin()
            edit = self._open = Edit(title, author, datetime.now(UTC).isoformat(timespec="seconds"))
            edit.batch = batch
            try:
                yield edit
            finally:
                self._open = None
            if not self._changed:
                raise _NothingChanged
            edit.tally = dict(before + self._count("born") - self._count("died"))
            self._db.run("INSERT INTO edits VALUES (?, ?)", self._number, json.dumps(asdict(edit)))

    def insert(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        """Add rows, with the columns of `schema.VERSIONED[table]`, as part of the open edit."""
        marks = "?, " * len(schema.column_names(table))
        sql = f"INSERT INTO {table}_history VALUES ({marks}{self._number}, NULL)"
        self._changed += self._db.run_many(sql, rows)

    def retire(self, table: str, where: str, *values: Any) -> None:
        """End the rows that match the SQL condition `where`, as part of the open edit."""
        sql = f"UPDATE {table}_history SET died = {self._number} WHERE {where} AND died IS NULL"
        self._changed += self._db.run_many(sql, [values])

    def amend(self, table: str, changes: dict[str, Any], where: str, *values: Any) -> None:
        """Replace the rows that match `where` by copies with `changes`, in the open edit."""
        names = schema.column_names(table)
        copy = ", ".join("?" if name in changes else name for name in names)
        source = f"FROM {table}_history WHERE {where} AND died IS NULL"
        rows = self._db.run(
            f"SELECT {copy} {source}", *(changes[n] for n in names if n in changes), *values
        )
        self.retire(table, where, *values)
        self.insert(table, rows)

    def step(self, by: int) -> Edit | None:
        """Undo (-1) or redo (+1), and return the edit, or None if there is none."""
        with self._db.transaction():
            edit = self.peek(by)
            if edit is not None:
                self._db.run("UPDATE file SET head = head + ?", by)
            return edit

    def peek(self, by: int) -> Edit | None:
        """Return the edit that `step(by)` would undo or redo."""
        sql = "SELECT edit FROM edits WHERE number = (SELECT head FROM file) + ?"
        text = self._db.value(sql, max(by, 0))
        return None if text is None else Edit(**json.loads(text))

    def tally(self) -> Counter[str]:
        """Return the number of labels in each state."""
        last = self.peek(-1)
        return Counter(last.tally if last else {})

    def batch(self) -> str:
        last = self.peek(-1)
        return last.batch if last else ""

    def _begin(self) -> None:
        head = self._db.value("SELECT head FROM file")
        if self.peek(+1) is not None:
            self._db.run("DELETE FROM edits WHERE number > ?", head)
            for table in schema.VERSIONED:
                self._db.run(f"DELETE FROM {table}_history WHERE born > ?", head)
                self._db.run(f"UPDATE {table}_history SET died = NULL WHERE died > ?", head)
        self._number, self._changed = head + 1, 0
        self._db.run("UPDATE file SET head = ?", self._number)

    def _count(self, event: str) -> Counter[str]:
        sql = f"SELECT state, count(*) FROM labels_history WHERE {event} = ? GROUP BY state"
        return Counter(dict(self._db.run(sql, self._number)))
