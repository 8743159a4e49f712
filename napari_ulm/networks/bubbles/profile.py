"""What the front end measures once in a recording, and the smoothing that follows from it."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from napari_ulm.data.grid import Array
from napari_ulm.networks.bubbles.background import Background
from napari_ulm.networks.bubbles.levels import (
    LEVEL_FRAMES,
    coarse_gains,
    coarse_logs,
    group_size,
    levelled,
    limited,
    power,
    smoothed,
)
from napari_ulm.networks.bubbles.spectrum import Spot, fit_spot

WIDER = 2.0  # pixels of further smoothing, for bubbles wider than the noise's grain


@dataclass(frozen=True)
class Profile:
    background: Background
    scale: float
    """A power of two, which is exact, that lets squares fit single precision."""
    spot: Spot
    spreads: tuple[float, ...] = ()
    """Relative noise of an envelope in each smoothed field."""

    def fields(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Return the frames off their carrier, smoothed to match the bubbles, and wider."""
        if any(self.spot.carrier):
            frames = frames * _demodulation(frames.shape[1:], self.spot.carrier)
        norm = 1 if self.background.envelope else 2
        matched = smoothed(frames, self.spot.smoothing, norm)
        return matched, smoothed(matched, [WIDER] * (frames.ndim - 1), norm)


def measure_profile(sample: Array) -> Profile:
    """Measure a sample of frames (t, *space)."""
    background = Background.of(sample)
    envelope, even = background.envelope, background.evened(sample)[0]
    peak = max(float(even.real.max()), -float(even.real.min()))
    scale = 2.0 ** min(-math.frexp(peak)[1], 100)
    frames, size = scaled(even, scale), group_size(sample.shape[1:])
    gains = coarse_gains(torch.cat([coarse_logs(x) for x in frames.split(size)]))
    pairs = zip(frames.split(size), gains.split(size), strict=True)
    groups = [limited(levelled(x, gain), 4.0) for x, gain in pairs]
    # The vessels' outline is not the bubbles' shape.
    still = envelope and len(frames) > 2 * LEVEL_FRAMES
    outline = sum(x.sum(0) for x in groups) / len(frames) if still else None
    space = tuple(range(1, frames.ndim))
    spectrum = sum(
        power(torch.fft.fftn(x if outline is None else x - outline, dim=space)).sum(0)
        for x in groups
    )
    spot = fit_spot(np.asarray(spectrum), len(frames), carrier=not envelope)
    profile = Profile(background, scale, spot)
    if not envelope:
        return profile
    spreads = []
    for field in profile.fields(frames[: 2 * LEVEL_FRAMES + 1]):
        values = levelled(field, coarse_gains(coarse_logs(field))).flatten()[::7]
        # The lower half of the values is the one that bubbles leave alone.
        low, middle = np.quantile(values.numpy(), [0.16, 0.5])
        spreads.append(max(float(middle - low), 0.02))
    return replace(profile, spreads=tuple(spreads))


def scaled(frames: Array, scale: float) -> Tensor:
    """Return `frames` times a profile's `scale`, in single precision."""
    single = "F" if frames.dtype.kind == "c" else "f"
    return torch.from_numpy((frames * scale).astype(single, copy=False))


def _demodulation(sides: tuple[int, ...], carriers: tuple[float, ...]) -> Tensor:
    wave = torch.ones(())
    for side, carrier in zip(sides, carriers, strict=True):
        wave = wave[..., None] * torch.exp(-1j * carrier * torch.arange(side))
    return wave
