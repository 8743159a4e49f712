"""What lies along each trail and beside it, frame by frame, for a network to judge the trail by."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from napari_ulm.data.grid import Array
from napari_ulm.networks.bubbles.levels import power
from napari_ulm.networks.bubbles.paths import LEG
from napari_ulm.networks.bubbles.trails import REACH
from napari_ulm.processing.compiled import inner, kernel

SPAN = 2 * REACH + 1
BESIDE = 2  # pixels to each side at which the power is read, to centre the trail
APART = 3  # frames between readings of one place, which tell tissue from a passing bubble
READINGS = 8  # that the kernel takes in each frame, before those of each axis
CHIRPS = {LEG + 1: (0.3, 5), SPAN: (0.06, 9)}  # by frames: the steepest, in rad/frame², and count


def tube_channels(ndim: int) -> int:
    """The readings, the phase step, three coherent sums, the bend, and four for each axis."""
    return READINGS - 2 + 1 + 3 + 1 + 4 * ndim


def read_tubes(field: Array, spread: Array, frame: int, places: Array) -> Array:
    """Read `field` (t, *space) and `spread` (t, *cells) about the trails of one `frame`.

    `places` is (seed, SPAN, ndim) in pixels; the result is what `describe_tubes` takes.
    """
    ndim = places.shape[-1]
    field, spread = (x.reshape(len(x), *[1] * (3 - ndim), *x.shape[1:]) for x in (field, spread))
    pixels = np.pad(np.rint(places).astype(np.int64), [(0, 0), (0, 0), (3 - ndim, 0)])
    readings = np.zeros((*places.shape[:2], READINGS + 2 * ndim), np.float32)
    _read(field, spread, frame - REACH, pixels, readings)
    return readings


def describe_tubes(readings: Tensor, places: Tensor) -> Tensor:
    """Return (..., SPAN, `tube_channels`), which does not depend on the recording's phase."""
    values = torch.complex(readings[..., 0], readings[..., 1])
    step = (values * values.roll(1, -1).conj()).real / 3
    step[..., 0] = 0
    windows = torch.nn.functional.pad(values, [LEG // 2] * 2).unfold(-1, LEG + 1, 1)
    short, whole = _coherent(windows), _coherent(values).amax(-1, keepdim=True)
    sums = short[..., short.shape[-1] // 2], short.amax(-1), whole.expand_as(step)
    (velocity,) = torch.gradient(places, dim=-2)
    bend = velocity.diff(dim=-2).norm(dim=-1).sum(-1, keepdim=True).expand_as(step)
    plain = torch.stack([step, *(x.div(4).log1p() for x in sums), 2 * bend], dim=-1)
    return torch.cat([readings[..., 2:], plain, velocity.abs() / 2, places - places.round()], -1)


def _coherent(values: Tensor) -> Tensor:
    """Return for each chirp the power of the best Doppler line through `values` (..., frame)."""
    waves = _waves(values.shape[-1])
    sums = values.reshape(-1, len(waves)) @ waves.flatten(1)
    return power(sums).view(*values.shape[:-1], *waves.shape[1:]).amax(-1)


@cache
def _waves(frames: int) -> Tensor:
    """Return (frame, chirp, Doppler shift); a bubble that turns changes its shift."""
    steepest, count = CHIRPS[frames]
    time = (torch.arange(frames) - frames // 2)[:, None, None]
    shifts = torch.arange(2 * frames - 2) * math.pi / (frames - 1)
    chirps = torch.linspace(-steepest, steepest, count)[:, None]
    return torch.exp(1j * (shifts * time + chirps * time**2)) / math.sqrt(frames)


@inner
def _power(field: Array, t: int, z: int, y: int, x: int) -> float:
    """What cannot be seen counts as noise."""
    frames, depth, height, width = field.shape
    if not (0 <= t < frames and 0 <= z < depth and 0 <= y < height and 0 <= x < width):
        return 1.0
    value = field[np.uint64(t), np.uint64(z), np.uint64(y), np.uint64(x)]
    return float(value.real * value.real + value.imag * value.imag)


@kernel
def _read(field: Array, spread: Array, first: int, pixels: Array, readings: Array) -> None:
    frames, depth, height, width = field.shape
    for n in range(len(pixels)):
        for step in range(SPAN):
            t, out = first + step, readings[n, step]
            z, y, x = pixels[n, step, 0], pixels[n, step, 1], pixels[n, step, 2]
            if not (0 <= t < frames and 0 <= z < depth and 0 <= y < height and 0 <= x < width):
                continue
            out[0], out[1], out[2] = field[t, z, y, x].real, field[t, z, y, x].imag, 1
            out[3], out[4] = _power(field, t, z, y, x) / 3, spread[t, z // 2, y // 2, x // 2]
            # Only the trail's own frames are sure to be at hand.
            others = range(step % APART, SPAN, APART)
            for other in others:
                if other != step:
                    found = _power(field, first + other, z, y, x)
                    out[5] += found / (2 * len(others) - 2)
                    if abs(other - step) == APART:
                        out[6 + (other > step)] = found / 3
            for slot in range(len(out) - READINGS):
                axis, move = slot // 2, BESIDE * (2 * (slot % 2) - 1)
                dz, dy, dx = move * (axis == 2), move * (axis == 1), move * (axis == 0)
                out[READINGS + slot] = _power(field, t, z + dz, y + dy, x + dx) / 3
