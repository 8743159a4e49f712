"""Training the 4D U-Net on patches, as its paper does."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array
from napari_ulm.networks.bubbles.pairs import Pair, random_mixing
from napari_ulm.networks.bubbles.patches import PATCH, Standard
from napari_ulm.networks.training import Task

VALIDATION_BATCHES = 16

Patch = tuple[Array, Array]
"""Channels (t, 4, z, y, x) and target (t, z, y, x), which is NaN where it is not known."""
Draw = Callable[[np.random.Generator], Patch]


def mixed_patch(rng: np.random.Generator, pairs: Sequence[Pair]) -> Patch:
    """Cut a patch from a random pair, mixed with a random λ."""
    pair, mixing = pairs[int(rng.integers(len(pairs)))], random_mixing(rng)
    mixture, shape = pair.mixture, pair.labels.target.shape
    if any(n < side for n, side in zip(shape[1:], PATCH[1:], strict=True)):
        raise UlmError(f"Volumes of {shape[1:]} are smaller than a patch, {PATCH[1:]}; use larger.")
    corner = rng.integers([1, 0, 0, 0], np.subtract(shape, PATCH) + 1)
    box = tuple(slice(c, c + n) for c, n in zip(corner, PATCH, strict=True))
    sample = (slice(None, None, 3),) * 4
    standard = Standard.of(mixture.image(mixing, sample), mixture.coherence(mixing, sample))
    earlier = (slice(box[0].start - 1, box[0].stop), *box[1:])  # for the first phase step
    channels = standard.channels(mixture.image(mixing, earlier), mixture.coherence(mixing, earlier))
    return channels[1:], pair.labels.patch(box)


def augmented(rng: np.random.Generator, patch: Patch) -> Patch:
    """Swap the space axes and flip y and x, at random."""
    order = rng.permutation(3) - 3
    flips = tuple(axis for axis in (-2, -1) if rng.random() < 0.5)
    channels, target = (np.flip(np.moveaxis(x, order, (-3, -2, -1)), flips) for x in patch)
    return channels, target


def patch_task(
    network: torch.nn.Module,
    info: dict[str, Any],
    training: Draw,
    validation: Draw,
    batch_size: int,
) -> Task:
    """The score is minus the validation loss."""

    @cache
    def held_out() -> list[list[Tensor]]:
        rng = np.random.default_rng(0)
        return [_stacked([validation(rng) for _ in range(4)]) for _ in range(VALIDATION_BATCHES)]

    def loss(batch: list[Tensor], device: torch.device) -> Tensor:
        channels, target = (x.to(device) for x in batch)
        known = target.isfinite()
        return F.mse_loss(network(channels)[known], target[known])

    def score(device: torch.device) -> float:
        return -float(np.mean([loss(batch, device).item() for batch in held_out()]))

    return Task("bubbles", network, info, loss, score, draw=partial(_batch, training, batch_size))


def _batch(draw: Draw, size: int, rng: np.random.Generator) -> list[Tensor]:
    return _stacked([augmented(rng, draw(rng)) for _ in range(size)])


def _stacked(patches: list[Patch]) -> list[Tensor]:
    return [torch.from_numpy(np.stack(x)) for x in zip(*patches, strict=True)]
