"""Fully reviewed regions, where no label means no bubble; and deciding many labels at once."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from napari_ulm.annotation.schema import ACCEPTED, PROPOSED, UNDECIDED
from napari_ulm.annotation.store import Annotations
from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array
from napari_ulm.data.progress import Progress, quiet
from napari_ulm.data.table import positions


class Region(NamedTuple):
    """Frames `start:stop` of the box from `low` to `high`, in mm."""

    start: int
    stop: int
    low: tuple[float, ...]
    high: tuple[float, ...]


def region(
    notes: Annotations,
    start: int = 0,
    stop: int | None = None,
    corners: ArrayLike | None = None,
) -> Region:
    """Return frames `start:stop` of the box around `corners` (n, ndim), or of the whole image."""
    grid, frames = notes.grid, notes.subject.frames
    low, high = grid.bounds
    if corners is not None:
        low, high = np.maximum(low, np.min(corners, 0)), np.minimum(high, np.max(corners, 0))
    start, stop = max(start, 0), frames if stop is None else min(stop, frames)
    if start >= stop or not (low < high).all():
        raise UlmError("That region holds nothing of the recording; choose frames and a box in it.")
    return Region(int(start), int(stop), tuple(low.tolist()), tuple(high.tolist()))


def inside(points: pd.DataFrame, regions: Sequence[Region]) -> Array:
    """Say for each point whether it lies in any of `regions`."""
    order = np.argsort(points["frame"].to_numpy(), kind="stable")
    frame, place = points["frame"].to_numpy()[order], positions(points)[order]
    found = np.zeros(len(points), bool)
    for start, stop, low, high in regions:
        rows = slice(*np.searchsorted(frame, [start, stop]))
        found[order[rows]] |= ((place[rows] >= low) & (place[rows] <= high)).all(axis=1)
    return found


def frame_spans(regions: Sequence[Region]) -> list[tuple[int, int]]:
    """Return (start, stop) of each unbroken run of frames that `regions` touch."""
    spans: list[tuple[int, int]] = []
    for start, stop, _, _ in sorted(regions):
        if spans and start <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(stop, spans[-1][1]))
        else:
            spans.append((start, stop))
    return spans


def reviewed(notes: Annotations) -> list[Region]:
    """Return the reviewed regions in order; those of one box in successive frames come as one."""
    merged: list[Region] = []
    rows = notes.database.run("SELECT * FROM regions ORDER BY low, high, start")
    for start, stop, *corners in rows:
        low, high = map(tuple, notes.from_stored(np.array([*map(json.loads, corners)])).tolist())
        if merged and merged[-1][2:] == (low, high) and start <= merged[-1].stop:
            merged[-1] = merged[-1]._replace(stop=max(stop, merged[-1].stop))
        else:
            merged.append(Region(start, stop, low, high))
    return sorted(merged)


def mark_reviewed(notes: Annotations, where: Region, progress: Progress = quiet) -> None:
    """Vouch for a region as it is shown, which accepts the proposals that are left in it."""
    with notes.edit("Mark reviewed") as edit:
        edit.frame = where.start
        notes.decide(proposals(notes, where), ACCEPTED, progress)
        _record(notes, [where])


def unmark_reviewed(notes: Annotations, start: int, stop: int) -> None:
    """Take frames `start:stop` out of the reviewed regions; their labels stay."""
    with notes.edit("Unmark reviewed") as edit:
        edit.frame = start
        regions = reviewed(notes)
        if any(r.start < stop and start < r.stop for r in regions):
            notes.history.retire("regions", "TRUE")
            _record(notes, without_frames(regions, start, stop))


def without_frames(regions: Sequence[Region], start: int, stop: int) -> list[Region]:
    """Return what is left of `regions` outside frames `start:stop`."""
    before = [r._replace(stop=min(r.stop, start)) for r in regions if r.start < start]
    return before + [r._replace(start=max(r.start, stop)) for r in regions if r.stop > stop]


def proposals(
    notes: Annotations,
    where: Region,
    above: float | None = None,
    below: float | None = None,
    *,
    by_track: bool = False,
    progress: Progress = quiet,
) -> Array:
    """Return the ids of the proposed labels in a region, scored `above` or more and under `below`.

    With `by_track`, faint labels count too, and each has the mean score of its track in the region.
    Their number is the preview; `notes.decide` settles them in one edit.
    """
    states, details = UNDECIDED if by_track else [PROPOSED], ["id", "track", "score"]
    pages = notes.pages(where.start, where.stop, progress)
    labels = pd.concat(notes.table(*page, states=states, details=details) for page in pages)
    labels = labels[inside(labels, [where])]
    score = labels.groupby("track")["score"].transform("mean") if by_track else labels["score"]
    chosen = np.ones(len(labels), bool)
    if above is not None:
        chosen &= score.to_numpy() >= above
    if below is not None:
        chosen &= score.to_numpy() < below
    return np.asarray(labels["id"].to_numpy()[chosen])


def _record(notes: Annotations, regions: Sequence[Region]) -> None:
    for start, stop, *corners in regions:
        low, high = map(json.dumps, notes.to_stored(np.array(corners)).tolist())
        notes.history.insert("regions", [(start, stop, low, high)])
