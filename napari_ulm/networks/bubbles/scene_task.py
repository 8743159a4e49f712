"""Training the default model on random scenes, or on crops of a user's recordings."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from napari_ulm.data.table import positions
from napari_ulm.networks.bubbles.cellnet import CellNet
from napari_ulm.networks.bubbles.examples import Example, batch_loss, scene_example
from napari_ulm.networks.bubbles.pairs import Pair, random_mixing
from napari_ulm.networks.bubbles.trailnet import verdict_loss
from napari_ulm.networks.muon import Muon
from napari_ulm.networks.training import Task
from napari_ulm.simulation.scenes import random_scene

# (t, *space). Each axis is sometimes long, so that the network does not lean on the border.
SHAPES: dict[int, list[tuple[int, ...]]] = {
    2: [(32, 48, 48), (48, 64, 64), (48, 48, 96), (40, 96, 56), (28, 96, 112), (16, 72, 80)],
    3: [
        (24, 24, 24, 24),
        (36, 32, 32, 32),
        (32, 40, 24, 32),
        (32, 24, 40, 28),
        (28, 32, 16, 48),
        (16, 36, 36, 36),
    ],
}
SHORT, SHORT_SHARE = (1, 4, 9), 0.05  # frames of the scenes that have only a few, and their share
VALIDATION_SCENES = 40
# The trail network learns far faster from single frames of many scenes than from a few whole ones.
TRAIL_SCENES, TRAIL_FRAMES = 400, 24  # kept of each shape, and drawn for each scene of a batch
TRAIL_WEIGHT = 10.0  # which makes the two losses about equal

Draw = Callable[[Generator], Example]


def random_example(rng: Generator, ndim: int) -> Example:
    shape = SHAPES[ndim][rng.integers(len(SHAPES[ndim]))]
    if rng.random() < SHORT_SHARE:
        shape = (int(rng.choice(SHORT)), *SHAPES[ndim][-1][1:])
    scene = random_scene(rng, shape)
    return scene_example(scene.frames, scene.frame, scene.position)


def mixed_example(rng: Generator, pairs: Sequence[Pair]) -> Example:
    """Crop a random pair, mixed with a random λ."""
    pair = pairs[int(rng.integers(len(pairs)))]
    space = np.array(pair.labels.target.shape[1:])
    sides = np.minimum(SHAPES[len(space)][0][1:], space)
    corner = rng.integers(space - sides + 1)
    frames = pair.mixture.image(
        random_mixing(rng), (slice(None), *map(slice, corner, corner + sides))
    )
    tracks = pair.labels.tracks
    return scene_example(frames, tracks["frame"].to_numpy(), positions(tracks) - corner)


def scene_task(
    network: torch.nn.Module,
    info: dict[str, Any],
    training: Draw,
    validation: Draw,
    batch_size: int,
    reuse: int = 1,
    pool: int = 1,
) -> Task:
    """A scene is seen about `reuse` times while it is among the last `pool`."""
    assert isinstance(network, CellNet)
    scenes = _Scenes(network, validation, batch_size, deque(maxlen=pool))
    draw = partial(_fresh, training, math.ceil(batch_size / reuse))
    return Task("bubbles", network, info, scenes.loss, scenes.score, Muon, draw)


def _fresh(draw: Draw, count: int, rng: Generator) -> tuple[list[Example], Generator]:
    return [draw(rng) for _ in range(count)], rng


class _Scenes:
    def __init__(self, network: CellNet, validation: Draw, size: int, pool: deque[Example]) -> None:
        self._network, self._validation, self._size, self._pool = network, validation, size, pool
        self._trails: dict[int, deque[tuple[Tensor, ...]]] = defaultdict(
            partial(deque, maxlen=TRAIL_SCENES)
        )

    def loss(self, drawn: tuple[list[Example], Generator], device: torch.device) -> Tensor:
        """Each fresh example passes through the network with earlier ones of its shape."""
        (fresh, rng), losses = drawn, []
        for n, example in enumerate(x.to(device) for x in fresh):
            self._pool.append(example)
            alike = [x for x in self._pool if x.features.shape == example.features.shape]
            again = rng.integers(len(alike), size=len(range(n, self._size, len(fresh))) - 1)
            losses.append(batch_loss(self._network, [example, *(alike[i] for i in again)]))
            if example.trails:
                losses[-1] = losses[-1] + self._trail_loss(rng, example, 1 + len(again))
        return torch.stack(losses).mean()

    def _trail_loss(self, rng: Generator, example: Example, scenes: int) -> Tensor:
        kept = self._trails[example.trails[0].shape[1]]
        kept.append(example.trails)
        chosen = (kept[i] for i in rng.integers(len(kept), size=TRAIL_FRAMES * scenes))
        frames = [[x[t] for x in one] for one in chosen for t in [rng.integers(len(one[0]))]]
        with torch.autocast("cpu", enabled=False):  # in which half precision cannot be stacked
            batch = [torch.stack(part) for part in zip(*frames, strict=True)]
        return TRAIL_WEIGHT * verdict_loss(self._network.trails, *batch)

    def score(self, device: torch.device) -> float:
        """Return minus the validation loss of the votes."""
        losses = [batch_loss(self._network, [x.to(device)]) for x in self._held_out]
        return -torch.stack(losses).mean().item()

    @cached_property
    def _held_out(self) -> list[Example]:
        # Three numbers, where training seeds have two, so that no scene is in both.
        return [
            self._validation(np.random.default_rng([0, n, 1])) for n in range(VALIDATION_SCENES)
        ]
