"""Labels and masks to and from other programs' files."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from napari_ulm.annotation.masks import Mask
from napari_ulm.annotation.schema import BUBBLES, PROPOSED, STATES, UNDECIDED
from napari_ulm.annotation.seeding import (
    insert_numbered,
    numbered_tracks,
    scores,
    unclaimed,
    within_recording,
)
from napari_ulm.annotation.store import Annotations, read_labels
from napari_ulm.annotation.tracing import SAME_PEAK, Reach
from napari_ulm.data.errors import UlmError
from napari_ulm.data.frames import Frames
from napari_ulm.data.progress import Progress, quiet
from napari_ulm.data.provenance import step
from napari_ulm.data.recording import Recording
from napari_ulm.data.table import check_points, space_axes
from napari_ulm.evaluation.detections import pair_points


def export_labels(notes: Annotations, path: str | Path, states: Collection[str] = BUBBLES) -> int:
    """Write the labels as .csv, .mat or .geff, in mm and with their origins; return how many."""
    from napari_ulm.io.points import write_points

    table = notes.table(states=states)
    write_points(table, path)
    return len(table)


def import_labels(notes: Annotations, path: str | Path, progress: Progress = quiet) -> int:
    """Add the labels of an export or of another label file, as one edit; return how many.

    They keep their state and origin; a table without states gives proposals. Where a person has
    already ruled here, that stands, and elsewhere they replace the proposals of the same bubbles.
    """
    from napari_ulm.io.points import read_points

    path = Path(path)
    table = read_labels(path, STATES) if path.suffix == ".sqlite" else read_points(path)
    check_points(table)
    for made in table.attrs.get("history", ()):
        if made.get("recording", notes.subject.identity) != notes.subject.identity:
            raise UlmError(f"{path.name} holds the labels of another recording; choose another.")
    table = within_recording(notes, table)
    with notes.edit(f"Import {path.name}") as edit:
        labels = _as_labels(table, path.name, edit.time)
        labels = labels[unclaimed(notes, labels, Reach(radius=SAME_PEAK))]
        if len(labels):
            edit.frame = int(labels["frame"].min())
            here = notes.table(edit.frame, labels["frame"].max() + 1, states=UNDECIDED)
            here = here[here["reviewer"] == ""]
            _, twins = pair_points(labels, here, SAME_PEAK * np.array(notes.grid.spacing))
            notes.retire(here["id"].iloc[twins])
            insert_numbered(notes, labels, progress)
    return len(labels)


def export_mask(mask: Mask, path: str | Path, progress: Progress = quiet) -> None:
    """Write a mask of 0 and 1 as OME-Zarr or TIFF, at its scale."""
    from napari_ulm.io.maps import write_map
    from napari_ulm.io.recordings import write_recording

    subject, grid = mask.notes.subject, mask.grid
    made = (step("export_mask", mask=mask.name, author=mask.notes.author),)
    if mask.frames == 1:
        write_map(mask.read().astype(np.uint8), grid, path, name=mask.name, history=made)
        return
    frames = Frames(
        lambda start, stop: np.stack([mask.read(t) for t in range(start, stop)], dtype=np.uint8),
        (mask.frames, *grid.shape),
        np.uint8,
    )
    rec = Recording(
        frames,
        grid.spacing,
        subject.frame_rate,
        origin=grid.origin,
        breaks=subject.breaks,
        history=made,
        identity=subject.identity,
    )
    write_recording(rec, path, progress=progress)


def _as_labels(table: pd.DataFrame, origin: str, now: str) -> pd.DataFrame:
    def text(column: str, default: str) -> "pd.Series[str]":
        values = table[column] if column in table else pd.Series("", table.index)
        return values.fillna("").astype(str).replace("", default)

    state = text("state", PROPOSED).str.strip().str.lower()
    if unknown := set(state.unique()) - set(STATES):
        raise UlmError(f"{origin} has a state {min(unknown)!r}; use {', '.join(STATES)}.")
    reviewer = text("reviewer", "")
    return table[["frame", *space_axes(table)]].assign(
        frame=table["frame"].astype(np.int64),
        track=numbered_tracks(table),
        state=state,
        score=scores(table),
        origin=text("origin", origin),
        # A decision is a person's work even if the file does not say whose.
        reviewer=reviewer.mask((reviewer == "") & ~state.isin(UNDECIDED), origin),
        edited_at=text("edited_at", now),
    )
