"""The part of the default model that looks along each trail, and tells the cells what it saw.

Along its own trail a bubble stands still, so a small network in time alone can gather evidence
that one on the grid would need a kernel for each velocity to see.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from napari_ulm.networks.bubbles.trails import DRAWN, DRAWN_FRAMES
from napari_ulm.networks.bubbles.tubes import tube_channels
from napari_ulm.networks.bubbles.votes import cells_around

DILATIONS = (1, 2, 4, 8, 1)
POOLED_AT = 2  # the block before which a frame's trails are compared
CONSTANTS = 4  # of the recording, after each tube's own channels
NEAR = 2.5  # pixels from a bubble within which a trail is on it


def opinion_channels(ndim: int) -> int:
    """The trails' agreement, their logit, chance and share, and the offset to them."""
    return 4 + ndim


class TrailNet(nn.Module):
    """Maps tubes (..., seed, frame, channel) to verdicts (..., seed, drawn frame, value).

    A verdict is the logit of being on a bubble, and the bubble's position in pixels.
    """

    def __init__(self, ndim: int, width: int) -> None:
        super().__init__()
        self.enter = nn.Linear(tube_channels(ndim) + CONSTANTS, width)
        self.along = nn.ModuleList(
            nn.Conv2d(width, width, (1, 3), padding=(0, d), dilation=(1, d)) for d in DILATIONS
        )
        self.mix = nn.ModuleList(nn.Linear(width, width) for _ in DILATIONS)
        self.own = nn.Sequential(nn.Linear(width, width), nn.ReLU())
        self.rest = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.verdict = nn.Linear(width, 1 + ndim)

    def forward(self, tubes: Tensor, places: Tensor) -> Tensor:
        """`places` is (..., seed, drawn frame, ndim)."""
        x = self.enter(tubes.float())
        for n, (along, mix) in enumerate(zip(self.along, self.mix, strict=True)):
            if n == POOLED_AT:
                # The others show what chance gives here, and how bright the bubbles are.
                x = x + self.rest(self.own(x.mean(-2, keepdim=True)).mean(-3, keepdim=True))
            y = along(x.flatten(0, -3)[None].movedim(-1, 1)).relu_().movedim(1, -1)
            x = mix(y.reshape(x.shape)).add_(x)
        values: Tensor = self.verdict(x[..., DRAWN_FRAMES, :]).float()
        return values + F.pad(places, (1, 0))


def verdict_loss(network: TrailNet, tubes: Tensor, places: Tensor, misses: Tensor) -> Tensor:
    """Return the verdicts' mean loss; `misses` leads from `places` to the nearest bubbles."""
    verdicts, on = network(tubes, places), (misses.norm(dim=-1) < NEAR).float()
    moved = verdicts[..., 1:] - places
    error = F.smooth_l1_loss(moved, misses, reduction="none", beta=0.3).sum(-1)
    chance = F.binary_cross_entropy_with_logits(verdicts[..., 0], on, reduction="none")
    inside = tubes[..., DRAWN_FRAMES, 0]
    return (inside * chance.add(on * error, alpha=0.3)).mean()


def draw_verdicts(verdicts: Tensor, own: slice, cells: tuple[int, ...]) -> Tensor:
    """Return (t, ..., `opinion_channels`, *cells) for the frames `own` of verdicts (t, ...).

    Each cell gets the mean of the trails that pass it, weighted by their chances.
    """
    device, steps = verdicts.device, torch.arange(2 * DRAWN + 1, device=verdicts.device)
    seeded = torch.arange(own.start, own.stop, device=device)[:, None] + DRAWN - steps
    passing = verdicts[seeded.clamp(0, len(verdicts) - 1), ..., steps, :].movedim(1, -2)
    there = ((seeded >= 0) & (seeded < len(verdicts))).view(len(seeded), 1, 1, -1, 1)
    leading = passing.shape[:-3]
    passing = passing.reshape(len(seeded), -1, *passing.shape[-3:])
    logit, position = passing.tensor_split([1], dim=-1)
    cell, offset, share = cells_around(position)

    index = torch.arange(leading.numel(), device=device).view(len(seeded), -1, 1, 1, 1)
    for along, side in zip(cell.unbind(-1), cells, strict=True):
        there = there & (along >= 0) & (along < side)
        index = index * side + along.clamp(0, side - 1)
    chance, size = logit.sigmoid(), leading.numel() * math.prod(cells)
    weight, index = (chance.square() * share * there).flatten(), index.flatten()
    total = weight.new_zeros(size).index_add_(0, index, weight).index_select(0, index)
    said = (logit / 3 + 1).expand_as(share), 3 * chance * share, 3 * share
    values = torch.stack([total.log1p().view_as(share), *said, *offset.unbind(-1)]).flatten(1)
    drawn = values.new_zeros(len(values), size)
    drawn.index_add_(1, index, values * (weight / (total + 1e-3)))
    return drawn.view(-1, *leading, *cells).movedim(0, len(leading))
