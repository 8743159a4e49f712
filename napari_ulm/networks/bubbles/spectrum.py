"""The width and carrier of a recording's bubbles, read off its mean spatial spectrum."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_ulm.data.grid import Array

USUAL_SIGMA = 1.8
USUAL_IN_ENVELOPE = 1.45  # a faint bubble adds its power to the noise's, and that is narrower
NARROWEST = 1.27  # 3 pixels at half height
# A narrower fit describes noise that is nearly white along that axis. It can peak anywhere, so the
# mean frequency is taken as the carrier.
GRAIN = 0.9
SIGMAS = np.geomspace(0.6, 5.4, 11)
CARRIERS = np.linspace(-np.pi, np.pi, 48, endpoint=False)


@dataclass(frozen=True)
class Spot:
    """A Gaussian point spread function: per axis, `sigma` in pixels and `carrier` in rad/pixel.

    `share` is the part of the recording's power that has its spectrum; the rest is white.
    """

    sigma: tuple[float, ...]
    carrier: tuple[float, ...]
    share: float

    @property
    def log_sigma(self) -> float:
        return float(np.log(self.sigma).mean())

    @cached_property
    def smoothing(self) -> list[float]:
        """The sigmas that best lift the spot out of the background.

        That is its own width in white noise, and none in speckle as wide as itself.
        """
        sigma, ratio = np.array(self.sigma), np.linspace(0.05, 1, 20)[:, None]
        kept = (1 + ratio[:, 0] ** 2) ** (-len(sigma) / 2)
        white = np.minimum(1 / (2 * math.sqrt(math.pi) * ratio * sigma), 1).prod(axis=1)
        gain = kept**2 / ((1 - self.share) * white + self.share * kept)
        # A grain finer than any bubble is the noise's own, and then the matched width is this.
        least = np.sqrt(np.maximum(NARROWEST**2 - 2 * sigma**2, 0))
        return [float(s) for s in np.maximum(ratio[gain.argmax()] * sigma, least)]


def fit_spot(spectrum: Array, frames: int, *, carrier: bool) -> Spot:
    """Fit a constant plus a Gaussian to the mean power spectrum of `frames`, in FFT order.

    It takes one axis at a time. Where bubbles are too faint to show, the spot comes out usual.
    """
    total = float(spectrum.ravel()[1:].sum()) / spectrum.size
    ndim, usual = spectrum.ndim, USUAL_SIGMA if carrier else USUAL_IN_ENVELOPE
    if total <= 0:
        return Spot((usual,) * ndim, (0.0,) * ndim, 0.0)
    excess = spectrum / total - 1
    excess.flat[0] = 0  # an offset is no bubble
    sigma, shift, height = [usual] * ndim, [0.0] * ndim, 0.0
    bells = [_bell(n, np.array(usual), np.array(0.0)) for n in spectrum.shape]
    # Depth comes first: it is the axis that nearly always has the carrier.
    for axis in [*range(ndim)] * 2:
        line, others = np.moveaxis(excess, axis, 0), bells[:axis] + bells[axis + 1 :]
        for bell in reversed(others):
            line = line @ bell
        shifts = CARRIERS if carrier else np.zeros(1)
        trials = _bell(len(line), SIGMAS[:, None, None], shifts[:, None])
        mass = trials.sum(-1) * math.prod(bell.sum() for bell in others)
        energy = (trials**2).sum(-1) * math.prod((bell**2).sum() for bell in others)
        variance = np.maximum(energy - mass**2 / spectrum.size, 1e-6)
        match = trials @ line
        # Log odds: the evidence, less priors for a usual size, a round shape and no side carrier.
        odds = np.maximum(match, 0) ** 2 / variance * frames / (2 if carrier else 4)
        sizes = np.log(SIGMAS[:, None])
        odds -= (sizes - math.log(usual)) ** 2 / (2 * 0.6**2)
        odds -= (sizes - np.log(np.delete(sigma, axis)).mean()) ** 2 / (2 * 0.35**2)
        odds -= (np.abs(shifts) > 1e-6) * (8 if axis else 2)
        best = np.unravel_index(odds.argmax(), match.shape)
        sigma[axis], shift[axis] = float(SIGMAS[best[0]]), float(shifts[best[1]])
        bells[axis], height = trials[best], (match * mass / variance)[best]
    for axis in range(ndim * carrier):
        if sigma[axis] < GRAIN:
            line = excess.sum(tuple(np.delete(range(ndim), axis)))
            shift[axis] = float(np.angle(line @ np.exp(2j * np.pi * np.fft.fftfreq(len(line)))))
    return Spot(tuple(sigma), tuple(shift), float(np.clip(height / spectrum.size, 0, 1)))


def _bell(side: int, sigma: Array, carrier: Array) -> Array:
    distance = (2 * np.pi * np.fft.fftfreq(side) - carrier + np.pi) % (2 * np.pi) - np.pi
    return np.asarray(np.exp(-((distance * sigma) ** 2)))
