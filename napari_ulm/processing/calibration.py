"""Measures the noise at each depth and a bubble's width, from a few frames."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_ulm.data.grid import Array
from napari_ulm.processing.detector import SMOOTHING, Detector, Signal, brightness

# Pixels of each depth that the noise is measured on.
SAMPLES = 1024
USUAL_WIDTH = 3.0
WIDEST = 24


def kind_of_signal(frames: Array) -> Signal:
    """Say how to turn these frames into bright spots."""
    if frames.dtype.kind == "c":
        return "magnitude"
    if frames.min() >= 0:
        return "positive"
    centre, spread = np.median(frames), 1.48 * np.median(np.abs(frames - np.median(frames)))
    if abs(centre) > spread:
        return "positive"  # An offset or decibels: the sign means nothing.
    scaled = frames / np.abs(frames).max()
    if any(np.vdot(scaled[:, k:], scaled[:, :-k]) < -0.4 * np.vdot(scaled, scaled) for k in _LAGS):
        return "envelope"  # Radio-frequency lines oscillate along depth.
    # Filtering magnitudes leaves a dark ghost on either side of a bubble, up to half as strong.
    dark, bright = -frames.min(), frames.max()
    return "magnitude" if dark > 0.8 * bright and dark > 6 * spread else "positive"


_LAGS = (1, 2, 3, 4, 6)


def calibrate(frames: Array, signal: Signal, width: Array | None, sensitivity: float) -> Detector:
    """Return the detector for frames like these. `width` is in pixels, (z, y, x), or measured."""
    bright = brightness(frames, signal)
    start = np.full(3, USUAL_WIDTH) if width is None else width
    detector, smoothed = _with_noise(bright, start, sensitivity)
    if width is None:
        measured = _width(smoothed, detector)
        if np.abs(measured / start - 1).max() > 0.15:
            detector, _ = _with_noise(bright, measured, sensitivity)
    return detector


def _with_noise(bright: Array, width: Array, sensitivity: float) -> tuple[Detector, Array]:
    detector = Detector(width, np.empty(0))
    smoothed = detector.smoothed(bright)
    baseline, spread = _noise(smoothed, round(2 * width[0]))
    # A Rayleigh or folded distribution has a longer upper tail than its lower half suggests.
    skew = np.median(spread / np.maximum(baseline, spread + 1e-300)) if bright.min() >= 0 else 0
    margin = spread * np.interp(skew, [0, 0.5, 0.7], [5.5, 7.5, 11]) / sensitivity
    top = float((smoothed.max(axis=(0, 2, 3)) - baseline).max())
    # Without noise, what is left to reject is rounding and faint ripples.
    floor = 0.02 * top / sensitivity if spread.max() < 0.002 * top else 0
    margin = np.maximum(margin, floor + 1e-5 * np.abs(baseline))
    return replace(detector, noise=np.array([baseline, baseline + margin])), smoothed


def _noise(smoothed: Array, reach: int) -> tuple[Array, Array]:
    """Return at each depth the median of the noise, and how far below it the 16th centile lies."""
    count, depth = smoothed.shape[:2]
    rows = smoothed.reshape(count, depth, -1)
    rows = rows[:, :, :: count * rows.shape[2] // (2 * SAMPLES) | 1]
    if 0.25 * rows.size < np.count_nonzero(rows) < rows.size:
        # Zeros around a sector are no measure of its noise; in a thresholded clip they are.
        rows = np.where(rows.any(axis=0), rows, np.float32(np.inf))
    rows = np.sort(rows.swapaxes(0, 1).reshape(depth, -1))
    rows = rows[:, :: max(rows.shape[1] // 256, 1)].astype(float)
    rows = rows[measured := np.isfinite(rows[:, 0])]
    row, kept = np.arange(len(rows)), np.isfinite(rows).sum(axis=1)
    # Bubbles only brighten, so use the lower half, and leave out what stands clear of it.
    for _ in range(6):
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


def _width(smoothed: Array, detector: Detector) -> Array:
    """Return the width at half height of the clearer peaks along each axis, less the smoothing."""
    peaks = replace(detector, network=True).peaks(brightness(smoothed, "positive"))
    if len(peaks) < 2:
        return detector.width
    peaks = peaks[peaks[:, -1] >= 0.5 * np.sort(peaks[:, -1])[int(0.95 * len(peaks))]]
    peaks = peaks[:: len(peaks) // 128 + 1]
    shape = np.array(smoothed.shape)
    at = np.clip(np.rint(peaks[:, :4]).astype(int), 0, shape - 1)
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
    typical = np.sort(widths)[:, len(peaks) // 4]
    unsmoothed = np.sqrt(np.maximum(typical**2 - (SMOOTHING * detector.width) ** 2, 1.5**2))
    return np.where(shape[1:] > 2, np.minimum(unsmoothed, WIDEST), USUAL_WIDTH)
