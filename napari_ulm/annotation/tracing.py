"""Finds a bubble in the frames where its track has no label: in gaps, and beyond both ends."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import numpy as np
import pandas as pd

from napari_ulm.annotation.snapping import find_peak
from napari_ulm.data.grid import Array
from napari_ulm.data.progress import Progress, part, quiet
from napari_ulm.data.recording import Recording
from napari_ulm.data.settings import CheckedFields, Setting
from napari_ulm.data.table import make_points, positions

Course = dict[int, Array]
"""The bubble's place, in voxels, in each frame where it is known."""


@dataclass(frozen=True)
class Reach(CheckedFields):
    """How far snapping, linking and following look."""

    radius: Annotated[
        float, Setting("Two marks this close are one bubble", "voxels", gt=0, le=30)
    ] = 3.0
    max_step: Annotated[
        float, Setting("The farthest that a bubble moves in one frame", "voxels", gt=0, le=30)
    ] = 4.0
    max_gap: Annotated[
        int, Setting("A followed bubble may fade for this long", "frames", ge=0, le=50)
    ] = 12


USUAL_REACH = Reach()
SAME_PEAK = 1.5
"""Voxels within which two snapped points mark the same peak."""
MEMORY = 8
"""The last points whose straight line says where to look next."""
FAINT_SHARE = 0.25
"""A peak of this share of the track's usual height is no evidence either way."""
MAX_FOLLOWED = 1000
"""Frames followed each way in one go; a stuck bubble would otherwise be followed for ever."""


def trace_gaps(rec: Recording, track: pd.DataFrame) -> pd.DataFrame:
    """Return points for the frames that `track` skips: on its path, at the peak if there is one."""
    return _points(rec, _gaps(rec, _course(rec, track)))


def trace(
    rec: Recording, track: pd.DataFrame, reach: Reach = USUAL_REACH, progress: Progress = quiet
) -> pd.DataFrame:
    """Return the points that `track`, one point or more, lacks: its gaps, and all before and after.

    `rec` should show bubbles as peaks: a filtered recording, or the network's output.
    """
    known = _course(rec, track)
    sampled = list(known)[:: max(1, len(known) // 5)]
    peaks = [find_peak(rec.read(t, t + 1)[0], known[t], SAME_PEAK) for t in sampled]
    level = float(np.median([peak.height if peak else 0.0 for peak in peaks]))
    course = dict(known)
    _follow(rec, course, +1, level, reach, part(progress, 0, 0.5))
    _follow(rec, course, -1, level, reach, part(progress, 0.5, 1))
    course |= _gaps(rec, course)
    return _points(rec, {t: place for t, place in course.items() if t not in known})


def _follow(
    rec: Recording, course: Course, way: int, level: float, reach: Reach, progress: Progress
) -> None:
    """Extend `course` in place, forward (+1) or back (-1) in time.

    Bright peaks on the expected path add to the evidence and empty frames take from it. Only what
    leads up to its highest value is kept, so a speck of clutter beyond the end is not.
    """
    found = {t: course[t] for t in sorted(course)[::way][-MEMORY:]}
    end = [*found][-1]
    first, stop = rec.run_at(end)
    frames = range(end + way, stop if way > 0 else first - 1, way)[:MAX_FOLLOWED]
    evidence = best = 0.0
    for done, t in enumerate(frames):
        progress(done / len(frames))
        recent = [*found][-MEMORY:]
        away = abs(t - recent[-1])
        expected, radius = found[recent[-1]], reach.max_step + 0.5
        if len(recent) > 1:
            places = [found[known] for known in recent]
            expected = np.polyfit(np.subtract(recent, t), places, 1)[1]
            radius = reach.radius * (0.4 + 0.1 * away + 0.6 / len(recent))
        if away > reach.max_gap + 1 or not rec.grid.contains(rec.grid.to_mm(expected)):
            return
        frame = rec.read(t, t + 1)[0]
        peak = find_peak(frame, expected, radius)
        if peak and peak.height >= max(0.2 * level, _noise_ceiling(frame)):
            found[t] = peak.place
            # One far brighter than the track is most likely another bubble.
            share = peak.height / (level or peak.height)
            evidence += min(share, 1.0, 2 / share) - FAINT_SHARE
        else:
            evidence -= FAINT_SHARE
        if evidence > best:
            best = evidence
            course |= found
        elif evidence < best - (reach.max_gap + 1) * FAINT_SHARE:
            return


def _noise_ceiling(frame: Array) -> float:
    """Return a height that the background seldom reaches."""
    sample = np.abs(frame.ravel()[:: max(1, frame.size // 4001) | 1])
    median = np.median(sample)
    return float(median + 6 * np.median(np.abs(sample - median)))


def _gaps(rec: Recording, course: Course) -> Course:
    frames = sorted(course)
    filled = {}
    for before, after in pairwise(frames):
        if any(before < pause <= after for pause in rec.breaks):
            continue
        for t in range(before + 1, after):
            share = (t - before) / (after - before)
            expected = course[before] * (1 - share) + course[after] * share
            frame = rec.read(t, t + 1)[0]
            peak = find_peak(frame, expected, SAME_PEAK)
            filled[t] = peak.place if peak and peak.height > _noise_ceiling(frame) else expected
    return filled


def _course(rec: Recording, track: pd.DataFrame) -> Course:
    return dict(zip(track["frame"].tolist(), rec.grid.to_index(positions(track)), strict=True))


def _points(rec: Recording, course: Course) -> pd.DataFrame:
    frames = sorted(course)
    places = np.reshape([course[t] for t in frames], (-1, rec.grid.ndim))
    return make_points(frames, rec.grid.to_mm(places))
