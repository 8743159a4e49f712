"""Finds the delimiter, the header and the decimal mark in the first lines of a text table."""

import csv
import re
from dataclasses import dataclass
from itertools import zip_longest

from napari_ulm.io.tables.columns import split_unit
from napari_ulm.io.units import is_unit

_NUMBER = re.compile(r"[-+−]?(\d[\d.,' \u00a0\u202f]*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.I)
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}([.,]\d{3})+")
_FEWEST_COLUMNS = 3


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    skipped: int
    """Lines before the first row of numbers."""
    decimal: str | None
    """None if nothing tells whether the mark in a number such as 1.234 groups its digits."""


def find_layout(lines: list[str]) -> Layout | None:
    """Return the layout of a table that starts with `lines`, if it is one."""
    split = {d: [_cells(line, d) for line in lines] for d in "\t;|, "}
    delimiter = max(split, key=lambda d: _score(split[d], d))
    rows = split[delimiter]
    headers = [i for i, row in enumerate(rows) if _distinct_names(row) >= _FEWEST_COLUMNS]
    data = [i for i, row in enumerate(rows) if _numbers(row) >= _FEWEST_COLUMNS]
    # A title may hold numbers, but a header comes after it and within the first few lines.
    first_header = next(
        (i for i in headers if sum(d < i for d in data) <= 2 and data[-1:] > [i]), -1
    )
    start = next((i for i in data if i > first_header), len(rows))
    width = len(rows[start]) if data else 0
    above = [i for i in headers if i < start]
    if above:
        header = max(above, key=lambda i: (len(rows[i]) == width, _distinct_names(rows[i]), i))
        names = rows[header]
        start = next((i for i in range(header + 1, start) if _numbers(rows[i])), start)
        for row in rows[header + 1 : start]:  # Units may have a row of their own.
            units = [cell.strip("[]()") for cell in row] + [""] * len(names)
            names = [
                f"{n} [{u}]" if is_unit(u) and not split_unit(n)[1] else n
                for n, u in zip(names, units, strict=False)
            ]
    elif data:
        names = []
    else:
        return None
    if not names or (data and not any(rows[start][len(names) :])):
        names = names + [""] * (width - len(names))
    return Layout(delimiter, _unique(names), start, _decimal(rows[start:], delimiter))


def _cells(line: str, delimiter: str) -> list[str]:
    line = " ".join(line.lstrip("#%").split()) if delimiter == " " else line
    row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in row]


def _numbers(row: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in row)


def _distinct_names(row: list[str]) -> int:
    return 0 if _numbers(row) else len(set(row) - {""})


def _score(rows: list[list[str]], delimiter: str) -> tuple[int, bool, int]:
    tabular = sum(_numbers(row) >= _FEWEST_COLUMNS for row in rows)
    widest = max(map(_distinct_names, rows), default=0)
    return tabular, delimiter != " ", widest if not tabular else 0


def _unique(names: list[str]) -> list[str]:
    names = [name.lstrip("#% ") if i == 0 else name for i, name in enumerate(names)]
    return [
        f"column {i + 1}" if not name else f"{name} {i + 1}" if name in names[:i] else name
        for i, name in enumerate(names)
    ]


def _decimal(rows: list[list[str]], delimiter: str) -> str | None:
    numbers = {cell: None for row in rows for cell in row if _NUMBER.fullmatch(cell)}
    marks = {cell: found[-1] for cell in numbers if (found := re.findall("[.,]", cell))}
    sure = [m for cell, m in marks.items() if not _GROUPED.fullmatch(cell) or {*".,"} <= {*cell}]
    if sure:
        return max(".,", key=sure.count)
    seen = set(marks.values())
    usual = "," if delimiter == ";" else "."
    if seen <= {usual}:
        return usual
    # The other mark is decimal where it is always written, and may group digits where it is not.
    columns = [{c in marks for c in cells if c in numbers} for cells in zip_longest(*rows)]
    return None if len(seen) > 1 or {True, False} in columns else seen.pop()
