"""Between bubble positions and the default network's votes, in both directions.

A bubble's unit mass is shared among the cells around it, and each of them points at it. Drawing
every vote as a spot then gives one peak a bubble, as high as the network is sure of it.
"""

import math
from functools import reduce

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from napari_ulm.data.grid import Array
from napari_ulm.processing.compiled import kernel

SIGMA = 1.25  # of a drawn spot, in pixels
REACH = 4
FAINTEST = 0.003
# The network sees only its surroundings, and trained among many bubbles; in empty frames it would
# take chance alignments of noise for faint ones. So the mass that is drawn as 0.5 goes from the
# first of CUTS to the second as the cells' mean squared mass goes between the two of CROWDING.
CUTS = {2: (0.65, 0.45), 3: (0.62, 0.45)}
CROWDING = {2: (8e-5, 2.5e-4), 3: (4e-5, 1.5e-4)}
CROWD_FRAMES = 6  # on each side


def cells_around(position: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the cells (..., corner, ndim) about each position (..., ndim) in pixels, their offsets
    to it, and their shares of it (..., corner)."""
    bits = torch.arange(position.shape[-1], device=position.device)
    corners = torch.arange(2 ** len(bits), device=position.device)[:, None] >> bits & 1
    cell = ((position - 0.5) / 2).floor().long()[..., None, :] + corners
    offset = position[..., None, :] - (2 * cell + 0.5)
    return cell, offset, reduce(torch.mul, (1 - offset.abs() / 2).unbind(-1))


def vote_targets(frame: Array, position: Array, shape: tuple[int, ...]) -> Tensor:
    """Return the mass and offset (t, 1 + ndim, *cells) for bubbles at `position`, in pixels.

    `shape` is (t, *cells).
    """
    ndim = position.shape[1]
    cell, offset, share = (x.flatten(0, 1).numpy() for x in cells_around(torch.tensor(position)))
    index = np.column_stack([frame.repeat(2**ndim), cell])
    rows = np.flatnonzero(((index >= 0) & (index < shape)).all(axis=1))
    rows = rows[np.argsort(share[rows])]  # so that the nearest bubble's offset is written last
    target = np.zeros((*shape, 1 + ndim), np.float32)
    np.add.at(target[..., 0], tuple(index[rows].T), share[rows])
    target[*index[rows].T, 1:] = offset[rows]
    return torch.from_numpy(target).movedim(-1, 1)


def vote_loss(votes: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Return the summed loss of votes (t, scene, 1 + ndim, *cells), weighted for each cell."""
    mass = target[:, :, 0].clamp(max=1)
    loss = F.binary_cross_entropy_with_logits(votes[:, :, 0], mass, reduction="none")
    miss = F.smooth_l1_loss(votes[:, :, 1:], target[:, :, 1:], reduction="none", beta=0.1)
    return ((loss + 0.4 * miss.sum(2) * mass.sqrt()) * weight).sum()


def draw_votes(votes: Tensor, shape: tuple[int, ...], keep: slice = slice(None)) -> Array:
    """Return the frames `keep`, (t, *shape) in 0..1, from votes (t, 1 + ndim, *cells)."""
    ndim, mass = len(shape), votes[:, 0].sigmoid()
    each = mass.square().flatten(1).mean(1)[None]
    crowding = F.avg_pool1d(each, 2 * CROWD_FRAMES + 1, 1, CROWD_FRAMES, False, False)
    cut = np.interp(crowding[0, keep].log().numpy(), np.log(CROWDING[ndim]), CUTS[ndim])
    excess = (mass[keep] - FAINTEST).numpy()
    frame, *cell = where = np.nonzero(excess > 0)
    offset = votes[keep, 1:].movedim(1, -1).numpy()[where].clip(-4, 4)
    position = 2 * np.column_stack(cell) + 0.5 + offset
    height = excess[where] * math.atanh(0.5) ** 0.5 / cut[frame]
    drawn = draw_spots(frame, position, height, (len(excess), *shape))
    return np.asarray(np.tanh(np.square(drawn, out=drawn), out=drawn))


def draw_spots(frame: Array, position: Array, height: Array, shape: tuple[int, ...]) -> Array:
    """Return frames of `shape` with a Gaussian spot at each position, in pixels."""
    missing = 4 - len(shape)  # an image is drawn as a volume of one slice
    drawn = np.zeros((shape[0], *[1] * missing, *shape[1:]), np.float32)
    position = np.ascontiguousarray(np.pad(position, [(0, 0), (missing, 0)]), float)
    _add_spots(drawn, np.ascontiguousarray(frame), position, height.astype(np.float32))
    return drawn.reshape(shape)


@kernel
def _add_spots(drawn: Array, frame: Array, position: Array, mass: Array) -> None:
    bell = np.empty((3, 2 * REACH + 1), np.float32)
    low, count = np.empty(3, np.int64), np.empty(3, np.int64)
    for n in range(len(mass)):
        for axis in range(3):
            centre = position[n, axis]
            low[axis] = max(round(centre) - REACH, 0)
            count[axis] = min(round(centre) + REACH + 1, drawn.shape[axis + 1]) - low[axis]
            for i in range(count[axis]):
                bell[axis, i] = np.exp(-0.5 * ((low[axis] + i - centre) / SIGMA) ** 2)
        for i in range(count[0]):
            for j in range(count[1]):
                height = mass[n] * bell[0, i] * bell[1, j]
                for k in range(count[2]):
                    drawn[frame[n], low[0] + i, low[1] + j, low[2] + k] += height * bell[2, k]
