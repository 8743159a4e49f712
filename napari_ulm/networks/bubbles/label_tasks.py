"""Crops of a recording with its reviewed labels, as each bubble network trains on them."""

from functools import partial
from typing import Any

import numpy as np
import torch

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array
from napari_ulm.data.progress import Progress, tracked
from napari_ulm.networks.bubbles.examples import Example, labelled
from napari_ulm.networks.bubbles.models import Loaded
from napari_ulm.networks.bubbles.patch_task import Patch, patch_task
from napari_ulm.networks.bubbles.patches import PATCH
from napari_ulm.networks.bubbles.reviewed import Reviewed
from napari_ulm.networks.bubbles.scene_task import SHAPES, scene_task
from napari_ulm.networks.bubbles.streams import (
    complex_and_coherence,
    context,
    feature_reader,
    recording_standard,
)
from napari_ulm.networks.bubbles.votes import draw_spots
from napari_ulm.networks.training import Task

CONTEXT = 7  # frames that the network sees on each side of the reviewed ones
MOST_VOXELS = 2**26  # held for training; past that, an even sample of the stretches is used

Piece = tuple[Any, Array, Array, Array]
"""Inputs (t, channel, ...), the reviewed mask (t, ...), and the labels' frames and pixels."""


def label_task(model: Loaded, reviewed: Reviewed, info: dict[str, Any], progress: Progress) -> Task:
    rec, spans = reviewed.rec, reviewed.spans()
    most = max(MOST_VOXELS // (32 * rec.grid.size), 1)
    paper = model.info["model"] == "unet4d"
    standard = recording_standard(rec) if paper else None
    features = None if paper else feature_reader(rec, model)
    pieces: list[Piece] = []
    for span in tracked(spans[:: -(-len(spans) // most)], progress):
        start, stop, _ = context(rec, *span, CONTEXT)
        known = reviewed.known(start, stop)
        if standard:
            first, last, own = context(rec, start, stop, 1)  # for the first phase step
            inputs: Any = standard.channels(*complex_and_coherence(rec, first, last))[own]
        elif features:
            inputs = torch.tensor(features(start, stop))
            known = known[:, *[slice(None, None, 2)] * rec.grid.ndim]
            extra = np.subtract(inputs.shape[2:], known.shape[1:])
            known = np.pad(known, [(0, 0), *((0, n) for n in extra)])
        if known.any():
            pieces.append((inputs, known, *reviewed.bubbles(start, stop)))
    if not any(len(piece[2]) for piece in pieces):
        raise UlmError("The reviewed regions hold no bubble to train on; label some first.")
    # The held-out labels are for the test alone, so each epoch is scored on training crops.
    if paper:
        patch = partial(_patch, pieces)
        return patch_task(model.network, info, patch, patch, batch_size=4)
    example = partial(_example, pieces)
    return scene_task(model.network, info, example, example, batch_size=1)


def _box(rng: np.random.Generator, known: Array, sides: Array, align: int) -> tuple[slice, ...]:
    """Return a box of `sides`, or less where `known` is smaller, about a reviewed place."""
    centre = np.unravel_index(rng.choice(np.flatnonzero(known)), known.shape)
    sides = np.minimum(sides, known.shape)
    corner = np.clip(centre - sides // 2, 0, known.shape - sides) // align * align
    return tuple(map(slice, corner, corner + sides))


def _example(pieces: list[Piece], rng: np.random.Generator) -> Example:
    inputs, known, frame, position = pieces[rng.integers(len(pieces))]
    sides = np.array(SHAPES[position.shape[1]][0][1:]) // 2
    _, *box = _box(rng, known, np.array([len(known), *sides]), align=2)
    position = position - [2 * side.start for side in box]
    return labelled(inputs[:, :, *box], frame, position, torch.from_numpy(known[:, *box]))


def _patch(pieces: list[Piece], rng: np.random.Generator) -> Patch:
    inputs, known, frame, position = pieces[rng.integers(len(pieces))]
    if np.less(known.shape, PATCH).any():
        raise UlmError(f"The 4D U-Net trains on patches of {PATCH}; use a larger recording.")
    time, *box = _box(rng, known, np.array(PATCH), align=1)
    rows = (frame >= time.start) & (frame < time.stop)
    position = position[rows] - [side.start for side in box]
    target = draw_spots(frame[rows] - time.start, position, np.ones(len(position)), PATCH)
    return inputs[time, :, *box], np.where(known[time, *box], target.clip(max=1), np.nan)
