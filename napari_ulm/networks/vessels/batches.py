"""The compact network's training set: a stream of the thesis's patches and of varied scenes."""

from collections import deque
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from napari_ulm.data.grid import Array, Grid
from napari_ulm.networks.vessels.dblink_batches import MAPS
from napari_ulm.networks.vessels.inputs import Quality, density_gain, draw_features, mirrored
from napari_ulm.processing.raster import Points, draw_steps, sorted_points
from napari_ulm.simulation import renal
from napari_ulm.simulation.variety import varied_tree

MARGIN = 64  # a scene is this much larger than a patch
KEPT = 300  # scenes of each kind to draw patches from


@dataclass(frozen=True)
class Scene:
    features: Array
    """(z, x, CHANNELS)"""
    conditions: Array
    targets: Array
    """(z, x, 2): the mask, and the chance that later tracks cross a pixel, or NaN if unknown."""


def thesis_scene(rng: np.random.Generator, size: int) -> Scene:
    """Return a part of one of the thesis's trees, mostly seen for 1 to 50 maps."""
    vessels = renal.renal_tree(rng)
    if rng.random() < 0.08:
        vessels = renal.moved_at_random(vessels, rng)
    pixel = 0.008 * 7 ** rng.random() if rng.random() < 0.15 else renal.PIXEL
    grid, mask = renal.vessel_patch(vessels, size, rng, renal.field(pixel))
    lengths = [1, MAPS ** rng.random(), rng.uniform(5, 1.1 * MAPS), MAPS * 6 ** rng.random()]
    maps = rng.choice(lengths, p=[0.17, 0.25, 0.55, 0.03])
    clock = np.arange(round(maps * renal.FRAMES_PER_MAP)) / renal.FRAME_RATE
    bubbles = 100 if rng.random() < 0.7 else int(rng.integers(30, 200))
    points = vessels.flow(bubbles, clock, rng, flat=True)
    quality = Quality.of(points[:4000], renal.FRAME_RATE)
    gain = density_gain(points, renal.field(pixel))
    features = draw_features(points, grid, renal.FRAME_RATE, quality, gain)
    targets = np.stack([mask, np.full(mask.shape, np.nan)], axis=-1, dtype=np.float32)
    return Scene(features, quality.conditions(pixel), targets)


def varied_scene(rng: np.random.Generator, size: int) -> Scene:
    """Return the start of an acquisition with random settings; its rest is the second target."""
    while True:
        tree, seen = varied_tree(rng, size)
        points = sorted_points(tree.tracks)
        early, late = points[points.frame < seen], points[points.frame >= seen]
        if len(early) > size // 2 and len(late) and tree.mask.mean() < 0.9:
            break
    grid, rate = tree.grid, tree.frame_rate
    quality = Quality.of(early, rate)
    features = draw_features(early, grid, rate, quality, density_gain(early, grid))
    longer = (int(late.frame.max()) + 1 - seen) / seen
    crossed = -np.expm1(-_crossings(late, grid, rate) * (4 / max(longer, 1)))
    targets = np.stack([tree.mask, crossed], axis=-1, dtype=np.float32)
    return Scene(features, quality.conditions(grid.spacing[0]), targets)


def _crossings(points: Points, grid: Grid, frame_rate: float) -> Array:
    return np.asarray(draw_steps(points.steps(frame_rate), np.empty((len(points), 0)), grid)[1])


class SceneStream:
    """Makes one new scene for each batch, and cuts the batch from the last few hundred."""

    def __init__(self, patch_size: int, batch_size: int, thesis_share: float) -> None:
        self.patch_size, self.batch_size, self.thesis_share = patch_size, batch_size, thesis_share
        self.thesis: deque[Scene] = deque(maxlen=KEPT)
        self.varied: deque[Scene] = deque(maxlen=KEPT)

    def batch(self, rng: np.random.Generator, device: torch.device) -> tuple[Tensor, ...]:
        """Return features and targets (batch, channel, z, x), with the conditions between them."""
        size = self.patch_size + MARGIN
        for _ in range(1 if self.varied else 2 * self.batch_size):
            if rng.random() < self.thesis_share or not self.thesis:
                self.thesis.append(thesis_scene(rng, size))
            if rng.random() > self.thesis_share or not self.varied:
                self.varied.append(varied_scene(rng, size))
        thesis = int(self.thesis_share * self.batch_size + rng.random())
        patches = [self._patch(rng, n < thesis) for n in range(self.batch_size)]
        features, conditions, targets = (
            torch.from_numpy(np.stack(part)).to(device) for part in zip(*patches, strict=True)
        )
        return features.permute(0, 3, 1, 2), conditions, targets.permute(0, 3, 1, 2)

    def _patch(self, rng: np.random.Generator, thesis: bool) -> tuple[Array, Array, Array]:
        scenes = self.thesis if thesis else self.varied
        scene = scenes[int(rng.integers(len(scenes)))]
        # The fuller of two places, as empty ones teach little.
        window = max(
            (
                np.s_[z : z + self.patch_size, x : x + self.patch_size]
                for z, x in rng.integers(MARGIN + 1, size=(2, 2))
            ),
            key=lambda window: scene.targets[window][::4, ::4, 0].sum(),
        )
        # The thesis's trees point down, so they are only mirrored left to right.
        axes = tuple(a for a in ((1,) if thesis else (0, 1)) if rng.random() < 0.5)
        features, targets = scene.features[window], scene.targets[window]
        return mirrored(features, axes), scene.conditions, np.flip(targets, axes)
