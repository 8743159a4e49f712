"""Finds peaks in frames, once a bubble's width and the noise are known."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from napari_ulm.data.grid import Array

Signal = Literal["positive", "magnitude", "envelope"]

# Full width at half maximum over the standard deviation of a Gaussian.
FWHM = 2.355


def brightness(frames: Array, signal: Signal) -> Array:
    """Return frames (t, z, [y,] x) as float32 (t, z, y, x) in which bubbles are bright spots."""
    if signal == "envelope":
        from scipy.signal import hilbert

        frames = hilbert(frames, axis=1)
    frames = np.ascontiguousarray(frames if signal == "positive" else np.abs(frames), np.float32)
    frames = frames.reshape(*frames.shape[:2], -1, frames.shape[-1])
    frames.flags.writeable = False  # One compiled version serves every source.
    return frames


@dataclass(frozen=True)
class Detector:
    """`width` is a bubble's full width at half maximum in pixels, (z, y, x).

    Frames are smoothed by a Gaussian `smoothing` times that wide. `noise` is (baseline, threshold)
    at each depth, for the smoothed frame or, with `raw_gate`, for the frame as it is.
    """

    width: Array
    smoothing: float
    noise: Array
    raw_gate: bool = False
    side_lobes: bool = True

    def peaks(self, frames: Array, method: str = "radial", limit: int | None = None) -> Array:
        """Return rows of frame, z, y, x in pixels, the peak's value and its smoothed height."""
        from napari_ulm.processing.peak_kernels import AREA, COLUMNS, locate

        limit = min(limit or frames.size, frames.size)
        if method == "trackpy":
            rows = (self._by_trackpy(frames, t, limit) for t in range(len(frames)))
            return np.concatenate(list(rows))[:, :AREA]
        taps, size = self._windows(frames.shape[1:])
        noise = self.noise.astype(np.float32)
        fit = None if method == "radial" else method == "gaussian"
        room = frames.size // 32 + 64
        while True:
            found = np.empty((room, COLUMNS))
            flags = self.raw_gate, self.side_lobes
            count = locate(frames, taps, noise, size, self.width, fit, *flags, limit, found)
            if count >= 0:
                return found[:count, :AREA].copy()
            room *= 4

    def smoothed(self, frames: Array) -> Array:
        """Return the frames in which `peaks` looks."""
        from napari_ulm.processing.peak_kernels import smooth

        taps, size = self._windows(frames.shape[1:])
        out = np.empty(frames.shape, np.float32)
        for frame, image in zip(frames, out, strict=True):
            smooth(frame, taps, size[2], image)
        return out

    def _by_trackpy(self, frames: Array, t: int, limit: int) -> Array:
        """Return the features that trackpy finds in frame `t` and that pass our threshold."""
        import trackpy

        from napari_ulm.processing.peak_kernels import COLUMNS, SCORE, keep_brightest

        frame, image = frames[t], self.smoothed(frames[t : t + 1])[0]
        baseline, threshold = self.noise[:, :, None, None]
        passed = (frame if self.raw_gate else image) > threshold
        if not passed.any():
            return np.empty((0, COLUMNS))
        axes = [0, 1, 2] if frame.shape[1] > 1 else [0, 2]
        signal = np.maximum(image - baseline, 0)
        features = trackpy.locate(
            signal if len(axes) == 3 else signal[:, 0],
            diameter=tuple(np.maximum((2.2 * self.width[axes]).astype(int) | 1, 3)),
            separation=tuple(np.maximum(self.width[axes], 2)),
            preprocess=False,
            characterize=False,
            percentile=0,
        )
        found = np.ones((len(features), COLUMNS))
        found[:, [0, 2]] = t, 0
        found[:, np.add(axes, 1)] = features[["z", "y", "x"][-len(axes) :]].to_numpy(float)
        pixel = tuple(np.rint(found[:, 1:4]).astype(int).T)
        found[:, SCORE] = frame[pixel]
        found = found[passed[pixel]]
        return np.asarray(found[: keep_brightest(found, len(found), limit)])

    def _windows(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """Return the smoothing's taps, and by axis the fit's radius, the border and the reach."""
        sigma = self.width / FWHM * max(self.smoothing, 0.01)
        room = (np.array(shape) - 1) // 2
        reach = np.minimum(np.floor(2.2 * sigma + 0.5), room)
        radius = np.minimum(np.maximum(np.floor(0.4 * self.width + 0.5), 1), room)
        # Mirroring repeats the noise near an edge, which would raise false peaks there.
        border = np.minimum(np.maximum(np.floor(1.5 * sigma + 0.5), 1), room)
        offset = np.arange(reach.max() + 2)
        taps = np.exp(-0.5 * (offset / sigma[:, None]) ** 2) * (offset <= reach[:, None])
        taps /= 2 * taps.sum(axis=1, keepdims=True) - 1
        return taps.astype(np.float32), np.array([radius, border, reach], np.int64)
