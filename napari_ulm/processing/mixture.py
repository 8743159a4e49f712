"""Bubbles and clutter, recorded apart, mixed as if their channels had been added."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_ulm.data.errors import UlmError
from napari_ulm.data.frames import ArraySource
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.recording import Recording
from napari_ulm.processing.beamform import channel_recording, coherence_factor, delay_and_sum
from napari_ulm.processing.probe import Probe

WINDOW = 11  # frames of the paper's high-pass filter


@dataclass(frozen=True)
class Mixture:
    """The filtered images (t, *space) of bubbles `a` and of clutter `b`.

    The coherence factor is not linear, so `powers` keeps the aperture's means of |a|², 2 Re(a b*)
    and |b|², from which it follows for every λ.
    """

    bubbles: Array
    clutter: Array
    powers: tuple[Array, Array, Array] | None

    @classmethod
    def of_channels(
        cls, bubbles: ArraySource, clutter: ArraySource, probe: Probe, grid: Grid
    ) -> "Mixture":
        """High-pass and beamform two sets of channels (t, element, sample), cut to one length."""
        a, b = (channel_recording(c, probe, grid, WINDOW) for c in (bubbles, clutter))
        if a.shape[2] != b.shape[2] or a.dtype != b.dtype:
            raise UlmError("Bubbles and clutter were sampled differently; record both alike.")
        parts = []
        for span in min(a, b, key=len).chunks(32):
            x, y = a.read(*span), b.read(*span)
            # Equal sizes keep the cross term, a difference of powers, clear of rounding.
            ratio = np.float32(y.std() / x.std() if x.any() and y.any() else 1)
            (p, aa), (q, bb), (_, both) = (
                delay_and_sum(c, probe, grid) for c in (x, y, x * ratio + y)
            )
            parts.append((p, q, aa, (both - aa * ratio**2 - bb) / ratio, bb))
        p, q, aa, ab, bb = (np.concatenate(part) for part in zip(*parts, strict=True))
        return cls(p, q, (aa, ab, bb))

    @classmethod
    def of_images(cls, bubbles: Recording, clutter: Recording) -> "Mixture":
        """Take two filtered, beamformed recordings, cut to one length.

        The cross term is exact where the bubbles are coherent, as they are at their peaks.
        """
        if bubbles.shape[1:] != clutter.shape[1:] or bubbles.dtype.kind != clutter.dtype.kind:
            raise UlmError(
                f"The bubbles are {bubbles.dtype} {bubbles.shape[1:]} and the clutter "
                f"{clutter.dtype} {clutter.shape[1:]}; beamform both alike, on one grid."
            )
        length = min(len(bubbles), len(clutter))
        p, q = bubbles.read(0, length), clutter.read(0, length)
        if bubbles.coherence_source is None or clutter.coherence_source is None:
            return cls(p, q, None)
        aa = np.abs(p) ** 2 / np.maximum(bubbles.coherence_source[:length], 1e-9)
        bb = np.abs(q) ** 2 / np.maximum(clutter.coherence_source[:length], 1e-9)
        return cls(p, q, (aa, 2 * (p * q.conj()).real, bb))

    def scaled(self, gain: float) -> "Mixture":
        """Return the mixture whose λ = 1 is this one's λ = `gain`."""
        powers = self.powers and (self.powers[0] * gain**2, self.powers[1] * gain, self.powers[2])
        return replace(self, bubbles=self.bubbles * gain, powers=powers)

    def image(self, mixing: float, where: Any = ...) -> Array:
        """Return the beamformed `mixing * bubbles + clutter`, or the part `where` of it."""
        return np.asarray(mixing * self.bubbles[where] + self.clutter[where])

    def coherence(self, mixing: float, where: Any = ...) -> Array:
        if self.powers is None:
            raise UlmError("These recordings have no coherence factor; train the default model.")
        aa, ab, bb = (power[where] for power in self.powers)
        return coherence_factor(self.image(mixing, where), mixing * (mixing * aa + ab) + bb)
