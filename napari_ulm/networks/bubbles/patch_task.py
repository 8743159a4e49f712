"""Training the 4D U-Net on patches, as its paper does."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array
from napari_ulm.networks.bubbles.pairs import Pair, random_mixing
from napari_ulm.networks.bubbles.patches import PATCH, Standard

VALIDATION_BATCHES = 16

Patch = tuple[Array, Array]
"""Channels (t, 4, z, y, x) and target (t, z, y, x), which is NaN where it is not known."""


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


class PatchTask:
    """The `loss` and `score` of a `training.Task`. The score is minus the validation loss."""

    def __init__(
        self,
        network: torch.nn.Module,
        training: Callable[[np.random.Generator], Patch],
        validation: Callable[[np.random.Generator], Patch],
        batch_size: int,
    ) -> None:
        self._network, self._batch_size = network, batch_size
        self._training, self._validation = training, validation

    def loss(self, rng: np.random.Generator, device: torch.device) -> Tensor:
        patches = [augmented(rng, self._training(rng)) for _ in range(self._batch_size)]
        return self._error(patches, device)

    def score(self, device: torch.device) -> float:
        return -float(np.mean([self._error(batch, device).item() for batch in self._held_out]))

    @cached_property
    def _held_out(self) -> list[list[Patch]]:
        rng = np.random.default_rng(0)
        return [[self._validation(rng) for _ in range(4)] for _ in range(VALIDATION_BATCHES)]

    def _error(self, patches: list[Patch], device: torch.device) -> Tensor:
        channels, target = (
            torch.from_numpy(np.stack(x)).to(device) for x in zip(*patches, strict=True)
        )
        known = target.isfinite()
        return F.mse_loss(self._network(channels)[known], target[known])
