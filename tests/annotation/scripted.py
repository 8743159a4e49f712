"""A scripted reviewer, who knows a simulation's truth and has the dock's keys and clicks.

Each key press or click is one action. Neither this reviewer nor the baseline pays for looking.
"""

from collections import Counter

import numpy as np
import pandas as pd

from napari_ulm.annotation.review import ReviewQueue, rank_tracks
from napari_ulm.annotation.tracing import trace
from napari_ulm.annotation.tracks import complete_track, decide_track, follow_bubble, track_labels
from napari_ulm.data.table import positions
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
    """Works through the queue while that pays, then follows what is missing, then mends points."""

    def __init__(self, notes, guide, truth):
        self.notes, self.guide, self.truth = notes, guide, truth
        self.actions = Counter()
        self._rescore()

    def review(self, patience=10):
        self.actions["Q"] += 1
        queue, idle = ReviewQueue(self.notes, rank_tracks(self.notes)), 0
        while self.counts.f1 < TARGET and idle < patience and (doubt := queue.next()):
            idle = 0 if self._decide(doubt.track) else idle + 1
        self._follow_misses()
        self.actions["single points"] += point_by_point(
            self.notes.table(), self.truth, self.notes.grid
        )
        return self.actions

    def _rescore(self):
        self.rows = outcomes(self.notes.table(details=[]), self.truth, self.notes.grid)
        self.counts = count_outcomes(self.rows)
        return self.counts.fp + self.counts.fn

    def _decide(self, track):
        """Press Y if the strip's rings are mostly on bubbles, or else Shift+Y or N."""
        errors = self.counts.fp + self.counts.fn
        labels = track_labels(self.notes, track)
        traced = trace(self.guide, labels)
        if self._surplus(pd.concat([labels, traced])) > max(self._surplus(labels), 0):
            key = "Y"
            complete_track(self.notes, track, traced)
        else:
            key = "Shift+Y" if self._surplus(labels) > 0 else "N"
            decide_track(self.notes, track, "rejected" if key == "N" else "accepted")
        self.actions[key] += 1
        return self._rescore() < errors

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
