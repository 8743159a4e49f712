"""The exact centres of wide, bright bubbles, whose flat tops the network places only roughly."""

import torch
from torch import Tensor

from napari_ulm.networks.bubbles.spectrum import Spot

WIDE = 3.3  # sigma in pixels; along an axis with less, a wide summit is two bubbles side by side
BRIGHT = (3.0, 4.5)  # amplitudes, in local levels, between which a summit comes to be trusted
FARTHEST = 4.0  # pixels


def summits(power: Tensor, contrast: Tensor, spot: Spot) -> Tensor:
    """Return (t, 2 * ndim, *cells): each cell's offset to the summit near it, then its trust, 0..1.

    `power` is the smoothed frames at each cell's first pixel, and `contrast` their amplitude over
    the local level. The logarithm of a Gaussian is a parabola, so three cells give its top.
    """
    ndim = power.ndim - 1
    found = torch.zeros(len(power), 2, ndim, *power.shape[1:])
    bright = ((contrast - BRIGHT[0]) / (BRIGHT[1] - BRIGHT[0])).clamp_(0, 1)
    for axis, (sigma, side) in enumerate(zip(spot.sigma, power.shape[1:], strict=True)):
        if sigma < WIDE or side < 5:  # smoothing distorts the two cells at each end
            continue
        logs = (power + 1e-30).log_()
        before, here, after = (logs.narrow(axis + 1, n, side - 4) for n in (1, 2, 3))
        bend = (2 * here - before - after).clamp_(min=1e-3)
        offset, trust = found[:, :, axis].narrow(axis + 2, 2, side - 4).unbind(1)
        offset.copy_(((after - before) / bend - 0.5).clamp_(-FARTHEST, FARTHEST))
        trust.copy_(bright.narrow(axis + 1, 2, side - 4) * (FARTHEST - offset.abs()).clamp_(max=1))
    return found.flatten(1, 2)
