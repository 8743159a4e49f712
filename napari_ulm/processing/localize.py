"""From filtered frames to the sub-pixel positions of bubbles."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import numpy as np
import pandas as pd

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array
from napari_ulm.data.progress import Progress, quiet
from napari_ulm.data.provenance import step
from napari_ulm.data.recording import Recording
from napari_ulm.data.settings import Setting, checked
from napari_ulm.data.table import make_points
from napari_ulm.processing import calibration
from napari_ulm.processing.detector import Detector, Signal, brightness
from napari_ulm.processing.threads import in_threads

# Noise and width are measured anew on fixed stretches, so any range of frames gives one answer.
STRETCH = 256
NETWORK_CUT = 0.5


@checked
def localize(
    rec: Recording,
    method: Annotated[
        Literal["radial", "centroid", "gaussian", "trackpy"],
        Setting("Radial symmetry, weighted centroid, Gaussian fit or trackpy's locate"),
    ] = "radial",
    threshold: Annotated[
        float | None,
        Setting("Lowest peak value; automatic follows the noise, or is 0.5 on a network's output"),
    ] = None,
    sensitivity: Annotated[
        float, Setting("Above 1 lowers the automatic threshold towards the noise", ge=0.01, le=100)
    ] = 1.0,
    width: Annotated[
        tuple[float, ...] | None,
        Setting("A bubble's width at half height, one or per axis", "pixels", advanced=True),
    ] = None,
    max_bubbles: Annotated[
        int | None, Setting("Keep only this many of each frame's brightest", ge=1, advanced=True)
    ] = None,
    *,
    start: int = 0,
    stop: int | None = None,
    progress: Progress = quiet,
) -> pd.DataFrame:
    """Return the bubbles of frames `start:stop` as points in mm; `score` is the peak's value."""
    start, stop, _ = slice(start, stop).indices(len(rec))
    pixels = None if width is None else _width_in_3d(width, rec.grid.ndim)

    def tasks() -> Iterator[Callable[[], Array]]:
        for begin, end in rec.chunks(STRETCH):
            if max(begin, start) >= min(end, stop):
                continue
            progress(max(begin - start, 0) / (stop - start))
            signal, detector = _prepare(rec, (begin, end), threshold, sensitivity, pixels)
            size = min(rec.chunk_frames, STRETCH // 2)
            for t in range(max(begin, start), min(end, stop), size):
                progress((t - start) / (stop - start))
                until = min(t + size, end, stop)
                yield partial(_find, rec, t, until, signal, detector, method, max_bubbles)

    found = np.concatenate([np.empty((0, 6)), *in_threads(tasks())])
    index = found[:, 1:4] if rec.grid.ndim == 3 else found[:, 1:4:2]
    points = make_points(found[:, 0], rec.grid.to_mm(index), score=found[:, 4])
    made = step(
        "localize",
        method=method,
        threshold=threshold,
        sensitivity=sensitivity,
        width=width and list(width),
        max_bubbles=max_bubbles,
    )
    history = (*rec.history, made)
    points.attrs = {"frame_rate": rec.frame_rate, "breaks": rec.breaks, "history": history}
    progress(1.0)
    return points


def _prepare(
    rec: Recording,
    stretch: tuple[int, int],
    threshold: float | None,
    sensitivity: float,
    width: Array | None,
) -> tuple[Signal, Detector]:
    """Return how to read the frames of `stretch`, and their detector."""
    depth = rec.grid.shape[0]
    if rec.is_enhanced:
        cut = NETWORK_CUT / sensitivity if threshold is None else threshold
        width = np.full(3, calibration.USUAL_WIDTH) if width is None else width
        noise = np.repeat([[0], [cut]], depth, axis=1)
        return "positive", Detector(width, 0, noise, side_lobes=False)
    sample = _sample(rec, stretch)
    signal = calibration.kind_of_signal(sample)
    detector = calibration.calibrate(sample, signal, width)
    baseline, level = detector.noise
    if threshold is None:
        noise = np.array([baseline, baseline + (level - baseline) / sensitivity])
    else:
        noise = np.array([np.minimum(baseline, threshold), np.full(depth, threshold)])
    return signal, replace(detector, noise=noise, raw_gate=threshold is not None)


def _sample(rec: Recording, stretch: tuple[int, int]) -> Array:
    """Return a few frames from the middle of `stretch`, or the nearest ones that are not blank."""
    count = min(calibration.SAMPLES * rec.grid.shape[0] // rec.grid.size + 1, 32)
    middle = max(min(sum(stretch) // 2 - count // 2, len(rec) - count), 0)
    steps = range((stretch[0] - middle) // count, -((middle - stretch[1]) // count))
    kept: list[Array] = []
    for first in sorted((middle + count * n for n in steps), key=lambda t: abs(t - middle)):
        frames = rec.read(max(first, 0), min(first + count, len(rec)))
        kept += [frame for frame in frames if (frame != frame.flat[0]).any()]
        if len(kept) >= count:
            break
    return np.stack(kept[:count]) if kept else frames


def _find(
    rec: Recording,
    start: int,
    stop: int,
    signal: Signal,
    detector: Detector,
    method: str,
    limit: int | None,
) -> Array:
    found = detector.peaks(brightness(rec.read(start, stop), signal), method, limit)
    found[:, 0] += start
    return found


def _width_in_3d(width: tuple[float, ...], ndim: int) -> Array:
    if len(width) not in (1, ndim) or not all(1 <= w <= 64 for w in width):
        raise UlmError(f"width needs one or {ndim} numbers from 1 to 64 pixels, not {width}.")
    return np.array([width[0], width[len(width) // 2], width[-1]])
