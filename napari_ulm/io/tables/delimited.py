"""CSV and its relatives. Arrow keeps floats exact, and writes several times quicker."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from napari_ulm.data.errors import UlmError
from napari_ulm.io.atomic import replacing
from napari_ulm.io.failures import OtherKind, damaged, reading
from napari_ulm.io.notes import checked_notes, encode
from napari_ulm.io.tables.layout import Layout, find_layout
from napari_ulm.io.tables.stored import StoredTable

_SAMPLE_LINES, _SAMPLE_BYTES = 60, 2**16
_ENCODINGS = ["utf-8", "windows-1252"]
# A spreadsheet runs or converts text that starts with anything but a letter, and a few words.
_UNSAFE = r"(?i)^(?:[^a-z]|(?:true|false)$|[a-z]{3,9}[-/ .]?[0-9]{1,4}$)"


def read(path: Path) -> StoredTable:
    data = _as_utf8(path.read_bytes())
    head = data[:_SAMPLE_BYTES].splitlines(keepends=True)
    lines = (head if len(data) <= _SAMPLE_BYTES else head[:-1])[:_SAMPLE_LINES]
    layout = find_layout([line.decode() for line in lines])
    if layout is None:
        raise OtherKind(f"{path.name} is not a table of points: it needs three columns or more.")
    other = b"." if layout.decimal == "," else b","
    sampled = sum(map(len, lines))
    if other.decode() != layout.delimiter and (later := data.find(other, sampled)) > 0:
        # The first rows may be whole numbers, which say nothing about the decimal mark.
        later = data.rfind(b"\n", 0, later) + 1
        more = data[later : later + _SAMPLE_BYTES].decode(errors="ignore").splitlines()
        layout = find_layout([*(line.decode() for line in lines), *more[:_SAMPLE_LINES]]) or layout
    if layout.decimal is None:
        raise UlmError(
            f"{path.name} has numbers like 1.234 or 1,234 whose decimal mark is unclear; "
            "save it without thousands separators, or with another number of decimals."
        )
    notes = _notes(path, layout.names)
    start = sum(map(len, lines[: layout.skipped]))
    if layout.delimiter == " ":
        data, start = re.sub(rb"(?m)^ | (?=\r?$)", b"", re.sub(rb"[ \t]+", b" ", data[start:])), 0
    texts = notes.get("text", ())
    try:
        table = _parse(data, start, layout, texts)
    except pa.ArrowInvalid:
        table = _parse(_squared(path, data[start:].decode(), layout).encode(), 0, layout, texts)
    for name in set(texts) & set(table.columns):
        table[name] = table[name].str.removeprefix("'")
    if notes:
        table.columns = pd.Index([name.removeprefix("'") for name in table.columns])
    else:
        for name in table.select_dtypes("string").columns:
            table[name] = table[name].str.strip()
    return StoredTable(table, notes=notes, decimal=layout.decimal)


@contextmanager
def appending(path: Path) -> Iterator[Callable[[pd.DataFrame, dict[str, Any]], None]]:
    """Yield a call that adds rows. The notes, which a CSV has no place for, go beside it."""
    header: list[str] = []
    texts: set[str] = set()
    with replacing(_notes_path(path)) as notes_draft, replacing(path) as draft:

        def append(table: pd.DataFrame, notes: dict[str, Any]) -> None:
            names = list(_guarded(pd.Series(table.columns, dtype="string")))
            table = table.set_axis(names, axis="columns")
            words = {
                n: _guarded(table[n].astype("string"))
                for n in names
                if table[n].dtype.kind not in "buif"
            }
            if not header:
                header.extend(names)
                _start(draft, header, words.values())
            texts.update(words)
            if len(table):
                rows = pa.Table.from_pandas(table.assign(**words)[header], preserve_index=False)
                with draft.open("ab") as file:
                    pyarrow.csv.write_csv(
                        rows, file, pyarrow.csv.WriteOptions(include_header=False)
                    )
            notes_draft.write_text(encode({**notes, "header": header, "text": sorted(texts)}))

        yield append


def _as_utf8(data: bytes) -> bytes:
    if data.isascii():  # Most are, and ten million rows need not be copied twice.
        return data
    from bs4 import UnicodeDammit

    return (UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or "").encode()


def _start(path: Path, header: list[str], words: Iterable["pd.Series[str]"]) -> None:
    # Without the mark, Excel misreads any letter beyond ASCII.
    plain = "".join([*header, *(text for w in words for text in w.dropna().unique())]).isascii()
    with path.open("w", encoding="utf-8" if plain else "utf-8-sig", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(header)


def _guarded(text: "pd.Series[str]") -> "pd.Series[str]":
    return text.mask(text.str.contains(_UNSAFE, na=False), "'" + text)


def _notes_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def _notes(path: Path, names: list[str]) -> dict[str, Any]:
    """Return the notes beside `path`, unless they were written for a table with other columns."""
    beside = _notes_path(path)
    if not beside.is_file():
        return {}
    with reading(beside):
        notes = json.loads(beside.read_bytes())
        ours = "format_version" in notes and set(notes["header"]) <= set(names)
        return checked_notes(beside, notes) if ours else {}


def _parse(data: bytes, start: int, layout: Layout, texts: tuple[str, ...]) -> pd.DataFrame:
    if not re.compile(rb"\S").search(data, start):
        return pd.DataFrame(
            {name: pd.Series(dtype="str" if name in texts else float) for name in layout.names}
        )
    table: pd.DataFrame = pyarrow.csv.read_csv(
        pa.py_buffer(data)[start:],
        pyarrow.csv.ReadOptions(column_names=layout.names),
        pyarrow.csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=b'"' in data),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(texts, pa.string()),
            decimal_point=layout.decimal,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=not texts,
        ),
    ).to_pandas()
    return table


def _squared(path: Path, body: str, layout: Layout) -> str:
    """Return the rows with one cell for each column, and without comments or blank lines."""
    width, out = len(layout.names), io.StringIO()
    writer = csv.writer(out, delimiter=layout.delimiter)
    reader = csv.reader(io.StringIO(body, newline=""), delimiter=layout.delimiter)
    short = False
    for row in reader:
        if not "".join(row).strip() or (row[0].startswith("#") and len(row) != width):
            continue
        if "".join(row[width:]).strip():
            raise UlmError(
                f"Line {layout.skipped + reader.line_num} of {path.name} has {len(row)} cells, "
                f"but the table has {width} columns; check its delimiters and decimal commas."
            )
        writer.writerow((row + [""] * width)[:width])
        short = len(row) < width
    if short and not body.endswith(("\n", "\r")):
        raise damaged(path, "its last line is cut short")
    return out.getvalue()
