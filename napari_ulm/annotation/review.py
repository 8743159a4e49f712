"""The review queue: undecided tracks, those with the most to put right first."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from napari_ulm.annotation.regions import inside, reviewed
from napari_ulm.annotation.schema import BUBBLES, FAINT, PROPOSED, STATES, UNDECIDED
from napari_ulm.annotation.store import Annotations
from napari_ulm.data.grid import Array
from napari_ulm.data.progress import Progress, quiet
from napari_ulm.data.table import positions

JUMP = 2.5
"""A change of velocity, in voxels a frame, that a bubble seldom makes and a wrong link does."""
EDGE = 4
"""Within this many voxels of the border, a track may end because its bubble has left."""


@dataclass(frozen=True)
class Doubt:
    """A track worth a look, the frame to look at, and why."""

    track: int
    frame: int
    reason: str


class ReviewQueue:
    """Walks through the result of `rank_tracks`, and skips the tracks decided since."""

    def __init__(self, notes: Annotations, ranked: pd.DataFrame) -> None:
        self._notes, self._ranked = notes, ranked
        self.place = -1

    def __len__(self) -> int:
        return len(self._ranked)

    def next(self) -> Doubt | None:
        """Go to the next track that is still undecided; at the end, to those that were skipped."""
        for step in range(1, len(self) + 1):
            place = (self.place + step) % len(self)
            if self._notes.holds(self._at(place).track, UNDECIDED):
                self.place = place
                return self._at(place)
        return None

    def previous(self) -> Doubt | None:
        """Go back one track, decided or not."""
        for place in range(self.place - 1, -1, -1):
            if self._notes.holds(self._at(place).track, STATES):
                self.place = place
                return self._at(place)
        return None

    def return_to(self, track: int) -> Doubt | None:
        """Make `track` the current one, as when its decision is undone."""
        places = np.flatnonzero(self._ranked["track"] == track)
        if not len(places):
            return None
        self.place = int(places[0])
        return self._at(self.place)

    def _at(self, place: int) -> Doubt:
        track, frame, reason = (self._ranked[c].iat[place] for c in ("track", "frame", "reason"))
        return Doubt(int(track), int(frame), str(reason))


def rank_tracks(
    notes: Annotations, start: int = 0, stop: int | None = None, progress: Progress = quiet
) -> pd.DataFrame:
    """Return `track`, `frame`, `doubt` and `reason` of the undecided tracks, highest doubt first.

    Doubt is a rough count of the labels that a look would put right.
    """
    stop = notes.subject.frames if stop is None else stop
    labels = _read(notes, start, stop, progress)
    if labels.empty:
        return pd.DataFrame({"track": [], "frame": [], "doubt": [], "reason": []})
    causes = _causes(notes, labels, start, stop)
    by_track = causes.groupby(labels["track"])
    totals = by_track.sum()
    missed = (labels["state"] == FAINT).groupby(labels["track"]).all()
    worst = causes.sum(axis=1).groupby(labels["track"]).idxmax()
    ranked = pd.DataFrame(
        {
            "frame": labels["frame"].to_numpy()[worst.to_numpy()],
            "doubt": totals.sum(axis=1),
            "reason": totals.idxmax(axis=1).mask(missed, "likely miss"),
        }
    )
    ranked.loc[ranked["doubt"] == 0, "reason"] = "no doubt"
    undecided = labels["state"].isin(UNDECIDED).groupby(labels["track"]).any()
    return ranked[undecided].sort_values("doubt", ascending=False, kind="stable").reset_index()


def _read(notes: Annotations, start: int, stop: int, progress: Progress) -> pd.DataFrame:
    states, details = (*BUBBLES, FAINT), ["track", "state", "score"]
    pages = [
        notes.table(*page, states=states, details=details)
        for page in notes.pages(start, stop, progress)
    ]
    labels = pd.concat(pages, ignore_index=True)
    settled = (labels["state"] == FAINT) & inside(labels, reviewed(notes))
    return labels[~settled].sort_values("track", kind="stable", ignore_index=True)


def _causes(notes: Annotations, labels: pd.DataFrame, start: int, stop: int) -> pd.DataFrame:
    """Return, for each label, its share of each cause of doubt."""
    frame, track = labels["frame"].to_numpy(), labels["track"].to_numpy()
    index = notes.grid.to_index(positions(labels))
    first = np.r_[True, track[1:] != track[:-1]]
    last = np.roll(first, -1)
    elapsed = np.where(first, 1, np.maximum(frame - np.roll(frame, 1), 1))
    velocity = (index - np.roll(index, 1, axis=0)) / elapsed[:, None]
    turn = np.linalg.norm(velocity - np.roll(velocity, -1, axis=0), axis=1)
    length = labels.groupby("track")["frame"].transform("size").to_numpy()

    # A bubble that vanishes in mid-field is most likely still there, all the more after a long run.
    pauses = np.array([start, *notes.subject.breaks, stop])
    loose = first & ~np.isin(frame, pauses) | last & ~np.isin(frame + 1, pauses)
    margin = np.minimum(EDGE, np.array(notes.grid.shape) // 4)
    loose &= ((index >= margin) & (index <= np.array(notes.grid.shape) - 1 - margin)).all(axis=1)

    proposed, faint = (labels["state"].to_numpy() == state for state in (PROPOSED, FAINT))
    return pd.DataFrame(
        {
            "middling score": proposed * _uncertainty(labels["score"]) / np.sqrt(length),
            "gaps": elapsed - 1.0 + faint,
            "jumps": 2.0 * (~first & ~last & (turn > JUMP)),
            "loose ends": loose * np.sqrt(np.minimum(length - 1, 25)),
        }
    )


def _uncertainty(score: "pd.Series[float]") -> Array:
    """Return 1 for a score at the cut and 0 for a sure one; scores not in 0..1 go by their rank."""
    sure = 2 * score - 1 if score.min() >= 0 and score.max() <= 1 else score.rank(pct=True)
    return np.asarray(1 - sure.abs().fillna(1))
