"""Training the default model on random scenes, or on crops of a user's recordings."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from napari_ulm.data.grid import Array
from napari_ulm.data.table import positions
from napari_ulm.networks.bubbles.features import scene_features
from napari_ulm.networks.bubbles.pairs import Pair, random_mixing
from napari_ulm.networks.bubbles.votes import vote_loss, vote_targets
from napari_ulm.simulation.scenes import random_scene

# (t, *space). Each axis is sometimes long, so that the network does not lean on the border.
SHAPES: dict[int, list[tuple[int, ...]]] = {
    2: [(32, 48, 48), (36, 64, 64), (48, 48, 56), (24, 64, 80)],
    3: [(24, 24, 24, 24), (36, 24, 24, 28), (28, 16, 28, 40), (28, 28, 32, 32)],
}
SHORT_SHARE = 0.06  # of scenes that have only a few frames
REUSE = 3  # times that a scene is seen: its features cost more than a pass through the network
POOL = 150
VALIDATION_SCENES = 40


@dataclass(frozen=True)
class Example:
    """Features and target votes, each (t, channel, *cells), and each cell's weight in the loss."""

    features: Tensor
    target: Tensor
    weight: Tensor

    @classmethod
    def of(
        cls, inputs: Tensor, frame: Array, position: Array, known: Tensor | None = None
    ) -> "Example":
        """Take the bubbles' frames and positions in pixels; `known` masks the labelled cells."""
        target = vote_targets(frame, position, (len(inputs), *inputs.shape[2:]))
        # Without this, the few crowded scenes would outweigh all the others.
        weight = 0.1 / (target[:, 0].sum() + 60).sqrt()
        return cls(inputs, target, weight if known is None else weight * known)

    def loss(self, network: torch.nn.Module, device: torch.device) -> Tensor:
        votes = network(self.features.to(device))
        return vote_loss(votes, self.target.to(device), self.weight.to(device))


Draw = Callable[[np.random.Generator], Example]


def random_example(rng: np.random.Generator, ndim: int) -> Example:
    frames, *sides = SHAPES[ndim][rng.integers(len(SHAPES[ndim]))]
    if rng.random() < SHORT_SHARE:
        frames = int(rng.integers(1, 12))
    scene = random_scene(rng, (frames, *rng.permutation(sides).tolist()))
    inputs = scene_features(scene.frames)
    return Example.of(inputs, scene.frame, scene.position)


def mixed_example(rng: np.random.Generator, pairs: Sequence[Pair]) -> Example:
    """Crop a random pair, mixed with a random λ."""
    pair = pairs[int(rng.integers(len(pairs)))]
    space = np.array(pair.labels.target.shape[1:])
    sides = np.minimum(SHAPES[len(space)][0][1:], space)
    corner = rng.integers(space - sides + 1)
    frames = pair.mixture.image(
        random_mixing(rng), (slice(None), *map(slice, corner, corner + sides))
    )
    tracks = pair.labels.tracks
    inputs = scene_features(frames)
    return Example.of(inputs, tracks["frame"].to_numpy(), positions(tracks) - corner)


class SceneTask:
    """The `loss` and `score` of a `training.Task`. The score is minus the validation loss."""

    def __init__(
        self, network: torch.nn.Module, training: Draw, validation: Draw, batch_size: int
    ) -> None:
        self._network, self._batch_size = network, batch_size
        self._training, self._validation = training, validation
        self._pool: deque[Example] = deque(maxlen=POOL)

    def loss(self, rng: np.random.Generator, device: torch.device) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            batch = [self._training(rng) for _ in range(math.ceil(self._batch_size / REUSE))]
        self._pool += batch
        again = rng.integers(len(self._pool), size=self._batch_size - len(batch))
        batch += [self._pool[i] for i in again]
        return torch.stack([example.loss(self._network, device) for example in batch]).mean()

    def score(self, device: torch.device) -> float:
        return -float(np.mean([e.loss(self._network, device).item() for e in self._held_out]))

    @cached_property
    def _held_out(self) -> list[Example]:
        # Three numbers, where training seeds have two, so that no scene is in both.
        return [
            self._validation(np.random.default_rng([0, n, 1])) for n in range(VALIDATION_SCENES)
        ]
