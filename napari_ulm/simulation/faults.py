"""What localisation and linking do to the true paths of bubbles. Lengths are mm, times frames."""

import numpy as np

from napari_ulm.data.grid import Array, Grid
from napari_ulm.processing.raster import Points

MAX_GAP = 2  # missed frames that a track survives


def in_view(points: Points, grid: Grid) -> Points:
    """Keep the points inside `grid`; a bubble that comes back starts a new track."""
    z, x = points.position.T
    (top, left), (bottom, right) = grid.bounds
    kept = points[(z >= top) & (z < bottom) & (x >= left) & (x < right)]
    return _cut(kept, np.diff(kept.frame, prepend=0) > 1)


def displaced(
    points: Points,
    rng: np.random.Generator,
    error: float,
    wander: float,
    wander_frames: float,
    spikes: float,
) -> Points:
    """Add white `error`, a `wander` that lasts, and `spikes` several times their size."""
    if not (error or wander) or not len(points):
        return points
    n = len(points)
    noise = error * rng.standard_normal((n, 2))
    if wander:
        # Overlapping echoes pull a bubble aside for a while, and most where bubbles crowd.
        drift = _slow_noise(rng, (n, 2), wander_frames)
        drift += rng.uniform(0.3, 1.3) * _slow_noise(rng, (n, 2), 10 * wander_frames)
        strength = _crowding(points, 12 * wander) ** rng.uniform(0, 0.3)
        strength *= np.exp(0.35 * _slow_noise(rng, (n,), 4 * wander_frames))
        noise += 0.75 * wander * strength[:, None] * drift
    # Faint bubbles are located worse than bright ones.
    noise *= np.exp(rng.normal(-0.1, 0.3, points.track[-1] + 1))[points.track, None]
    hit = np.flatnonzero(rng.random(n) < spikes)
    noise[hit] += rng.normal(0, 4 * np.hypot(error, wander), (len(hit), 2))
    return Points(points.track, points.frame, points.position + noise)


def thinned(points: Points, rng: np.random.Generator, missed: float, grid: Grid) -> Points:
    """Drop the fraction `missed`: at random, for runs of frames, and in dim parts of the field."""
    if not missed or not len(points):
        return points
    waves = rng.normal(0, 10 / (max(grid.shape) * grid.spacing[0]), (2, 3)).astype(np.float32)
    dimness = np.sin(points.position.astype(np.float32) @ waves + rng.random(3, np.float32) * 7)
    faintness = rng.uniform(0.1, 0.7) * rng.standard_normal(len(points))
    faintness += _slow_noise(rng, (len(points),), rng.uniform(3, 40))
    faintness += rng.uniform(0, 1.5) * dimness.sum(axis=1)
    kept = points[faintness <= np.quantile(faintness, 1 - missed)]
    return _cut(kept, np.diff(kept.frame, prepend=0) > MAX_GAP + 1)


def broken(points: Points, rng: np.random.Generator, chance: float, grid: Grid) -> Points:
    """Cut links with this `chance` on average; linkers fail most where bubbles crowd."""
    if not chance or not len(points):
        return points
    risk = _crowding(points, 20 * grid.spacing[0]) ** rng.uniform(0, 1)
    return _cut(points, rng.random(len(points)) < chance * risk / risk.mean())


def with_false(
    points: Points, rng: np.random.Generator, ratio: float, error: float, grid: Grid
) -> Points:
    """Add about `ratio` false points for each true one, as short restless tracks.

    They are noise anywhere, side lobes beside true bubbles, and spots of residual tissue.
    """
    lengths = rng.geometric(1 / 4, round(ratio * len(points) / 4))
    if not (n := len(lengths)):
        return points
    source, error = points[rng.integers(len(points), size=n)], max(error, grid.spacing[0] / 2)
    anywhere = grid.to_mm(rng.random((n, 2)) * grid.shape)
    beside = source.position + rng.normal(0, 7 * error, (n, 2))
    spots = rng.choice(anywhere[: 1 + grid.size // 8000], n) + rng.normal(0, 2 * error, (n, 2))
    kind = rng.choice(3, (n, 1), p=rng.dirichlet([1, 1.5, 0.5]))
    track = np.arange(n).repeat(lengths)
    first = (lengths.cumsum() - lengths)[track]
    walk = rng.normal(0, 1.2 * error, (len(track), 2)).cumsum(axis=0)
    position = np.choose(kind, [anywhere, beside, spots])[track] + walk - walk[first]
    frame = source.frame[track] + np.arange(len(track)) - first
    return joined([points, Points(track, frame, position)[frame <= points.frame.max()]])


def mislinked(points: Points, rng: np.random.Generator, reach: float) -> Points:
    """Join a track that ends to the nearest that starts a frame later, within `reach`."""
    if not reach or not len(points):
        return points
    from scipy.spatial import KDTree

    first = np.flatnonzero(np.diff(points.track, prepend=-1))
    last = np.append(first[1:], len(points)) - 1
    starts = np.column_stack([points.frame[first] * 2 * reach, points.position[first]])
    ends = np.column_stack([(points.frame[last] + 1) * 2 * reach, points.position[last]])
    nearest = np.asarray(KDTree(starts).query(ends, distance_upper_bound=reach)[1])
    head = np.arange(len(first) + 1)
    shuffled = rng.permutation(len(first))
    head[nearest[shuffled]] = shuffled  # of the ends that claim one start, one wins
    head = head[:-1]
    while (head[head] != head).any():
        head = head[head]
    track = head.repeat(last - first + 1)
    order = np.argsort(track * (points.frame.max() + 1) + points.frame, kind="stable")
    return _cut(Points(track, points.frame, points.position)[order], np.zeros(len(points), bool))


def long_tracks(points: Points, shortest: int) -> Points:
    """Keep the tracks of at least `shortest` points."""
    return points[np.bincount(points.track)[points.track] >= shortest] if shortest > 1 else points


def joined(parts: list[Points]) -> Points:
    """Return the tracks of all `parts`, numbered apart."""
    if len(parts) == 1:
        return parts[0]
    offsets = np.cumsum([0, *(part.track.max(initial=0) + 1 for part in parts[:-1])])
    return Points(
        np.concatenate([part.track + n for part, n in zip(parts, offsets, strict=True)]),
        np.concatenate([part.frame for part in parts]),
        np.concatenate([part.position for part in parts]),
    )


def _crowding(points: Points, side: float) -> Array:
    """Return how many points share each one's square of this `side`, over the mean of that."""
    z, x = np.floor(points.position / side).astype(np.int64).T
    square = (z * 40503 + x) % 2**16
    crowd = np.bincount(square)[square]
    return np.asarray(crowd / crowd.mean())


def _cut(points: Points, before: Array) -> Points:
    starts = before | (np.diff(points.track, prepend=-1) != 0)
    return Points(starts.cumsum() - 1, points.frame, points.position)


def _slow_noise(rng: np.random.Generator, shape: tuple[int, ...], frames: float) -> Array:
    """Return smooth noise of unit variance that forgets itself in about `frames` rows."""
    from scipy.signal import lfilter

    a = np.exp(-2 / frames)
    gain = np.sqrt((1 - a * a) ** 3 / (1 + a * a))
    return np.asarray(lfilter([gain], [1, -2 * a, a * a], rng.standard_normal(shape[::-1])).T)
