"""Finds peaks in frames, once a bubble's width and the noise are known."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from napari_ulm.data.grid import Array

Signal = Literal["positive", "magnitude", "envelope"]

# Full width at half maximum over the standard deviation of a Gaussian.
FWHM = 2.355
FITS = ("radial", "centroid", "gaussian")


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

    def peaks(self, frames: Array, fit: str = "radial") -> Array:
        """Return rows of frame, z, y, x in pixels, the peak's value and its smoothed height."""
        from napari_ulm.processing.peak_kernels import locate

        taps, size = self._windows(frames.shape[1:])
        noise, method = self.noise.astype(np.float32), FITS.index(fit)
        room = frames.size // 32 + 64
        while True:
            found = np.empty((room, 6))
            count = locate(
                frames,
                taps,
                noise,
                size,
                self.width,
                method,
                self.raw_gate,
                self.side_lobes,
                found,
            )
            if count >= 0:
                return found[:count].copy()
            room *= 4

    def smoothed(self, frames: Array) -> Array:
        """Return the frames in which `peaks` looks."""
        from napari_ulm.processing.peak_kernels import smooth

        taps, size = self._windows(frames.shape[1:])
        out = np.empty(frames.shape, np.float32)
        for frame, image in zip(frames, out, strict=True):
            smooth(frame, taps, size[2], image)
        return out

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
