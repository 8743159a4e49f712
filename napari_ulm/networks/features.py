"""The fixed front end of the default model: it removes what differs between scanners.

Frames are divided by their local noise level, shifted off their spatial carrier, smoothed to
match the bubbles and summed along paths. The result does not depend on the gain.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from napari_ulm.data.grid import Array
from napari_ulm.networks.background import Background
from napari_ulm.networks.paths import LEG, Fan, path_sums
from napari_ulm.networks.spectrum import Spot, fit_spot
from napari_ulm.networks.summits import summits

LEVEL_FRAMES = 4  # on each side
LEVEL_SIGMA = 10.0  # pixels
LEVEL_FLOOR = 1e-3  # of the frame's mean power, for data that is thresholded or free of noise
FLASH = 0.5  # in the logarithm of power
WIDER = 2.0  # pixels of further smoothing, for bubbles wider than the noise's grain
CEILING = 12.0  # most power that one frame adds to a path, in noise levels
HALO = LEG + LEVEL_FRAMES
ALIGN = 4  # the network halves each side twice

# The paths through the matched field and through the wider one.
FANS = {
    2: (
        (Fan(1, 1.2, 0.55), Fan(1, 4.5, 0.7), Fan(2, 3.3, 0.42)),
        (Fan(1, 6.0, 1.1), Fan(2, 3.0, 0.7)),
    ),
    3: ((Fan(1, 1.2, 0.7), Fan(1, 3.2, 0.8)), (Fan(1, 3.6, 1.35),)),
}


def channel_count(ndim: int) -> int:
    """Two fields a pixel, two a cell, the Doppler step, four constants, and three a fan."""
    return int(2 * 2**ndim + 2 + 2 + 4 + 3 * sum(map(len, FANS[ndim])))


@dataclass(frozen=True)
class Profile:
    """What the front end measures once in a recording."""

    background: Background
    spot: Spot
    spreads: tuple[float, ...] = ()
    """Relative noise of an envelope in each smoothed field."""


def measure_profile(sample: Array) -> Profile:
    """Measure a sample of frames (t, *space)."""
    background = Background.of(sample)
    envelope, frames = background.envelope, _as_tensor(background.evened(sample)[0])
    scaled = _limited(frames * _inverse_level(_power(frames)), 4.0)
    axes = tuple(range(1, frames.ndim))
    if envelope and len(frames) > LEG:
        scaled -= scaled.mean(0)  # the vessels' outline is not the bubbles' shape
    spectrum = _power(torch.fft.fftn(scaled - scaled.mean(axes, keepdim=True), dim=axes)).mean(0)
    profile = Profile(background, fit_spot(spectrum.numpy(), len(frames), carrier=not envelope))
    if not envelope:
        return profile
    spreads = []
    for field in _fields(frames[: 2 * LEVEL_FRAMES + 1], profile)[0]:
        # The lower half of the values is the one that bubbles leave alone.
        low, middle = np.quantile(field.flatten()[::7].numpy(), [0.16, 0.5])
        spreads.append(max(float(middle - low), 0.02))
    return replace(profile, spreads=tuple(spreads))


def features(frames: Array, profile: Profile, keep: slice = slice(None)) -> Tensor:
    """Return (t, channel, *cells) for the frames in `keep`; each depends on `HALO` either side.

    A cell is 2 pixels a side, and the frames are first padded to a multiple of `ALIGN`. The
    network's `channel_count` inputs come first, and then the `summits`.
    """
    frames, blank = profile.background.evened(frames)
    raw = _as_tensor(frames)
    ndim = raw.ndim - 1
    padding = [n for side in reversed(raw.shape[1:]) for n in (0, -side % ALIGN)]
    first = (slice(None), *[slice(None, None, 2)] * ndim)
    fields, smooth = _fields(raw, profile)
    heights, levels = (_power(F.pad(x[keep], padding)[first]) for x in (smooth, fields[1]))
    centres = summits(heights, levels.sqrt_(), profile.spot)
    if profile.background.envelope:
        # Shaped so that the square grows with the excess over the noise, as a power does.
        fields = [
            ((field - 1) / (1.5 * spread) + 0.9).clamp_(min=0)
            for field, spread in zip(fields, profile.spreads, strict=True)
        ]
    power = _power(raw)
    plain = _compressed(power[keep] * _inverse_level(power)[keep].square_())
    if not raw.is_complex():
        plain *= raw[keep].sign()
    fields = [F.pad(field, padding) for field in fields] if any(padding) else fields
    matched, wide = _compressed(_power(fields[0][keep])), _compressed(_power(fields[1][first]))
    # A clutter filter leaves a ghost wherever a bright bubble has just been, or is about to be.
    recent = F.max_pool2d(wide.flatten(1)[None], (2 * LEG + 1, 1), 1, (LEG, 0)).view_as(wide)
    parts = [_unshuffled(F.pad(plain, padding)), _unshuffled(matched)]
    parts.append(torch.stack([wide[keep], (recent - wide)[keep]], dim=1))
    limited = [_limited(field, CEILING) for field in fields]
    evidence = []
    for field, fans in zip(limited, FANS[ndim], strict=True):
        sums = torch.from_numpy(path_sums(field.numpy(), fans, keep, torch.get_num_threads()))
        parts.append((sums.sqrt_() - 1.5) * 2)
        evidence.append(_standing_out(sums[:, 1::2]))
    cells = limited[0][first].to(torch.complex64)
    step = torch.zeros_like(cells)
    step[1:] = cells[1:] * cells[:-1].conj() / 4
    parts.append(torch.view_as_real(step[keep]).movedim(-1, 1))
    spot = profile.spot
    constants = [
        profile.background.envelope,
        raw.is_complex(),
        spot.share,
        np.log(spot.sigma).mean(),
    ]
    ones = torch.ones_like(parts[0][:, :1])
    joined = torch.cat(
        [*parts, *(ones * float(value) for value in constants), *evidence, centres], dim=1
    )
    if blank is not None:  # a bubble's mirror image is no bubble
        joined *= F.pad(torch.from_numpy(~blank[keep]), padding)[first][:, None]
    return joined


def _standing_out(sums: Tensor) -> Tensor:
    """Return how far `sums` (t, fan, *cells) pass the rest of their frame, in its deviations.

    Faint bubbles raise a sum only a little, and a small network is slow to learn by how much.
    """
    flat = sums.flatten(2)
    ordered = np.sort(flat[..., :: flat.shape[2] // 2048 | 1].numpy())
    middle, upper = (torch.from_numpy(ordered[..., [ordered.shape[2] * n // 4]]) for n in (2, 3))
    deviation = ((upper - middle) / 0.67).clamp(min=0.1)
    return ((flat - middle) / deviation - 1.5).clamp_(0, 6).view_as(sums)


def _as_tensor(frames: Array) -> Tensor:
    """Scale by a power of two, which is exact, so that squares fit single precision."""
    peak = max(float(np.abs(frames.real).max()), 1e-30)
    scaled = frames * 2.0 ** -math.frexp(peak)[1]
    return torch.from_numpy(scaled.astype("F" if frames.dtype.kind == "c" else "f", copy=False))


def _fields(frames: Tensor, profile: Profile) -> tuple[list[Tensor], Tensor]:
    """Return the frames smoothed to match the bubbles, and wider, each in its own noise levels;
    and the wider ones as they are."""
    if any(profile.spot.carrier):
        phase = torch.zeros(())
        for side, carrier in zip(frames.shape[1:], profile.spot.carrier, strict=True):
            phase = phase[..., None] - carrier * torch.arange(side)
        frames = frames * torch.polar(torch.ones_like(phase), phase)
    fields = []
    for sigmas in (profile.spot.smoothing(), [WIDER] * (frames.ndim - 1)):
        # A mean keeps an envelope's level even up to the edge, and a unit norm that of noise.
        norm = 1 if profile.background.envelope else 2
        kernels = [_gaussian(n, s, 1, norm) for n, s in zip(frames.shape[1:], sigmas, strict=True)]
        frames = _along_axes(frames, kernels)
        fields.append(frames * _inverse_level(_power(frames)))
    # The geometric mean of a complex Gaussian's power is 0.56 of its mean.
    return fields if profile.background.envelope else [x.mul_(0.75) for x in fields], frames


def _inverse_level(power: Tensor) -> Tensor:
    """Return one over the local geometric mean of the amplitude, which bubbles barely raise."""
    axes = tuple(range(1, power.ndim))
    floor = power.mean(axes, keepdim=True) * LEVEL_FLOOR
    sides = power.shape[1:]
    logs = (power + floor.clamp(min=1e-30)).log_()
    coarse = _along_axes(logs, [_gaussian(n, LEVEL_SIGMA * 0.9, 4, 1) for n in sides])
    # Blank frames, as before a filter settles, say nothing about the level.
    time = torch.arange(len(power))
    weights = ((time[:, None] - time).abs() <= LEVEL_FRAMES) * (floor.flatten() > 0).float()
    weights, overall = F.normalize(weights, p=1), coarse.mean(axes, keepdim=True)
    # A frame that is much brighter all over than its neighbours keeps that part of its own level.
    flash = (overall - torch.tensordot(weights, overall, 1) - FLASH).clamp_(min=0)
    coarse = torch.tensordot(weights, coarse, 1) + flash
    spread = [F.normalize(_gaussian(n, LEVEL_SIGMA * 0.4, 4, 1).T, p=1) for n in sides]
    return _along_axes(coarse.mul_(-0.5).exp_(), spread)


@lru_cache(maxsize=64)
def _gaussian(side: int, sigma: float, stride: int, norm: int) -> Tensor:
    """Return the matrix that smooths an axis and keeps every `stride`-th pixel."""
    distance = (torch.arange(0, side, stride)[:, None] - torch.arange(side)) / max(sigma, 0.1)
    return F.normalize(torch.exp(-0.5 * distance**2) * (distance.abs() < 4), p=norm)


def _along_axes(frames: Tensor, matrices: list[Tensor]) -> Tensor:
    """Multiply each space axis by its matrix: far quicker than a one-channel convolution."""
    if frames.is_complex():
        parts = (_along_axes(part.contiguous(), matrices) for part in (frames.real, frames.imag))
        return torch.complex(*parts)
    frames = frames @ matrices[-1].T
    for axis, matrix in enumerate(matrices[:-1], 1):
        shape = frames.shape
        frames = matrix @ frames.reshape(math.prod(shape[:axis]), shape[axis], -1)
        frames = frames.reshape(*shape[:axis], -1, *shape[axis + 1 :])
    return frames


def _power(values: Tensor) -> Tensor:
    if values.is_complex():
        return values.real.square().addcmul_(values.imag, values.imag)
    return values.square()


def _limited(values: Tensor, ceiling: float) -> Tensor:
    return values * _power(values).div_(ceiling).add_(1).rsqrt_()


def _compressed(power: Tensor) -> Tensor:
    """Linear in the amplitude near the noise, and logarithmic far above it."""
    return power.sqrt_().div_(3).add_(1).log_().mul_(2)


def _unshuffled(frames: Tensor) -> Tensor:
    """Turn each cell's pixels into channels."""
    ndim = frames.ndim - 1
    split = frames.reshape(len(frames), *(n for side in frames.shape[1:] for n in (side // 2, 2)))
    order = (0, *range(2, 2 * ndim + 1, 2), *range(1, 2 * ndim, 2))
    return split.permute(order).flatten(1, ndim)
