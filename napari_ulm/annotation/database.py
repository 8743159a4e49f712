"""One connection to a label file: durable transactions, and errors in the user's words."""

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_ulm.annotation import schema
from napari_ulm.data.errors import UlmError

AMONG = "IN (SELECT value FROM json_each(?))"
"""SQL that takes any number of values as one parameter, made by `listed`."""

_NOT_WRITABLE = "cannot be written, so nothing was changed; it is read-only, or was moved."
_CAUSES = {
    sqlite3.SQLITE_FULL: "cannot grow, so nothing was changed; the disk is full: free some space.",
    sqlite3.SQLITE_IOERR: "met a disk error, so nothing was changed; check the disk's free space.",
    sqlite3.SQLITE_READONLY: _NOT_WRITABLE,
    sqlite3.SQLITE_PERM: _NOT_WRITABLE,
    sqlite3.SQLITE_CANTOPEN: "cannot be opened; check that its folder exists and is not read-only.",
    sqlite3.SQLITE_BUSY: "is busy with another window's work, so nothing was changed; try again.",
    sqlite3.SQLITE_NOTADB: "is not a label file; choose another.",
    sqlite3.SQLITE_CORRUPT: "is damaged or cut short; go back to a copy of it.",
}


def listed(values: ArrayLike) -> str:
    return json.dumps(np.ravel(values).tolist())


class Database:
    """Safe to share between threads. It waits `patience` seconds for another connection."""

    def __init__(self, path: Path, *, create: bool, patience: float) -> None:
        self.path = path
        self._lock, self._closed = threading.RLock(), False
        with self._explained():
            self._connection = sqlite3.connect(
                path,
                timeout=patience,
                isolation_level=None,
                check_same_thread=False,
            )
        try:
            # The default rollback journal, not WAL: a finished edit is then in the file itself,
            # which may be copied on its own after a crash, and may lie on a network drive.
            self.run("PRAGMA synchronous = EXTRA")
            # Readers are locked out only while a long edit commits, not while it is prepared.
            self.run("PRAGMA cache_spill = OFF")
            self.run("PRAGMA trusted_schema = OFF")
            if not (create and self.blank):
                self._check_format()
        except BaseException:
            self.close()
            raise

    @property
    def blank(self) -> bool:
        return not self.value("SELECT count(*) FROM sqlite_master")

    def run(self, sql: str, *values: Any) -> list[Any]:
        """Run one statement and return its rows."""
        with self._explained():
            return self._connection.execute(sql, values).fetchall()

    def value(self, sql: str, *values: Any) -> Any:
        """Return the first column of the first row, or None."""
        rows = self.run(sql, *values)
        return rows[0][0] if rows else None

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> int:
        """Run one statement for each of `rows`; return how many rows it changed."""
        with self._explained():
            return self._connection.executemany(sql, rows).rowcount

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """All or nothing, on disk at the end. A writer locks first, so what it reads stays true."""
        with self._explained():
            if self._connection.in_transaction:
                yield
                return
            self.run("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield
                self._connection.commit()
            finally:
                self._connection.rollback()

    def close(self) -> None:
        with self._lock:
            self._connection.close()
            self._closed = True

    def _check_format(self) -> None:
        if self.value("PRAGMA application_id") != schema.APPLICATION_ID:
            raise UlmError(f"{self.path.name} {_CAUSES[sqlite3.SQLITE_NOTADB]}")
        if self.value("PRAGMA user_version") > schema.FORMAT_VERSION:
            raise UlmError(f"{self.path.name} comes from a newer napari-ulm; update to open it.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.Error as error:
                cause = _CAUSES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
                if self._closed:
                    cause = "has been closed; open it again."
                if cause is None:
                    raise
                raise UlmError(f"{self.path.name} {cause}") from error
