"""The tables of a label file.

No row is ever changed in place. An edit adds rows, `born` at its number, and marks those that they
replace as having `died` at it. The present is what is alive at edit number `head`, so undo and redo
move that one number, whatever the size of the edit.
"""

APPLICATION_ID = int.from_bytes(b"ULML")
FORMAT_VERSION = 1

PROPOSED, ACCEPTED, REJECTED, UNSURE = "proposed", "accepted", "rejected", "unsure"
FAINT = "faint"
"""A peak below the model's cut: no bubble as it stands, but a hint of one that the model missed."""
STATES = (PROPOSED, ACCEPTED, REJECTED, UNSURE, FAINT)
BUBBLES = (PROPOSED, ACCEPTED, UNSURE)
UNDECIDED = (PROPOSED, FAINT)

VERSIONED = {
    "labels": "id INTEGER NOT NULL, frame INTEGER NOT NULL, z REAL NOT NULL, y REAL, "
    "x REAL NOT NULL, track INTEGER NOT NULL, state TEXT NOT NULL, score REAL, "
    "origin TEXT NOT NULL, reviewer TEXT NOT NULL, edited_at TEXT NOT NULL",
    "predictions": "frame INTEGER NOT NULL, z REAL NOT NULL, y REAL, x REAL NOT NULL",
    "regions": "start INTEGER NOT NULL, stop INTEGER NOT NULL, low TEXT NOT NULL, "
    "high TEXT NOT NULL",
    "masks": "name TEXT NOT NULL, frames INTEGER NOT NULL, grid TEXT NOT NULL",
    "tiles": "name TEXT NOT NULL, frame INTEGER NOT NULL, tile INTEGER NOT NULL, "
    "voxels BLOB NOT NULL",
}
_INDEXES = [
    ("labels", "id"),
    ("labels", "frame"),
    ("labels", "track"),
    ("predictions", "frame"),
    ("tiles", "name, frame, tile"),
]

# The + keeps SQLite from choosing the index on `born`, which nearly every row matches.
HAPPENED = "+born <= (SELECT head FROM file)"
ALIVE = f"{HAPPENED} AND (died IS NULL OR +died > (SELECT head FROM file))"


def column_names(table: str) -> list[str]:
    return [column.split()[0] for column in VERSIONED[table].split(", ")]


def statements() -> list[str]:
    """Return the SQL that makes an empty label file."""
    sql = [
        f"PRAGMA application_id = {APPLICATION_ID}",
        f"PRAGMA user_version = {FORMAT_VERSION}",
        "CREATE TABLE file (head INTEGER NOT NULL, next_id INTEGER NOT NULL, "
        "grid TEXT NOT NULL, recording TEXT NOT NULL)",
        "CREATE TABLE edits (number INTEGER PRIMARY KEY, edit TEXT NOT NULL)",
    ]
    for name, columns in VERSIONED.items():
        table = f"{name}_history"
        names = ", ".join(column_names(name))
        sql += [
            f"CREATE TABLE {table} ({columns}, born INTEGER NOT NULL, died INTEGER)",
            f"CREATE INDEX {name}_born ON {table} (born)",
            f"CREATE INDEX {name}_died ON {table} (died) WHERE died IS NOT NULL",
            f"CREATE VIEW {name} AS SELECT {names} FROM {table} WHERE {ALIVE}",
        ]
    for name, columns in _INDEXES:
        sql.append(f"CREATE INDEX {name}_{columns.split(',')[0]} ON {name}_history ({columns})")
    return sql
