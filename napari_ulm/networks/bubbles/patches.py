"""What the 4D U-Net sees: its four channels, its patches, and how they are blended."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor

from napari_ulm.data.grid import Array

PATCH = (8, 16, 16, 16)
OVERLAP = (2, 6, 6, 6)  # the paper overlaps in space only, which leaves a seam every 8 frames
BLEND_SIGMA = 1 / 6  # of a patch's side
PATCHES_A_BATCH = 8
CUT = 0.3  # the height of a blended peak that gave the best F1 on tuning recordings


@dataclass(frozen=True)
class Standard:
    """The mean and standard deviation of a recording's coherence factor and amplitude."""

    coherence: tuple[float, float]
    amplitude: tuple[float, float]

    @classmethod
    def of(cls, das: Array, coherence: Array) -> "Standard":
        moments = [
            (float(x.mean(dtype=float)), float(x.std(dtype=float)) or 1.0)
            for x in (coherence, np.abs(das))
        ]
        return cls(*moments)

    def channels(self, das: Array, coherence: Array) -> Array:
        """Return (t, 4, *space): coherence, amplitude, and cosine and sine of the phase step.

        The step is that from the frame before, and is 0 in the first frame.
        """
        amplitude = np.abs(das)
        unit = np.divide(das, amplitude, np.zeros_like(das), where=amplitude > 0)
        step = unit * np.concatenate([unit[:1], unit[:-1]]).conj()
        scaled = [
            (values - mean) / deviation
            for values, (mean, deviation) in (
                (coherence, self.coherence),
                (amplitude, self.amplitude),
            )
        ]
        return np.stack([*scaled, step.real, step.imag], axis=1, dtype=np.float32)


def patch_starts(length: int, axis: int) -> list[int]:
    """Return where patches start along an axis of (t, z, y, x); the last ends with the axis."""
    last = max(length - PATCH[axis], 0)
    return [*range(0, last, PATCH[axis] - OVERLAP[axis]), last]


def blend_patches(
    network: Callable[[Tensor], Tensor], channels: Array, times: Sequence[int]
) -> Array:
    """Return the Gaussian-weighted mean (t, z, y, x) over the patches that start at `times`."""
    shape = (len(channels), *channels.shape[2:])
    short = [(0, max(side - n, 0)) for side, n in zip(PATCH, shape, strict=True)]
    inputs = torch.from_numpy(np.pad(channels, [short[0], (0, 0), *short[1:]]))
    weight = torch.ones(())
    for side in PATCH:
        distance = (torch.arange(side) - (side - 1) / 2) / (BLEND_SIGMA * side)
        weight = weight[..., None] * torch.exp(-0.5 * distance**2)
    total, weights = torch.zeros(2, len(inputs), *inputs.shape[2:])
    corners = product(times, *(patch_starts(shape[axis], axis) for axis in (1, 2, 3)))
    boxes = [
        tuple(slice(c, c + n) for c, n in zip(corner, PATCH, strict=True)) for corner in corners
    ]
    for first in range(0, len(boxes), PATCHES_A_BATCH):
        batch = boxes[first : first + PATCHES_A_BATCH]
        outputs = network(torch.stack([inputs[box[0], :, *box[1:]] for box in batch]))
        for box, output in zip(batch, outputs, strict=True):
            total[box] += output * weight
            weights[box] += weight
    return np.asarray((total / weights).clamp_(0, 1)[tuple(slice(n) for n in shape)].numpy())
