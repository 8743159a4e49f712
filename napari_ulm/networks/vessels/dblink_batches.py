"""DBlink's training set: patches of the thesis's trees with at least 5% vessel."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

from napari_ulm.data.grid import Grid
from napari_ulm.networks.vessels.dblink import DBlink
from napari_ulm.networks.vessels.dblink_maps import draw_map
from napari_ulm.networks.vessels.dblink_sums import make_summing, read_summed, summed
from napari_ulm.networks.vessels.settings import VesselTraining
from napari_ulm.simulation import renal

MAPS = renal.FRAMES // renal.FRAMES_PER_MAP
TRAINING_STREAM = 1  # no seed of `simulate_tree` gives these trees

Predict = Callable[[np.random.Generator, torch.device], tuple[Tensor, Tensor, Tensor]]
"""Draws a batch; returns the network's logits, the true masks, and each patch's number of maps."""


def renal_patch(number: int, maps: int, size: int, channels: int) -> tuple[Tensor, Tensor]:
    """Return the first `maps` maps (1, time, channel, z, x) of one patch, and its mask."""
    rng = np.random.default_rng([number, TRAINING_STREAM])
    vessels = renal.renal_tree(rng)
    grid, mask = renal.vessel_patch(vessels, size, rng)
    clock = np.arange(maps * renal.FRAMES_PER_MAP) / renal.FRAME_RATE
    steps = vessels.flow(100, clock, rng, flat=True).steps(renal.FRAME_RATE)
    wider = Grid((size + 16, size + 16), grid.spacing, grid.to_mm([-8, -8]))
    steps = steps[np.flatnonzero(wider.contains(steps.position))]
    slot = steps.frame // renal.FRAMES_PER_MAP
    sequence = [
        draw_map(steps[np.flatnonzero(slot == t)], grid, renal.FRAME_RATE, channels)
        for t in range(maps)
    ]
    return torch.stack(sequence, 1), torch.from_numpy(mask)[None, None]


def dblink_batches(network: DBlink, settings: VesselTraining, batch_size: int) -> Predict:
    """Return the function that runs `network` on a random batch."""
    shape = settings.patch_size, network.onward.first.inputs

    def length(rng: np.random.Generator) -> int:
        uniform, short = rng.integers(1, MAPS + 1), (MAPS + 1) ** rng.random() ** 1.5
        return int(uniform if settings.lengths == "uniform" or rng.random() < 0.5 else short)

    @cache
    def summed_patch(number: int) -> tuple[Tensor, ...]:
        count = length(np.random.default_rng(number))
        maps, mask = renal_patch(number, count, *shape)
        return summed(maps).half(), maps[:, -1].half(), mask, torch.full((1, 1, 1, 1), count)

    def predict(rng: np.random.Generator, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        numbers = rng.integers(settings.patches, size=batch_size).tolist()
        if settings.recurrence == "summed":
            patches = [summed_patch(number) for number in numbers]
        else:
            count = length(rng)
            counts = torch.full((1, 1, 1, 1), count)
            patches = [(*renal_patch(number, count, *shape), counts) for number in numbers]
        parts = zip(*patches, strict=True)
        *inputs, mask, maps = (torch.cat([x.to(device).float() for x in part]) for part in parts)
        if settings.recurrence == "summed":
            make_summing(network)  # or weight decay would reopen the forget gate
            return read_summed(network, *inputs), mask, maps
        return (network.last if settings.recurrence == "last" else network)(*inputs), mask, maps

    return predict
