"""The fixed front end of the default model: it removes what differs between scanners.

Frames are divided by their local noise level, shifted off their spatial carrier, smoothed to
match the bubbles and summed along paths. The result does not depend on the gain.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from napari_ulm.data.grid import Array
from napari_ulm.networks.bubbles.background import Background
from napari_ulm.networks.bubbles.levels import (
    LEVEL_FRAMES,
    by_frames,
    coarse_gains,
    coarse_logs,
    levelled,
    power,
    smoothed,
)
from napari_ulm.networks.bubbles.paths import LEG, Fan, path_sums
from napari_ulm.networks.bubbles.spectrum import Spot, fit_spot
from napari_ulm.networks.bubbles.summits import summits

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
    gains = coarse_gains(*by_frames(lambda x: [coarse_logs(x)], frames))
    (scaled,) = by_frames(lambda x, gain: [_limited(levelled(x, gain), 4.0)], frames, gains)
    if envelope and len(frames) > LEG:
        scaled -= scaled.mean(0)  # the vessels' outline is not the bubbles' shape
    spectrum = sum(power(torch.fft.fftn(frame - frame.mean())) for frame in scaled)
    profile = Profile(background, fit_spot(np.asarray(spectrum), len(frames), carrier=not envelope))
    if not envelope:
        return profile
    spreads = []
    for field in _fields(frames[: 2 * LEVEL_FRAMES + 1], profile):
        values = levelled(field, coarse_gains(coarse_logs(field))).flatten()[::7]
        # The lower half of the values is the one that bubbles leave alone.
        low, middle = np.quantile(values.numpy(), [0.16, 0.5])
        spreads.append(max(float(middle - low), 0.02))
    return replace(profile, spreads=tuple(spreads))


def features(frames: Array, profile: Profile, keep: slice = slice(None)) -> Tensor:
    """Return float16 (t, channel, *cells) for the frames `keep`, which depend on `HALO` more.

    A cell is 2 pixels a side, and the frames are first padded to a multiple of `ALIGN`. The
    network's `channel_count` inputs come first, and then the `summits`.
    """
    frames, blank = profile.background.evened(frames)
    raw = _as_tensor(frames)

    def smooth(raw: Tensor) -> list[Tensor]:
        fields = _fields(raw, profile)
        return [*map(_padded, fields), *map(coarse_logs, (raw, *fields))]

    matched, wide, *logs = by_frames(smooth, raw)
    local = partial(_local_features, profile)
    pixels, spread, centres = by_frames(local, raw, matched, wide, *map(coarse_gains, logs))
    # A clutter filter leaves a ghost wherever a bright bubble has just been, or is about to be.
    recent = F.max_pool2d(spread.flatten(1)[None], (2 * LEG + 1, 1), 1, (LEG, 0)).view_as(spread)
    fans = zip((matched, wide), FANS[raw.ndim - 1], strict=True)
    sums = [path_sums(field.numpy(), fan, keep, torch.get_num_threads()) for field, fan in fans]
    spot, now = profile.spot, _cells(matched)
    kinds = profile.background.envelope, raw.is_complex()
    constants = [*kinds, spot.share, np.log(spot.sigma).mean()]

    def join(pixels: Tensor, t: Tensor, *parts: Array) -> list[Tensor]:
        roots = torch.cat([torch.from_numpy(part) for part in parts], dim=1).sqrt_()
        step = now[t] * now[t - 1].conj() / 4
        step[t == 0] = 0
        channels = [
            pixels,
            torch.stack([spread[t], recent[t] - spread[t]], dim=1),
            (roots - 1.5) * 2,
            torch.view_as_real(step.to(torch.complex64)).movedim(-1, 1),
            *(torch.full_like(roots[:, :1], float(value)) for value in constants),
            _standing_out(roots[:, 1::2]),
            centres[t],
        ]
        return [torch.cat([channel.half() for channel in channels], dim=1)]

    (joined,) = by_frames(join, pixels[keep], torch.arange(len(raw))[keep], *sums)
    if blank is not None:  # a bubble's mirror image is no bubble
        joined *= _cells(_padded(torch.from_numpy(~blank[keep])))[:, None]
    return joined


def _local_features(
    profile: Profile, raw: Tensor, matched: Tensor, wide: Tensor, *gains: Tensor
) -> list[Tensor]:
    """Return two fields at each pixel, the wide one at each cell, and the summits.

    `matched` and `wide` are overwritten with what the paths sum: their limited noise levels.
    """
    inside, heights = tuple(slice(n) for n in raw.shape), power(_cells(wide))
    fields = [
        _padded(levelled(x[inside], g)) for x, g in zip((matched, wide), gains[1:], strict=True)
    ]
    if not profile.background.envelope:
        # The geometric mean of a complex Gaussian's power is 0.56 of its mean.
        fields = [field.mul_(0.75) for field in fields]
    centres = summits(heights, power(_cells(fields[1])).sqrt_(), profile.spot)
    for field, spread in zip(fields, profile.spreads, strict=False):
        # An envelope is shaped so that its square grows with the excess, as a power does.
        field[inside].sub_(1).div_(1.5 * spread).add_(0.9).clamp_(min=0)
    plain = _compressed(levelled(raw, gains[0]))
    if not raw.is_complex():
        plain *= raw.sign()
    matched[:], wide[:] = (_limited(field, CEILING) for field in fields)
    pixels = torch.cat([_unshuffled(_padded(plain)), _unshuffled(_compressed(fields[0]))], dim=1)
    return [pixels.half(), _compressed(_cells(fields[1])), centres.half()]


def _fields(frames: Tensor, profile: Profile) -> tuple[Tensor, Tensor]:
    """Return the frames off their carrier and smoothed to match the bubbles, and those wider."""
    if any(profile.spot.carrier):
        frames = frames * _demodulation(frames.shape[1:], profile.spot.carrier)
    norm = 1 if profile.background.envelope else 2
    matched = smoothed(frames, profile.spot.smoothing(), norm)
    return matched, smoothed(matched, [WIDER] * (frames.ndim - 1), norm)


def _demodulation(sides: tuple[int, ...], carriers: tuple[float, ...]) -> Tensor:
    wave = torch.ones(())
    for side, carrier in zip(sides, carriers, strict=True):
        wave = wave[..., None] * torch.exp(-1j * carrier * torch.arange(side))
    return wave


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
    peak = max(float(frames.real.max()), -float(frames.real.min()), 1e-30)
    scaled = frames * 2.0 ** -math.frexp(peak)[1]
    return torch.from_numpy(scaled.astype("F" if frames.dtype.kind == "c" else "f", copy=False))


def _limited(values: Tensor, ceiling: float) -> Tensor:
    return values * power(values).div_(ceiling).add_(1).rsqrt_()


def _compressed(values: Tensor) -> Tensor:
    """Linear in the amplitude near the noise, and logarithmic far above it."""
    return power(values).sqrt_().div_(3).add_(1).log_().mul_(2)


def _padded(frames: Tensor) -> Tensor:
    padding = [n for side in reversed(frames.shape[1:]) for n in (0, -side % ALIGN)]
    return F.pad(frames, padding) if any(padding) else frames


def _cells(frames: Tensor) -> Tensor:
    """Return each cell's first pixel."""
    return frames[:, *[slice(None, None, 2)] * (frames.ndim - 1)]


def _unshuffled(frames: Tensor) -> Tensor:
    """Turn each cell's pixels into channels."""
    ndim = frames.ndim - 1
    split = frames.reshape(len(frames), *(n for side in frames.shape[1:] for n in (side // 2, 2)))
    order = (0, *range(2, 2 * ndim + 1, 2), *range(1, 2 * ndim, 2))
    return split.permute(order).flatten(1, ndim)
