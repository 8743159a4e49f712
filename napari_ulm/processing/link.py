"""From points to tracks."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pandas as pd

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array
from napari_ulm.data.progress import Progress, part, quiet
from napari_ulm.data.provenance import step
from napari_ulm.data.settings import Setting, checked
from napari_ulm.data.table import check_points, record_step, space_axes
from napari_ulm.processing.threads import in_threads

POINTS_AT_ONCE = 2**14
MAX_MM = 1e12
USUAL_SPEED = 100.0
MEASURED_POINTS = 4000
TOO_WIDE = "Each point has too many neighbours within reach; lower max_speed or check the units."

FrameRate = Annotated[float, Setting("Frames a second", "Hz", gt=0)]


class _Problem(NamedTuple):
    """Points sorted by frame, at (z, y, x), and the `gate` in mm for one frame's step."""

    frame: Array
    position: Array
    gate: float
    max_gap: int
    breaks: list[int]


@checked
def link(
    points: pd.DataFrame,
    frame_rate: FrameRate,
    max_speed: Annotated[
        float | None,
        Setting(
            "Fastest a bubble may move; automatic is 100, or more if they plainly do", "mm/s", gt=0
        ),
    ] = None,
    max_gap: Annotated[int, Setting("Frames a bubble may be missing", "frames", ge=0, le=50)] = 0,
    min_length: Annotated[int, Setting("Fewest points in a track", "points", ge=1)] = 2,
    method: Annotated[
        Literal["optimal", "trackpy"], Setting("Optimal assignment, or trackpy", advanced=True)
    ] = "optimal",
    *,
    breaks: Sequence[int] | None = None,
    progress: Progress = quiet,
) -> pd.DataFrame:
    """Return the points that form tracks, with their other columns, by `track` and then `frame`.

    No track crosses one of `breaks`, which by default are those that the points record.
    """
    from napari_ulm.processing.link_kernels import follow

    check_points(points, allow_empty=True)
    breaks = sorted(points.attrs.get("breaks", ()) if breaks is None else breaks)
    frame = points["frame"].to_numpy(np.int64)
    order = np.argsort(frame, kind="stable") if (frame[1:] < frame[:-1]).any() else None
    frame = frame if order is None else frame[order]
    position = np.zeros((len(frame), 3))
    for axis in space_axes(points):
        position[:, "zyx".index(axis)] = points[axis].to_numpy(float)
    position = position if order is None else position[order]
    if len(frame) and max(position.max(), -position.min()) > MAX_MM:
        raise UlmError(
            f"A position is too large, over {MAX_MM:g} mm; remove it or check the units."
        )

    after, before = np.full((2, len(frame)), -1)
    max_speed = max_speed or _usual_speed(frame, position, frame_rate)
    gate = min(max(max_speed / frame_rate, 1 / MAX_MM), MAX_MM)
    linker = _link_optimally if method == "optimal" else _link_with_trackpy
    if len(frame):
        linker(_Problem(frame, position, gate, max_gap, breaks), after, before, progress)
    rows, track = np.empty((2, len(frame)), np.int64)
    count = follow(after, before, min_length, rows, track)
    rows = rows[:count] if order is None else order[rows[:count]]

    # Velocities belong to the links that these replace.
    kept = [name for name in points if name not in ("track", "vz", "vy", "vx")]
    columns = {name: points[name].array.take(rows) for name in kept}
    tracks = pd.DataFrame(columns | {"track": track[:count]}, copy=False)
    if tracks["frame"].dtype != np.int64:
        tracks["frame"] = tracks["frame"].astype(np.int64)
    made = step("link", max_speed=max_speed, max_gap=max_gap, min_length=min_length, method=method)
    record_step(tracks, points, made).attrs |= {"frame_rate": frame_rate, "breaks": tuple(breaks)}
    progress(1.0)
    return tracks


def _usual_speed(frame: Array, position: Array, frame_rate: float) -> float:
    """Return a gate in mm/s, from the first points that are each other's nearest a frame apart."""
    from scipy.spatial import KDTree

    frame, position = frame[:MEASURED_POINTS], position[:MEASURED_POINTS]
    if len(frame) < 20:
        return USUAL_SPEED
    apart = 2 * float(np.linalg.norm(np.ptp(position, axis=0))) or 1.0
    now, then = (np.column_stack([(frame + shift) * apart, position]) for shift in (0, 1))
    tree = KDTree(now)
    steps, later = map(np.asarray, tree.query(then, distance_upper_bound=apart * 0.75))
    earlier = np.r_[KDTree(then).query(now)[1], -1]
    steps = steps[earlier[later] == np.arange(len(frame))]
    neighbours = np.asarray(tree.query(now, k=2)[0])[:, 1]
    # Among unrelated points, such steps are about two thirds of the distance between neighbours.
    if len(steps) < len(frame) / 2 or np.median(steps) > 0.45 * np.median(neighbours):
        return USUAL_SPEED
    return max(USUAL_SPEED, float(f"{1.6 * np.quantile(steps, 0.75) * frame_rate:.2g}"))


def _link_optimally(problem: _Problem, after: Array, before: Array, progress: Progress) -> None:
    """Link neighbouring frames, then what is still free across ever longer gaps."""
    from napari_ulm.processing.link_kernels import link_frames

    frame, position, gate, max_gap, breaks = problem
    edges = np.r_[0, np.flatnonzero(frame[1:] != frame[:-1]) + 1, len(frame)]
    times = frame[edges[:-1]]
    run = np.searchsorted(breaks, times, side="right")
    for lag in range(1, max_gap + 2):
        later = np.minimum(np.searchsorted(times, times + lag), len(times) - 1)
        now = np.flatnonzero((times[later] == times + lag) & (run[later] == run))
        pairs = np.column_stack(
            [edges[now], edges[now + 1], edges[later[now]], edges[later[now] + 1]]
        )
        # Each pair of frames has its own ends and starts, so batches never write to one place.
        batches = np.split(pairs, np.flatnonzero(np.diff(pairs[:, 0] // POINTS_AT_ONCE)) + 1)
        tasks = (partial(link_frames, position, b, gate * lag, after, before) for b in batches)
        report = part(progress, (lag - 1) / (max_gap + 1), lag / (max_gap + 1))
        for done, solved in enumerate(in_threads(tasks)):
            if not solved:
                raise UlmError(TOO_WIDE)
            report(done / len(batches))


def _link_with_trackpy(problem: _Problem, after: Array, before: Array, progress: Progress) -> None:
    from trackpy import SubnetOversizeException
    from trackpy.linking import Linker

    frame, position, gate, max_gap, breaks = problem
    # trackpy takes frames one by one, so it starts afresh where no link can cross.
    run = np.searchsorted(breaks, frame, side="right")
    cuts = np.flatnonzero((np.diff(frame) > max_gap + 1) | (np.diff(run) > 0)) + 1
    for first, last in pairwise([0, *cuts, len(frame)]):
        linker = Linker(gate, memory=max_gap)
        edges = np.searchsorted(frame, np.arange(frame[first], frame[last - 1] + 2))
        ids: list[int] = []
        for t, (a, b) in enumerate(pairwise(edges)):
            progress(a / len(frame))
            try:
                (linker.next_level if t else linker.init_level)(position[a:b], t)
            except SubnetOversizeException:
                raise UlmError(
                    "These frames are too crowded for trackpy; use the optimal method."
                ) from None
            ids += linker.particle_ids
        rows = first + np.argsort(ids, kind="stable")
        same = np.flatnonzero(np.diff(np.sort(ids)) == 0)
        after[rows[same]], before[rows[same + 1]] = rows[same + 1], rows[same]
