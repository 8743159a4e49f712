"""A table as its file stores it, and what the file says about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class StoredTable:
    """Whatever the file leaves unsaid is empty. `spacing` is mm per file unit, by axis.

    `columns` is the role of each column in a known layout. There, `first_frame` is the number of
    the first frame, `first_pixel` the position that lies at `origin`, and velocities are in file
    units a second. `notes` is what this package wrote with the table, if it did.
    """

    table: pd.DataFrame
    columns: Mapping[str, str] = field(default_factory=dict)
    spacing: Mapping[str, float] = field(default_factory=dict)
    origin: Mapping[str, float] = field(default_factory=dict)
    frame_rate: float | None = None
    first_frame: int | None = None
    first_pixel: int = 0
    notes: Mapping[str, Any] = field(default_factory=dict)
    decimal: str = "."
