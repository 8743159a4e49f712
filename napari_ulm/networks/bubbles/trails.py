"""Following the best short paths further, along curves, to tell faint bubbles from chance.

A search of all curves of 25 frames is out of reach. But a bubble's best 9 frames usually stand
out, so only those are extended. A trail is three straight legs between four knots.
"""

import math
from functools import cache

import numpy as np

from napari_ulm.data.grid import Array
from napari_ulm.networks.bubbles.paths import LEG, lattice
from napari_ulm.processing.compiled import inner, kernel

REACH = 3 * LEG // 2  # frames that a trail spans on each side of its seed
DRAWN = LEG  # and those in which it is drawn; its ends are too unsure
DRAWN_FRAMES = slice(REACH - DRAWN, REACH + DRAWN + 1)
SEEDS = {2: 0.012, 3: 0.004}  # for each cell of a frame
TURN, TURN_STEP = 4.5, 2.4  # pixels by which an outer leg may end off the straight line
STIFFNESS = 0.6  # the cost of a squared pixel of that, in noise powers
NUDGES = (1.0, 0.6)  # pixels by which the knots are then moved, while that helps
NOISE_LAG = 0.3  # what noise adds to the magnitude of a leg's autocorrelation, for each frame
VALUES = 5  # that `follow` gives for each drawn frame, after the position


def trail_channels(ndim: int) -> int:
    """The `VALUES`, the cell's share, the trails' agreement, and the offset to the trail."""
    return VALUES + 2 + ndim


def seed_cells(sums: Array) -> tuple[Array, ...]:
    """Return the indices of the highest peaks of one frame's `sums`."""
    tops = sums.copy()
    for axis in range(sums.ndim):
        out = np.moveaxis(tops, axis, 0)
        pairs = np.maximum(out[1:], out[:-1])
        out[1:] = pairs
        np.maximum(out[:-1], pairs, out=out[:-1])
    # The others keep their order too, because a partition is slow among equal values.
    peaks = np.where(sums == tops, sums, sums - 100).ravel()
    count = math.ceil(sums.size * SEEDS[sums.ndim])
    return np.unravel_index(np.sort(np.argpartition(peaks, -count)[-count:]), sums.shape)


def follow(field: Array, frame: int, cells: Array, velocity: Array) -> tuple[Array, Array]:
    """Return the trails through `cells` (seed, axis) of one frame of `field` (t, *space).

    They are (seed, drawn frame, 3 + VALUES): a position (z, y, x) in pixels, and the evidence of
    the whole trail's power, of its phase, of the frames before and of those after; the speed.
    With them come their positions in all their frames, (seed, frame, axis).
    """
    ndim = field.ndim - 1
    knots = np.zeros((len(cells), 4, 3), np.float32)
    knots[:, 1:3, -ndim:] = 2 * cells[:, None] + velocity[:, None] * [[-LEG / 2], [LEG / 2]]
    powers, lags = np.empty((len(cells), 2 * REACH + 1), np.float32), np.empty(len(cells))
    volumes = field.reshape(len(field), *[1] * (3 - ndim), *field.shape[1:])
    _follow(volumes, frame - REACH, _turns(ndim), 3 - ndim, knots, powers, lags)

    between, sides = _weights()
    excess, trails = powers - 1, np.empty((len(cells), 2 * DRAWN + 1, 3 + VALUES), np.float32)
    places = between @ knots
    trails[..., :3] = places[:, DRAWN_FRAMES]
    trails[..., 3] = _evidence(excess.sum(1, keepdims=True) / math.sqrt(excess.shape[1]) - 3)
    trails[..., 4] = _evidence(lags[:, None] / math.sqrt(excess.shape[1]) - 4)
    trails[..., 5:7] = _evidence(np.einsum("nf,dsf->nds", excess, sides))
    trails[..., 7] = np.linalg.norm(knots[:, 2:3] - knots[:, 1:2], axis=-1) / LEG / 2
    return trails, places[..., -ndim:]


def draw_trails(trails: Array, own: slice, cells: tuple[int, ...]) -> Array:
    """Return (t, `trail_channels`, *cells) for the frames `own` of trails (t, seed, ...).

    Each cell describes the strongest trail that passes it.
    """
    ndim = len(cells)
    shape = (own.stop - own.start, trail_channels(3), *[1] * (3 - ndim), *cells)
    drawn = np.zeros(shape, np.float32)
    _draw(trails, own.start, drawn)
    return drawn[:, : trail_channels(ndim)].reshape(len(drawn), -1, *cells)


def _evidence(deviations: Array) -> Array:
    """Linear among the best that noise gives, and logarithmic far above."""
    return np.asarray(3 * np.log1p(np.maximum(deviations, 0) / 6))


@cache
def _turns(ndim: int) -> Array:
    return np.pad(lattice(TURN, TURN_STEP, ndim), [(0, 0), (3 - ndim, 0)]).astype(np.float32)


@cache
def _weights() -> tuple[Array, Array]:
    """Return each frame's weights of the knots, and each drawn one's of the frames on its sides."""
    drawn, frames = np.arange(-DRAWN, DRAWN + 1), np.arange(-REACH, REACH + 1)
    places = np.column_stack([np.interp(frames, frames[::LEG], knot) for knot in np.eye(4)])
    ahead = (frames - drawn[:, None, None]) * [[-1], [1]]
    sides = (ahead >= 0) * 0.8 ** np.abs(ahead)
    return places.astype("f"), (sides / np.linalg.norm(sides, axis=-1, keepdims=True)).astype("f")


@inner
def _leg(field: Array, first: int, knots: Array, leg: int, powers: Array) -> tuple[float, float]:
    """Write the powers along a leg; return their sum, and the magnitude of the autocorrelation."""
    total, lag, last, outside = 0.0, np.complex64(0), np.complex64(0), 0
    for step in range(LEG + 1):
        t, part = first + leg * LEG + step, np.float32(step / LEG)
        z = math.floor(knots[leg, 0] + part * (knots[leg + 1, 0] - knots[leg, 0]) + 0.5)
        y = math.floor(knots[leg, 1] + part * (knots[leg + 1, 1] - knots[leg, 1]) + 0.5)
        x = math.floor(knots[leg, 2] + part * (knots[leg + 1, 2] - knots[leg, 2]) + 0.5)
        value, power = np.complex64(0), 1.0  # what cannot be seen counts as noise
        frames, depth, height, width = field.shape
        if 0 <= t < frames and 0 <= z < depth and 0 <= y < height and 0 <= x < width:
            value = field[np.uint64(t), np.uint64(z), np.uint64(y), np.uint64(x)]
            power = value.real * value.real + value.imag * value.imag
        else:
            outside += 1
        powers[leg * LEG + step] = power
        total += power if 0 < step < LEG else power / 2  # two legs share a knot
        lag, last = lag + value * last.conjugate(), value
    return total, math.sqrt(lag.real * lag.real + lag.imag * lag.imag) + NOISE_LAG * outside


@inner
def _worth(field: Array, first: int, knots: Array, low: int, high: int, powers: Array) -> float:
    """Return the worth of the legs `low:high`."""
    worth = 0.0
    for leg in range(low, high):
        total, lag = _leg(field, first, knots, leg, powers)
        worth += total + lag
    return worth


@inner
def _bending(knots: Array) -> float:
    total = 0.0
    for knot in range(1, 3):
        for axis in range(3):
            total += (knots[knot - 1, axis] - 2 * knots[knot, axis] + knots[knot + 1, axis]) ** 2
    return STIFFNESS * total


@inner
def _polish(field: Array, first: int, knots: Array, skip: int, flat: int, powers: Array) -> None:
    """Nudge each knot along each axis, leaving out `skip` knots at each end and `flat` axes."""
    for nudge in NUDGES:
        for knot in range(skip, 4 - skip):
            low, high = max(knot - 1, skip), min(knot + 1, 3 - skip)
            best = _worth(field, first, knots, low, high, powers) - (1 - skip) * _bending(knots)
            for axis in range(flat, 3):
                was = knots[knot, axis]
                for move in (nudge, -nudge):
                    knots[knot, axis] = was + move
                    worth = _worth(field, first, knots, low, high, powers)
                    worth -= (1 - skip) * _bending(knots)
                    if worth > best:
                        best = worth
                        break
                    knots[knot, axis] = was


@inner
def _extend(field: Array, first: int, knots: Array, turns: Array, powers: Array) -> None:
    """Put each outer knot at the best of the `turns` off the middle leg's line."""
    for side in range(2):
        end, leg, best, chosen = 3 * side, 2 * side, -1e30, 0
        for trial in range(len(turns) + 1):
            turn = trial if trial < len(turns) else chosen  # the last puts the best one back
            cost = 0.0
            for axis in range(3):
                straight = 2 * knots[1 + side, axis] - knots[2 - side, axis]
                knots[end, axis] = straight + turns[turn, axis]
                cost += 0.6 * STIFFNESS * turns[turn, axis] ** 2  # the polish will spread the bend
            worth = _worth(field, first, knots, leg, leg + 1, powers)
            if worth - cost > best:
                best = worth - cost
                chosen = turn


@kernel
def _follow(
    field: Array, first: int, turns: Array, flat: int, seeds: Array, powers: Array, lags: Array
) -> None:
    for n in range(len(seeds)):
        for skip in range(1, -1, -1):
            if skip == 0:
                _extend(field, first, seeds[n], turns, powers[n])
            _polish(field, first, seeds[n], skip, flat, powers[n])
        lags[n] = 0
        for leg in range(3):
            lags[n] += _leg(field, first, seeds[n], leg, powers[n])[1]


@kernel
def _draw(trails: Array, start: int, drawn: Array) -> None:
    for t in range(len(drawn)):
        out = drawn[t]
        for source in range(max(start + t - DRAWN, 0), min(start + t + DRAWN + 1, len(trails))):
            for seed in range(trails.shape[1]):
                trail = trails[source, seed, start + t - source + DRAWN]
                for corner in range(8):
                    z = math.floor((trail[0] - 0.5) / 2) + corner // 4
                    y = math.floor((trail[1] - 0.5) / 2) + corner // 2 % 2
                    x = math.floor((trail[2] - 0.5) / 2) + corner % 2
                    if not (
                        0 <= z < out.shape[1] and 0 <= y < out.shape[2] and 0 <= x < out.shape[3]
                    ):
                        continue
                    dz, dy, dx = (
                        trail[0] - 2 * z - 0.5,
                        trail[1] - 2 * y - 0.5,
                        trail[2] - 2 * x - 0.5,
                    )
                    share = (1 - abs(dz) / 2) * (1 - abs(dy) / 2) * (1 - abs(dx) / 2)
                    out[VALUES + 1, z, y, x] += share * min(trail[3], 3) / 3
                    if trail[3] + trail[4] / 2 > out[0, z, y, x] + out[1, z, y, x] / 2:
                        for value in range(VALUES):
                            out[value, z, y, x] = trail[3 + value]
                        out[VALUES, z, y, x] = 3 * share
                        out[VALUES + 2, z, y, x] = dx
                        out[VALUES + 3, z, y, x] = dy
                        out[VALUES + 4, z, y, x] = dz
