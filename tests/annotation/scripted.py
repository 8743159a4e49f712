"""A scripted reviewer, who knows a simulation's truth and has the dock's keys and clicks.

Each key press or click is one action. Neither this reviewer nor the baseline pays for looking.
"""

from collections import Counter

import numpy as np
import pandas as pd

from napari_ulm.annotation.regions import mark_reviewed, proposals, region
from napari_ulm.annotation.review import ReviewQueue, rank_tracks
from napari_ulm.annotation.schema import ACCEPTED, UNDECIDED
from napari_ulm.annotation.tracing import trace
from napari_ulm.annotation.tracks import (
    complete_track,
    complete_tracks,
    decide_track,
    follow_bubble,
    track_labels,
)
from napari_ulm.data.table import between, positions
from napari_ulm.evaluation.counts import Counts, Outcome
from napari_ulm.evaluation.detections import (
    count_outcomes,
    pair_points,
    point_outcomes,
)

TARGET = 0.98
RADIUS, BORDER = 2.0, 3.0
"""Voxels, as in `detection_counts`."""


def outcomes(found, truth, grid):
    rows = point_outcomes(found, truth, RADIUS * np.array(grid.spacing))
    index = grid.to_index(positions(rows))
    return rows[((index >= BORDER) & (index <= np.array(grid.shape) - 1 - BORDER)).all(axis=1)]


def point_by_point(found, truth, grid):
    """Return the fewest moves, adds and deletes of single points that reach the target."""
    rows = outcomes(found, truth, grid)
    false, missed = (rows[rows["outcome"] == kind] for kind in (Outcome.FP, Outcome.FN))
    # One drag mends a false point and a miss that lie near each other.
    moves = len(pair_points(false, missed, 3 * RADIUS * np.array(grid.spacing))[0])
    fixes = [Counts(1, -1, -1)] * moves + [Counts(1, 0, -1)] * (len(missed) - moves)
    counts, actions = count_outcomes(rows), 0
    for fix in fixes + [Counts(0, -1, 0)] * (len(false) - moves):
        if counts.f1 >= TARGET:
            break
        counts, actions = counts + fix, actions + 1
    return actions


class Reviewer:
    """Accepts the sure tracks in bulk, works through the queue while that finds bubbles, clicks on
    what is still wrong, rejects the rest, and last mends single points."""

    def __init__(self, notes, guide, truth):
        self.notes, self.guide, self.truth = notes, guide, truth
        self.actions = Counter()
        self._rescore()

    def review(self, patience=4):
        """Return the actions taken. `counts` is the score before the single points."""
        self._accept_in_bulk()
        self.actions["Q"] += 1
        queue, idle = ReviewQueue(self.notes, rank_tracks(self.notes)), 0
        while self.counts.f1 < TARGET and idle < patience and (doubt := queue.next()):
            found = self.counts.tp
            self._decide(doubt.track)
            idle = 0 if self.counts.tp > found + 1 else idle + 1
        self._reject_false_tracks()
        self._follow_misses()
        self.notes.reject(proposals(self.notes, region(self.notes)))
        self.actions["bulk"] += 1
        left = point_by_point(self.notes.table(), self.truth, self.notes.grid)
        return self.actions + Counter({"single points": left})

    def perfect(self, stop):
        """Mend every single point of the frames before `stop`, and mark those reviewed."""
        notes, truth = self.notes, between(self.truth, 0, stop)
        labels = notes.table(0, stop)
        hit, seen = pair_points(labels, truth, RADIUS * np.array(notes.grid.spacing))
        with notes.edit("Mend"):
            notes.reject(np.delete(labels["id"], hit))
            notes.create(truth.drop(index=truth.index[seen], columns="track"))
            mark_reviewed(notes, region(notes, 0, stop))

    def _accept_in_bulk(self):
        """Accept and follow the tracks above the lowest score at which 99.5% are right."""
        notes, labels = self.notes, self.notes.table(states=UNDECIDED)
        for cut in np.arange(10, 20) / 20:
            ids = proposals(notes, region(notes), cut, by_track=True)
            chosen = outcomes(labels[labels["id"].isin(ids)], self.truth, notes.grid)
            if count_outcomes(chosen).precision >= 0.995:
                break
        complete_tracks(notes, self.guide, ids)
        # Unfold the section, click the field, type three characters, press the button.
        self.actions["bulk"] += 6
        self._rescore()

    def _reject_false_tracks(self):
        labels = self.notes.table(details=["track"])
        rows = self.rows.merge(labels)
        harm = rows["outcome"].map({Outcome.FP: 1, Outcome.TP: -1}).groupby(rows["track"]).sum()
        for track in harm[harm > 2].sort_values(ascending=False).index:
            if self.counts.f1 < TARGET:
                decide_track(self.notes, track, "rejected")
                self.actions["click, N"] += 2
                self._rescore()

    def _rescore(self):
        """Count the accepted labels alone, since the rest will be rejected."""
        self.rows = outcomes(
            self.notes.table(states=[ACCEPTED], details=[]), self.truth, self.notes.grid
        )
        self.counts = count_outcomes(self.rows)
        return self.counts.fp + self.counts.fn

    def _decide(self, track):
        """Press Y if the strip's rings are mostly on bubbles, or else Shift+Y or N."""
        labels = track_labels(self.notes, track)
        traced = trace(self.guide, labels)
        if self._surplus(pd.concat([labels, traced])) > max(self._surplus(labels), 0):
            key = "Y"
            complete_track(self.notes, track, traced)
        else:
            key = "Shift+Y" if self._surplus(labels) > 0 else "N"
            decide_track(self.notes, track, "rejected" if key == "N" else "accepted")
        self.actions[key] += 1
        self._rescore()

    def _surplus(self, points):
        counts = count_outcomes(outcomes(points, self.truth, self.notes.grid))
        return counts.tp - counts.fp

    def _follow_misses(self):
        """Shift+click the bubbles that lack most labels; undo where that makes things worse."""
        tried = set()
        while self.counts.f1 < TARGET:
            missed = self.rows[self.rows["outcome"] == Outcome.FN].merge(self.truth)
            sizes = missed[~missed["track"].isin(tried)]["track"].value_counts()
            if sizes.empty or sizes.iloc[0] < 3:
                return
            tried.add(track := sizes.index[0])
            lacking = missed[missed["track"] == track].sort_values("frame")
            middle, errors = len(lacking) // 2, self.counts.fp + self.counts.fn
            frame, place = int(lacking["frame"].iloc[middle]), positions(lacking)[middle]
            follow_bubble(self.notes, self.guide, frame, place)
            self.actions["Shift+click"] += 1
            if self._rescore() > errors:
                self.notes.undo()
                self.actions["Ctrl+Z"] += 1
                self._rescore()


def with_echo(rec, shift=(5, 3)):
    """Give every scatterer a second image, as a reverberation does. No model trained on this."""
    frames = rec.read()
    echo = np.zeros_like(frames)
    echo[:, shift[0] :, shift[1] :] = frames[:, : -shift[0], : -shift[1]]
    return rec.replace(array=frames + 0.9 * echo, coherence=None)


def in_memory(rec):
    return rec.replace(array=rec.read(), identity=rec)
