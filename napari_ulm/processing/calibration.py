"""Measures the noise at each depth and a bubble's width, from a few frames."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_ulm.data.grid import Array
from napari_ulm.processing.detector import Detector, Signal, brightness

# Pixels of each depth that the noise is measured on.
SAMPLES = 1024
USUAL_WIDTH = 3.0
WIDEST = 24
# Smoothing by half a bubble's width removes most white noise and widens bubbles by only 12%.
FULL, LIGHT = 0.5, 0.2


def kind_of_signal(frames: Array) -> Signal:
    """Say how to turn these frames into bright spots."""
    if frames.dtype.kind == "c":
        return "magnitude"
    dark, bright = -float(frames.min()), float(frames.max())
    if dark <= 0:
        return "positive"
    lines = frames.reshape(*frames.shape[:2], -1)[:, :, :: frames.size // 2**14 | 1]
    lines = lines.swapaxes(0, 1).reshape(frames.shape[1], -1) / max(dark, bright)
    low, centre, high = np.sort(lines, axis=None)[(lines.size * np.r_[0.16, 0.5, 0.84]).astype(int)]
    spread = min(centre - low, high - centre)
    if abs(centre) > spread:
        return "positive"  # An offset or decibels: the sign means nothing.
    if any(np.vdot(lines[k:], lines[:-k]) < -0.4 * np.vdot(lines, lines) for k in range(1, 9)):
        return "envelope"  # Radio-frequency lines oscillate along depth.
    if dark < max(0.8 * bright, 6 * spread * max(dark, bright)):
        return "positive"
    # Dark spots are bubbles, unless they are the fainter ghosts that a filter leaves on their path.
    cubes = (frames / max(dark, bright)) ** 2 * frames
    return "positive" if cubes.sum() > 0.2 * np.abs(cubes).sum() else "magnitude"


def calibrate(frames: Array, signal: Signal, width: Array | None) -> Detector:
    """Return the detector for frames like these. `width` is in pixels, (z, y, x), or measured."""
    bright = brightness(frames, signal)
    # The tail of complex noise is known; that of magnitudes has to be told from their shape.
    skew = 0.5 if frames.dtype.kind == "c" else 1.0 if bright.min() >= 0 else 0.0
    full = _try(bright, np.full(3, USUAL_WIDTH) if width is None else width, FULL, skew)
    if width is None:
        measured = _width(full)
        if np.abs(measured / full.detector.width - 1).max() > 0.15:
            full = _try(bright, measured, FULL, skew)
    if len(full.peaks) < 2 * len(frames):
        return full.detector
    # Light smoothing is better where it parts more neighbours than it loses bubbles to the noise.
    light = _try(bright, full.detector.width, LIGHT, skew)
    t, z, y, x = _pixels(light.peaks, bright.shape).T
    confirmed = np.count_nonzero(full.smoothed[t, z, y, x] > full.detector.noise[1, z])
    better = confirmed > max(len(full.peaks), 0.95 * len(light.peaks))
    return light.detector if better else full.detector


class _Trial(NamedTuple):
    detector: Detector
    smoothed: Array
    peaks: Array


def _try(bright: Array, width: Array, smoothing: float, most_skew: float) -> _Trial:
    smoothed = Detector(width, smoothing, np.empty(0)).smoothed(bright)
    baseline, spread = _noise(smoothed, round(2 * width[0]))
    # A Rayleigh or folded distribution has a longer upper tail than its lower half suggests.
    skew = min(spread.sum() / (np.maximum(baseline, spread).sum() or 1), most_skew)
    margin = spread * np.interp(skew, [0, 0.5, 0.7], [5.5, 7.5, 12])
    top = float(smoothed.max() - baseline.min())
    # Without noise, what is left to reject is rounding and faint ripples.
    floor = 0.02 * top if spread.max() < 0.002 * top else 0
    floor = max(floor, _speck_height(bright) * (1 if smoothing == FULL else 1.6))
    noise = np.array([baseline, baseline + np.maximum(margin, floor + 1e-5 * np.abs(baseline))])
    detector = Detector(width, smoothing, noise)
    return _Trial(detector, smoothed, detector.peaks(bright))


def _pixels(peaks: Array, shape: tuple[int, ...]) -> Array:
    return np.asarray(np.clip(np.rint(peaks[:, :4]).astype(int), 0, np.array(shape) - 1))


def _noise(smoothed: Array, reach: int) -> tuple[Array, Array]:
    """Return at each depth the median of the noise, and how far below it the 16th centile lies."""
    count, depth = smoothed.shape[:2]
    rows = smoothed.reshape(count, depth, -1)
    rows = rows[:, :, :: count * rows.shape[2] // (2 * SAMPLES) | 1]
    if (outside := _outside(rows)).any():
        rows = np.where(outside, np.float32(np.inf), rows)
    rows = np.sort(rows.swapaxes(0, 1).reshape(depth, -1))
    rows = rows[:, :: max(rows.shape[1] // 128, 1)].astype(float)
    rows = rows[measured := np.isfinite(rows[:, 0])]
    row, kept = np.arange(len(rows)), np.isfinite(rows).sum(axis=1)
    # Bubbles only brighten, so use the lower half, and leave out what stands clear of it.
    for _ in range(5):
        median = rows[row, kept // 2]
        spread = median - rows[row, (0.16 * kept).astype(int)]
        kept = (rows <= (median + 3 * spread)[:, None]).sum(axis=1)
    if not len(rows):
        return np.zeros(depth), np.zeros(depth)
    # A vessel may fill a whole depth; its neighbours outvote it.
    reach = max(reach, depth // 16)
    both = np.pad([median, spread], ((0, 0), (reach, reach)), mode="edge")
    both = np.sort(sliding_window_view(both, 2 * reach + 1, axis=1))[..., reach]
    baseline, spread = (np.interp(np.arange(depth), np.flatnonzero(measured), v) for v in both)
    return baseline, spread


def _outside(frames: Array) -> Array:
    """Return the pixels around a sector. They are no measure of its noise, whatever their level.

    The black of a thresholded clip is, and there the other pixels are often black too.
    """
    still = (frames == frames[0]).all(axis=0)
    if len(frames) > 1 and 0 < still.sum() < still.size:
        level = np.median(frames[0][still])
        if (frames[:, ~still] == level).any(axis=0).mean() < 0.1:
            return np.asarray(still & (frames[0] == level))
    mostly_lit = np.count_nonzero(frames) > 0.25 * frames.size
    return np.asarray(~frames.any(axis=0) & mostly_lit)


def _speck_height(bright: Array) -> float:
    """Return how high single pixels of noise stand out of a picture that is cut off at black."""
    black = bright.min()
    lit = bright > black
    if np.count_nonzero(lit) > lit.size / 3:
        return 0.0
    inner = lit[:, 1:-1, :, 1:-1]
    beside = lit[:, :-2, :, 1:-1] | lit[:, 2:, :, 1:-1] | lit[:, 1:-1, :, :-2] | lit[:, 1:-1, :, 2:]
    specks = bright[:, 1:-1, :, 1:-1][inner & ~beside]
    common = len(specks) > max(0.15 * np.count_nonzero(inner), 0.002 * inner.size)
    return float(np.quantile(specks, 0.99) - black) if common else 0.0


def _width(trial: _Trial) -> Array:
    """Return the width at half height of the clearer peaks along each axis, less the smoothing."""
    detector, smoothed, peaks = trial
    shape, at, height = np.array(smoothed.shape), _pixels(peaks, smoothed.shape), peaks[:, -1]
    clear = height > 1.25 * np.diff(detector.noise, axis=0)[0, at[:, 1]]
    if not clear.any():
        return detector.width
    at = at[clear & (height >= 0.5 * np.sort(height[clear])[int(0.95 * clear.sum())])]
    at = at[:: len(at) // 64 + 1]
    # Lines from each peak outwards: (axis, direction, peak, step).
    steps = np.array([-1, 1])[:, None, None] * np.arange(WIDEST // 2 + 2)
    index = np.clip(at.T[1:, None, :, None] + steps, 0, shape[1:, None, None, None] - 1)
    strides = np.array(smoothed.strides) // smoothed.itemsize
    flat = (at @ strides)[:, None] + (index - at.T[1:, None, :, None]) * strides[
        1:, None, None, None
    ]
    lines = smoothed.ravel()[flat] - detector.noise[0][at[:, 1], None]
    lines = lines / np.maximum(lines[..., :1], 1e-300) - 0.5
    lines[..., -1] = np.minimum(lines[..., -1], -1e-9)
    outer = np.maximum((lines < 0).argmax(axis=-1, keepdims=True), 1)
    high, low = np.take_along_axis(lines, outer - 1, -1), np.take_along_axis(lines, outer, -1)
    widths = (outer - 1 + high / np.maximum(high - low, 1e-9))[..., 0].sum(axis=1)
    # Neighbours only widen a peak, so the narrower ones tell the truth.
    typical = np.sort(widths)[:, len(at) // 4]
    unsmoothed = np.sqrt(np.maximum(typical**2 - (FULL * detector.width) ** 2, 2**2))
    return np.where(shape[1:] > 2, np.minimum(unsmoothed, WIDEST), USUAL_WIDTH)
