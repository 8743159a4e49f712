"""Two label files of one recording, cut down to where they can be compared."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_ulm.annotation.binding import Subject, regrid
from napari_ulm.annotation.regions import inside, reviewed
from napari_ulm.annotation.schema import UNSURE
from napari_ulm.annotation.store import Annotations
from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array
from napari_ulm.data.table import positions
from napari_ulm.evaluation.counts import Counts
from napari_ulm.evaluation.detections import pair_points


class Agreement(NamedTuple):
    """The labels that count in each file, in mm on the reference's grid, and their score."""

    result: pd.DataFrame
    reference: pd.DataFrame
    counts: Counts
    subject: Subject


def compare_labels(result: str | Path, reference: str | Path, radius: float = 2.0) -> Agreement:
    """Score one label file against another, pairing within `radius` voxels.

    A file with reviewed regions speaks for those alone. An unsure label takes its partner out.
    """
    with Annotations(result) as first, Annotations(reference) as second:
        if first.subject.identity != second.subject.identity:
            raise UlmError("These label files belong to different recordings; choose two of one.")
        (found, ours), (truth, theirs) = (_read(n, [first, second]) for n in (first, second))
    hit, seen = pair_points(found, truth, radius * np.array(second.grid.spacing))
    # A pair stands or falls together, also where it lies astride the edge of a region.
    ours[hit] = theirs[seen] = ours[hit] & theirs[seen]
    if not (ours.any() or theirs.any()):
        raise UlmError("These files have no label in a region that both reviewed; review more.")
    tp = int(ours[hit].sum())
    counts = Counts(tp, int(ours.sum()) - tp, int(theirs.sum()) - tp)
    return Agreement(found[ours], truth[theirs], counts, second.subject)


def _read(notes: Annotations, files: list[Annotations]) -> tuple[pd.DataFrame, Array]:
    """Return the labels on the grid of the last of `files`, and which of them count."""
    table = notes.table(details=["state"])
    place, counted = positions(table), np.array(table["state"] != UNSURE)
    for other in files:
        table[list(notes.grid.axes)] = regrid(place, notes.grid, other.grid)
        if regions := reviewed(other):
            counted &= inside(table, regions)
    return table, counted
