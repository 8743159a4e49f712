"""The edits that a key or a button makes on the selection."""

import numpy as np

from napari_ulm.annotation import tracks
from napari_ulm.annotation.history import Edit
from napari_ulm.annotation.regions import mark_reviewed, region, unmark_reviewed
from napari_ulm.data.errors import UlmError
from napari_ulm.gui.annotate.marks import Marks
from napari_ulm.gui.annotate.session import Session


def decide(session: Session, state: str) -> None:
    session.notes.decide(session.selected_ids(), state)
    session.changed()


def split(session: Session) -> None:
    tracks.split_track(session.notes, session.selected_ids()[0])
    session.changed("A new track starts at this label.")


def join(session: Session) -> None:
    track = session.selected_track()
    if session.earlier_track is None:
        raise UlmError("Click a label of one track, then one of the other, then join.")
    tracks.join_tracks(session.notes, track, session.earlier_track)
    session.earlier_track = None
    session.changed("Joined. G fills the frames between the two.")


def fill(session: Session) -> None:
    track, rec = session.selected_track(), session.guide()
    session.run(
        "Filling gaps",
        lambda notes, _: tracks.fill_gaps(notes, rec, track),
        lambda count: f"Filled {count} frames." if count else "This track has no gap to fill.",
    )


def step(session: Session, by: int) -> None:
    session.jump(min(max(session.frame + by, 0), session.notes.subject.frames - 1))


def toggle_projection(session: Session) -> None:
    session.dock.stage.project(not session.dock.stage.projecting)


def finish_frame(marks: Marks) -> None:
    """Mark this frame, or the box in it, reviewed, and go on to the next."""
    session, frame = marks.session, marks.session.frame
    mark_reviewed(session.notes, region(session.notes, frame, frame + 1, marks.box))
    session.changed(f"Frame {frame} is reviewed{'' if marks.box is None else ' inside the box'}.")
    step(session, +1)


def reopen_frame(session: Session) -> None:
    unmark_reviewed(session.notes, session.frame, session.frame + 1)
    session.changed(f"Frame {session.frame} no longer counts as reviewed.")


def pending(session: Session, by: int) -> Edit:
    """Return the edit that undo (-1) or redo (+1) would act on."""
    if (edit := session.notes.history.peek(by)) is None:
        raise UlmError(f"There is nothing to {'undo' if by < 0 else 'redo'}.")
    return edit


def travel(session: Session, by: int) -> None:
    """Undo or redo, and show the place."""
    notes = session.notes
    edit = notes.history.step(by) or pending(session, by)
    index = None if edit.index is None else np.array(edit.index)
    if index is not None and edit.frame is not None:
        here = notes.arrays("labels WHERE frame = ?", edit.frame, details=["id"])
        distance = np.linalg.norm(notes.grid.to_index(here["position"]) - index, axis=1)
        if len(distance) and distance.min() <= session.reach.radius:
            session.ids = [int(here["id"][distance.argmin()])]
    session.jump(edit.frame, index)
    session.changed(f"{'Undid' if by < 0 else 'Redid'}: {edit.title}.")
