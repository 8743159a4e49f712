"""IQ channel signals of point scatterers under one plane wave, heard through a skull."""

from dataclasses import dataclass

import numpy as np

from napari_ulm.data.grid import Array
from napari_ulm.processing.beamform_kernel import turn
from napari_ulm.processing.compiled import kernel
from napari_ulm.processing.probe import Probe

BANDWIDTH = 0.3  # of the echo at -6 dB, over the centre frequency
TAPS = 16
PHASES = 512  # fractions of a sample in the pulse's table


@dataclass(frozen=True)
class Skull:
    """A thin screen on the probe, whose delay is a sum of ripples; its thick parts absorb more."""

    ripples: Array
    """(n, 3): wavenumbers along y and x in rad/mm, and a phase."""
    aberration: float
    """Root-mean-square delay of one crossing, in periods."""
    attenuation: float
    """Mean loss of both crossings together, in dB."""

    def crossing(self, lateral: Array) -> tuple[Array, Array]:
        """Return the delay in periods and the gain of one crossing at (..., 2), (y, x) in mm."""
        waves = np.cos(lateral @ self.ripples[:, :2].T + self.ripples[:, 2])
        relief = waves.sum(-1) * np.sqrt(2 / len(self.ripples))
        return self.aberration * relief, 10 ** (-self.attenuation * (1 + 0.15 * relief) / 40)


def echoes(points: Array, strength: Array, probe: Probe, skull: Skull, samples: int) -> Array:
    """Return (element, sample) for scatterers at `points` (n, 3), (z, y, x) in mm."""
    delay, gain = skull.crossing(points[:, 1:])
    outward = probe.outward(points) + delay * probe.wavelength
    sources = np.column_stack([points, outward, strength * gain])
    delay, gain = skull.crossing(probe.elements)
    elements = np.column_stack([probe.elements, delay * probe.wavelength, gain])
    per_period = probe.sample_rate / probe.frequency
    sigma = 2.355 / (2 * np.pi * BANDWIDTH) * per_period
    time = np.arange(TAPS) - (TAPS // 2 - 1) - (np.arange(PHASES)[:, None] + 0.5) / PHASES
    pulse = np.exp(-0.5 * (time / sigma) ** 2).astype(np.float32)
    signals = np.zeros((2, len(elements), samples + 2 * TAPS), np.float32)
    first = probe.start * probe.sample_rate - TAPS + (TAPS // 2 - 1)
    _add_echoes(sources, elements, pulse, probe.wavelength, per_period, first, signals)
    return np.asarray(signals[0] + 1j * signals[1])[:, TAPS:-TAPS]


@kernel
def _add_echoes(
    sources: Array,
    elements: Array,
    pulse: Array,
    wavelength: float,
    per_period: float,
    first: float,
    signals: Array,
) -> None:
    for e in range(len(elements)):
        for s in range(len(sources)):
            z, dy, dx = (
                sources[s, 0],
                sources[s, 1] - elements[e, 0],
                sources[s, 2] - elements[e, 1],
            )
            square = z * z + dy * dy + dx * dx
            periods = (sources[s, 3] + np.sqrt(square) + elements[e, 2]) / wavelength
            at = periods * per_period - first
            if 0 <= at < signals.shape[2] - TAPS:
                # Spherical spreading, and the cosine of a baffled element.
                gain = sources[s, 4] * elements[e, 3] * z / square
                cosine, sine = turn(-periods)
                real, imaginary = np.float32(gain * cosine), np.float32(gain * sine)
                sample, phase = np.uint64(at), np.uint64(at % 1 * PHASES)
                for tap in range(TAPS):
                    signals[0, e, sample + np.uint64(tap)] += real * pulse[phase, tap]
                    signals[1, e, sample + np.uint64(tap)] += imaginary * pulse[phase, tap]
