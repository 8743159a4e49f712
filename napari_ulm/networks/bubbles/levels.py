"""Smoothing frames (t, *space), and the local noise level that they are divided by."""

import math
from collections.abc import Sequence
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

LEVEL_FRAMES = 4  # on each side
LEVEL_SIGMA = 10.0  # pixels
LEVEL_FLOOR = 1e-3  # of the frame's mean power, for data that is thresholded or free of noise
FLASH = 0.5  # in the logarithm of power
GROUP_VALUES = 2**19


def group_size(space: Sequence[int]) -> int:
    """Return how many frames of this shape fit in the cache together."""
    return max(GROUP_VALUES // math.prod(space), 1)


def power(values: Tensor) -> Tensor:
    if values.is_complex():
        return values.real.square().addcmul_(values.imag, values.imag)
    return values.square()


def limited(values: Tensor, ceiling: float) -> Tensor:
    """Return `values` with their phase, and a power that levels off at `ceiling`."""
    return values * power(values).div_(ceiling).add_(1).rsqrt_()


def smoothed(frames: Tensor, sigmas: Sequence[float], norm: int) -> Tensor:
    """`norm` 1 keeps an envelope's level even up to the edge, and 2 that of white noise."""
    sides = zip(frames.shape[1:], sigmas, strict=True)
    return _along_axes(frames, [_gaussian(side, sigma, 1, norm) for side, sigma in sides])


def coarse_logs(frames: Tensor) -> Tensor:
    """Return the local mean logarithm of each frame's power, at every fourth pixel.

    Bubbles barely raise it. It is NaN for a blank frame, which says nothing about the level.
    """
    values = power(frames)
    floor = values.mean(tuple(range(1, frames.ndim)), keepdim=True) * LEVEL_FLOOR
    logs = values.add_(floor.clamp(min=1e-30)).log_()
    coarse = _along_axes(logs, [_gaussian(n, LEVEL_SIGMA * 0.9, 4, 1) for n in frames.shape[1:]])
    return coarse.where(floor > 0, math.nan)


def coarse_gains(logs: Tensor) -> Tensor:
    """Return one over the noise's amplitude, from the `coarse_logs` of successive frames."""
    time, seen, logs = torch.arange(len(logs)), logs.flatten(1)[:, 0].isfinite(), logs.nan_to_num()
    weights = F.normalize(((time[:, None] - time).abs() <= LEVEL_FRAMES) * seen.float(), p=1)
    overall = logs.mean(tuple(range(1, logs.ndim)), keepdim=True)
    # A frame that is much brighter all over than its neighbours keeps that part of its own level.
    flash = (overall - torch.tensordot(weights, overall, 1) - FLASH).clamp_(min=0)
    return torch.exp(-0.5 * (torch.tensordot(weights, logs, 1) + flash))


def levelled(frames: Tensor, gains: Tensor) -> Tensor:
    """Return `frames` in noise levels, given their `coarse_gains`."""
    spread = [F.normalize(_gaussian(n, LEVEL_SIGMA * 0.4, 4, 1).T, p=1) for n in frames.shape[1:]]
    return frames * _along_axes(gains, spread)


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
