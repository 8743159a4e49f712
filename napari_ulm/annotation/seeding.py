"""A model's predictions become proposals, around whatever a person has done."""

from uuid import uuid4

import numpy as np
import pandas as pd

from napari_ulm.annotation.database import AMONG, listed
from napari_ulm.annotation.regions import inside, reviewed
from napari_ulm.annotation.schema import FAINT, HAPPENED, PROPOSED, REJECTED
from napari_ulm.annotation.store import PAGE, Annotations
from napari_ulm.annotation.tracing import USUAL_REACH, Reach
from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.progress import Progress, part, quiet, tracked
from napari_ulm.data.table import between, check_points, make_points, positions, space_axes
from napari_ulm.evaluation.detections import pair_points

KINK = 1.2
"""A change of velocity, in voxels a frame, over three frames to each side."""
SHORTEST_HINT = 3
"""Faint peaks with no proposal among them are kept if they link up over this many frames."""


def seed(
    notes: Annotations,
    points: pd.DataFrame,
    origin: str,
    start: int | None = None,
    stop: int | None = None,
    *,
    cut: float | None = None,
    reach: Reach = USUAL_REACH,
    progress: Progress = quiet,
) -> int:
    """Propose the `points` that model `origin` found in frames `start:stop`; return how many.

    They replace the untouched proposals of those frames, by default the frames that they span.
    None is made where a person has labelled, rejected or reviewed. Points are linked unless they
    have a `track`. Those scored below `cut` are kept as faint.
    """
    check_points(points, allow_empty=start is not None and stop is not None)
    points = within_recording(notes, points)
    start = int(points["frame"].min()) if start is None else start
    stop = int(points["frame"].max()) + 1 if stop is None else stop
    points = _as_labels(notes, between(points, start, stop), cut, reach)
    frames = "frame >= ? AND frame < ?"
    with notes.edit(f"Seed from {origin}") as edit:
        edit.frame = start
        notes.history.retire("predictions", frames, start, stop)
        found = notes.place_columns(points[points["state"] == PROPOSED])
        notes.history.insert("predictions", zip(*found, strict=True))
        notes.history.retire("labels", f"{frames} AND reviewer = ''", start, stop)
        points = points[unclaimed(notes, points, reach) & ~inside(points, reviewed(notes))]
        labels = points.assign(origin=origin, reviewer="", edited_at=edit.time)
        insert_numbered(notes, labels, part(progress, 0.1, 1))
    return int((points["state"] == PROPOSED).sum())


def within_recording(notes: Annotations, points: pd.DataFrame) -> pd.DataFrame:
    """Drop the odd point beyond the image's edge; refuse points of another scale or recording."""
    if tuple(space_axes(points)) != notes.grid.axes:
        raise UlmError(
            f"These points are {len(space_axes(points))}D and the recording {notes.grid.ndim}D; "
            "choose points found in this recording."
        )
    fits = notes.grid.contains(positions(points)) & (points["frame"] < notes.subject.frames)
    if (~fits).sum() > 0.2 * len(points):
        raise UlmError(
            f"{(~fits).sum():,} of these {len(points):,} points lie outside the recording; "
            "check that they come from it, and have its spacing."
        )
    return points[fits]


def unclaimed(notes: Annotations, points: pd.DataFrame, reach: Reach) -> Array:
    """Say for each point whether it is clear of every place that a person has ruled on."""
    from scipy.spatial import KDTree

    free = np.ones(len(points), bool)
    if points.empty:
        return free
    span = f"frame BETWEEN {points['frame'].min()} AND {points['frame'].max()}"
    touched = notes.select(f"labels WHERE {span} AND reviewer != ''", details=["id", "state"])
    if touched.empty:
        return free
    radius = reach.radius * np.array(notes.grid.spacing)
    # A label that stands accounts for one prediction, as a second may be a close neighbour.
    standing = touched[touched["state"] != REJECTED]
    free[pair_points(points, standing, radius)[0]] = False
    # Places that were rejected, or that a label was moved away from, stay empty.
    ever = notes.select(
        f"labels_history WHERE {HAPPENED} AND id {AMONG}",
        listed(touched["id"]),
        details=["id"],
    )
    ruled_out = ever.merge(standing, how="left", on=list(ever))
    ruled_out = ruled_out[ruled_out["state"].isna()]

    def scaled(table: pd.DataFrame) -> Array:
        return np.column_stack([table["frame"].to_numpy(float) * 2, positions(table) / radius])

    distance, _ = KDTree(scaled(ruled_out)).query(scaled(points), distance_upper_bound=1.0)
    return np.asarray(free & np.isinf(distance))


def insert_numbered(notes: Annotations, labels: pd.DataFrame, progress: Progress = quiet) -> None:
    """Store `labels` under ids and track numbers that are new to the file."""
    tracks, track = np.unique(labels["track"], return_inverse=True)
    labels = labels.assign(id=notes.new_ids(len(labels)), track=notes.new_ids(len(tracks))[track])
    with notes.edit("Add") as edit:
        edit.batch = uuid4().hex
        for first in tracked(range(0, len(labels), PAGE), progress):
            notes.insert(labels.iloc[first : first + PAGE])


def _as_labels(
    notes: Annotations, points: pd.DataFrame, cut: float | None, reach: Reach
) -> pd.DataFrame:
    labels = make_points(points["frame"], positions(points), score=scores(points))
    if "track" in points:
        labels["track"] = numbered_tracks(points)
    elif labels.empty:
        labels["track"] = 0
    else:
        from napari_ulm.processing.link import link

        rate = notes.subject.frame_rate
        speed = reach.max_step * float(np.mean(notes.grid.spacing)) * rate
        labels.attrs["breaks"] = notes.subject.breaks
        labels = link(labels, frame_rate=rate, max_speed=speed, max_gap=2, min_length=1)
        labels["track"] = _cut_at_kinks(labels, notes.grid)
    faint = labels["score"] < (-np.inf if cut is None else cut)
    by_track = faint.groupby(labels["track"])
    noise = by_track.transform("all") & (by_track.transform("size") < SHORTEST_HINT)
    labels = labels.assign(state=np.where(faint, FAINT, PROPOSED))[~noise]
    return labels.sort_values("frame", kind="stable")


def _cut_at_kinks(tracks: pd.DataFrame, grid: Grid) -> Array:
    """Renumber tracks, sorted by track and frame, so that each ends where its velocity changes.

    A linker swaps bubbles that cross, and catches on still clutter. One key decides a whole track,
    so it should hold one bubble; following joins the pieces that belong together.
    """
    track, frame = tracks["track"].to_numpy(), tracks["frame"].to_numpy()
    index, row = grid.to_index(positions(tracks)), np.arange(len(tracks))
    first, last = np.searchsorted(track, track), np.searchsorted(track, track, "right") - 1

    def velocity(a: Array, b: Array) -> Array:
        return np.asarray((index[b] - index[a]) / np.maximum(frame[b] - frame[a], 1)[:, None])

    before, after = np.maximum(row - 3, first), np.minimum(row + 3, last)
    change = np.linalg.norm(velocity(row, after) - velocity(before, row), axis=1)
    # Next to an end, one side's velocity rests on a single step and is noisier.
    change *= np.clip(np.minimum(row - first, last - row), 0, 2) / 2
    kink = (change > KINK) & (change >= np.roll(change, 1)) & (change >= np.roll(change, -1))
    return np.cumsum((row == first) | kink | np.roll(kink, 1))


def scores(points: pd.DataFrame) -> Array:
    """Return the scores, NaN where there is none."""
    if "score" not in points:
        return np.full(len(points), np.nan)
    return np.asarray(pd.to_numeric(points["score"], errors="coerce"), float)


def numbered_tracks(points: pd.DataFrame) -> Array:
    """Number the tracks from 0. A point with no track, or a second in one frame, gets its own."""
    track = points["track"] if "track" in points else pd.Series(np.nan, points.index)
    codes = pd.factorize(track)[0]
    repeated = pd.DataFrame({"track": codes, "frame": points["frame"].to_numpy()}).duplicated()
    alone = (codes < 0) | (track == -1).to_numpy() | repeated.to_numpy()
    return np.where(alone, len(points) + np.arange(len(points)), codes)
