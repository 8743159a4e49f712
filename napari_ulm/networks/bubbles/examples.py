"""What the default model trains on: a scene's features with their targets, and the loss on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from napari_ulm.data.grid import Array
from napari_ulm.networks.bubbles.cellnet import CellNet
from napari_ulm.networks.bubbles.features import scene_features
from napari_ulm.networks.bubbles.trailnet import NEAR, draw_verdicts
from napari_ulm.networks.bubbles.trails import DRAWN
from napari_ulm.networks.bubbles.votes import vote_loss, vote_targets


class Example(NamedTuple):
    """Features and target votes, each (t, channel, *cells), and each cell's weight in the loss.

    `trails` holds the tubes, their places, and the steps from those to the nearest bubbles. It is
    empty if the features already hold the trails' opinions, which are then not trained.
    """

    features: Tensor
    target: Tensor
    weight: Tensor
    trails: tuple[Tensor, ...] = ()

    def to(self, device: torch.device) -> "Example":
        # A copy lets go of a worker's shared memory.
        features, target, weight, *trails = (
            x.to(device, copy=True) for x in (*self[:3], *self.trails)
        )
        return Example(features, target, weight, tuple(trails))


def labelled(
    features: Tensor, frame: Array, position: Array, known: Tensor | None = None
) -> Example:
    """Take the bubbles' frames and positions in pixels; `known` masks the labelled cells."""
    target = vote_targets(frame, position, (len(features), *features.shape[2:]))
    # Without this, the few crowded scenes would outweigh all the others.
    weight = 0.1 / (target[:, 0].sum() + 60).sqrt().view(*[1] * (features.ndim - 1))
    return Example(features, target.half(), weight if known is None else weight * known)


def scene_example(frames: Array, frame: Array, position: Array) -> Example:
    """Take clutter-filtered frames, and every bubble in them."""
    features, tubes, places = scene_features(frames)
    time = np.arange(len(frames))[:, None, None] + np.arange(-DRAWN, DRAWN + 1)
    time = np.broadcast_to(time, places.shape[:-1])[..., None]
    apart = 2 * NEAR  # so that no bubble of another frame is near
    bubbles = np.column_stack([frame * apart, position])
    points = np.concatenate([time * apart, places.numpy()], axis=-1)
    _, nearest = KDTree(bubbles).query(points, distance_upper_bound=NEAR)
    misses = torch.from_numpy(np.pad(position, [(0, 1), (0, 0)])[nearest]).float() - places
    misses[nearest == len(bubbles)] = apart
    return labelled(features, frame, position)._replace(trails=(tubes, places, misses))


def batch_loss(network: CellNet, batch: Sequence[Example]) -> Tensor:
    """Return the mean loss of the votes on examples of one shape."""
    parts = zip(*((*example[:3], *example.trails[:2]) for example in batch), strict=True)
    features, target, weight, *trails = (torch.stack([x.float() for x in p], 1) for p in parts)
    if trails:
        with torch.no_grad():
            verdicts = network.trails(*trails)
        opinions = draw_verdicts(verdicts, slice(0, len(verdicts)), features.shape[3:])
        features = torch.cat([opinions, features], dim=2)
    return vote_loss(network(features), target, weight) / len(batch)
