"""Gestures on whole tracks. Each is one step of undo, and a track has one label a frame."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from napari_ulm.annotation.schema import ACCEPTED, BUBBLES, REJECTED, STATES, UNDECIDED
from napari_ulm.annotation.store import Annotations
from napari_ulm.annotation.tracing import SAME_PEAK, USUAL_REACH, Reach, trace, trace_gaps
from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array
from napari_ulm.data.progress import Progress, quiet, tracked
from napari_ulm.data.recording import Recording
from napari_ulm.data.table import make_points
from napari_ulm.evaluation.detections import pair_points

LONGEST_CROSSING = 6
"""Two tracks that share a peak for more frames than this follow one bubble."""


def track_labels(notes: Annotations, track: int) -> pd.DataFrame:
    """Return a track's labels, less those rejected, unless all are."""
    labels = notes.table(states=STATES, tracks=track)
    if labels.empty:
        raise UlmError(f"There is no track {track}; it may have been undone or joined to another.")
    standing = labels[labels["state"] != REJECTED]
    return standing if len(standing) else labels


def decide_track(notes: Annotations, track: int, state: str) -> None:
    """Mark a track accepted, rejected or unsure. Labels rejected one by one stay rejected."""
    with notes.edit(f"Mark track {state}"):
        notes.decide(track_labels(notes, track)["id"], state)


def split_track(notes: Annotations, id: int) -> int:
    """Start a new track at label `id`, and return its number."""
    with notes.edit("Split track"):
        label = notes.get(id).iloc[0]
        labels = notes.table(states=STATES, tracks=label["track"])
        later = labels["frame"] >= label["frame"]
        if later.all():
            raise UlmError("The track starts at this label; select a later one to split it there.")
        track = int(notes.new_ids(1)[0])
        notes.revise(labels[later].assign(track=track))
        notes.revise(labels[~later])
        return track


def join_tracks(notes: Annotations, track: int, other: int) -> None:
    """Make `other` a part of `track`."""
    with notes.edit("Join tracks"):
        labels = notes.table(states=STATES, tracks=[track, other])
        if labels["track"].nunique() < 2:
            raise UlmError("Joining needs two tracks; select a label of each.")
        bubble = labels["state"].isin(BUBBLES).to_numpy()
        labels = pd.concat([labels[bubble], labels[~bubble]])
        spare = labels["frame"].duplicated().to_numpy()
        if (clash := labels[spare & labels["state"].isin(BUBBLES)]).size:
            raise UlmError(
                f"Both tracks have a bubble in frame {clash['frame'].iloc[0]}; "
                "reject one of the two, or split a track first."
            )
        notes.revise(labels[~spare].assign(track=track))
        notes.revise(labels[spare].assign(track=notes.new_ids(int(spare.sum()))))


def fill_gaps(notes: Annotations, rec: Recording, track: int) -> int:
    """Label the frames that a track skips, snapped to `rec`; return how many."""
    points = trace_gaps(rec, track_labels(notes, track))
    with notes.edit("Fill gaps"):
        return extend_track(notes, track, points)


def complete_track(notes: Annotations, track: int, traced: pd.DataFrame) -> int:
    """Accept a track with the points that `trace` found for it; return how many those add."""
    with notes.edit("Accept and follow track"):
        decide_track(notes, track, ACCEPTED)
        return extend_track(notes, track, traced)


def follow_bubble(
    notes: Annotations,
    rec: Recording,
    frame: int,
    position: ArrayLike,
    reach: Reach = USUAL_REACH,
    progress: Progress = quiet,
) -> int:
    """Label the bubble at `position` (mm) in every frame that shows it; return its track."""
    traced = trace(rec, make_points([frame], np.array([position], float)), reach, progress)
    with notes.edit("Follow bubble"):
        track = int(notes.get(place_label(notes, frame, position))["track"].iloc[0])
        complete_track(notes, track, traced)
        return track


def place_label(notes: Annotations, frame: int, position: ArrayLike) -> int:
    """Add a label, or accept the one that already marks this peak; return its id."""
    with notes.edit("Add"):
        here = notes.table(frame, frame + 1, states=STATES)
        _, found = _same_peaks(notes, make_points([frame], np.array([position], float)), here)
        if not len(found):
            return notes.add(frame, position)
        id = int(here["id"].iloc[found[0]])
        notes.accept(id)
        return id


def extend_track(notes: Annotations, track: int, points: pd.DataFrame) -> int:
    """Add `points` to a track as accepted labels, and return how many.

    Where a point is already labelled, a proposal is taken over and a person's decision stands;
    but a track that runs beside this one is another bubble, and where they cross each has a label.
    """
    with notes.edit("Extend track"):
        own = notes.table(states=STATES, tracks=track)
        points = points[~points["frame"].isin(own["frame"])]
        if points.empty:
            return 0
        near = notes.table(points["frame"].min(), points["frame"].max() + 1, states=STATES)
        taken, found = _same_peaks(notes, points, near)
        met = near.iloc[found]
        same = (met["state"] == REJECTED) | ~met["track"].isin(_crossed(notes, own, met))
        proposed = met[same & met["state"].isin(UNDECIDED)]
        notes.revise(proposed.assign(track=track, state=ACCEPTED))
        fresh = points.iloc[np.delete(np.arange(len(points)), taken[same.to_numpy()])]
        notes.create(fresh.assign(track=track))
        return len(fresh) + len(proposed)


def complete_tracks(
    notes: Annotations,
    rec: Recording,
    ids: ArrayLike,
    reach: Reach = USUAL_REACH,
    progress: Progress = quiet,
) -> int:
    """Accept and follow the tracks of labels `ids`, the longest first; return the labels added."""
    added = 0
    with notes.edit("Accept and follow tracks"):
        for track in tracked(notes.get(ids)["track"].value_counts().index.tolist(), progress):
            # A longer track may have taken this one over by now.
            if notes.holds(track, UNDECIDED):
                added += complete_track(notes, track, trace(rec, track_labels(notes, track), reach))
    return added


def _crossed(notes: Annotations, own: pd.DataFrame, met: pd.DataFrame) -> Array:
    """Return the tracks among `met` that are met briefly, and elsewhere run beside `own`."""
    meetings = met["track"].value_counts()
    others = notes.table(tracks=meetings.index[meetings <= LONGEST_CROSSING], details=["track"])
    return np.asarray(others["track"][others["frame"].isin(own["frame"])].unique())


def _same_peaks(
    notes: Annotations, points: pd.DataFrame, labels: pd.DataFrame
) -> tuple[Array, Array]:
    return pair_points(points, labels, SAME_PEAK * np.array(notes.grid.spacing))
