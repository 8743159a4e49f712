"""The network of the default model: a small residual U-Net over cells, in 2D+t or 3D+t."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from napari_ulm.networks.features import channel_count

DILATIONS = (1, 2, 4, 1)  # in time, at the coarse level
HALO_FRAMES = 3 + sum(DILATIONS)
HALO_CELLS = 4 + 2 * len(DILATIONS)


class Block(nn.Module):
    """A convolution in time, then one in space, added to the input (batch * t, c, *space)."""

    def __init__(self, ndim: int, width: int, dilation: int) -> None:
        super().__init__()
        inner = width // (ndim - 1)  # a 3D kernel has three times the taps
        self.time = nn.Conv2d(width, inner, (3, 1), padding=(dilation, 0), dilation=(dilation, 1))
        self.space = (nn.Conv2d if ndim == 2 else nn.Conv3d)(inner, inner, 3, padding=1)
        self.mix = nn.Linear(inner, width)

    def forward(self, x: Tensor, frames: int) -> Tensor:
        # With channels last, each of these changes of shape is a view.
        last = x.movedim(1, -1)
        rows = last.reshape(len(x) // frames, frames, -1, x.shape[1]).movedim(-1, 1)
        y = F.relu(self.time(rows), inplace=True).movedim(1, -1).reshape(*last.shape[:-1], -1)
        y = F.relu(self.space(y.movedim(-1, 1)), inplace=True)
        mixed: Tensor = self.mix(y.movedim(1, -1))
        return x + mixed.movedim(-1, 1)


class CellNet(nn.Module):
    """Maps features (batch, t, channel, *cells) to votes (batch, t, 1 + ndim, *cells).

    A vote is the logit of a bubble's share in the cell, and the offset to it in pixels.
    """

    def __init__(self, ndim: int, width: int) -> None:
        super().__init__()
        conv, transposed = (
            (nn.Conv2d, nn.ConvTranspose2d) if ndim == 2 else (nn.Conv3d, nn.ConvTranspose3d)
        )
        self.enter = conv(channel_count(ndim), width, 1)
        self.before = Block(ndim, width, 1)
        self.down = conv(width, 2 * width, 2, stride=2)
        self.coarse = nn.ModuleList(Block(ndim, 2 * width, d) for d in DILATIONS)
        self.up = transposed(2 * width, width, 2, stride=2)
        self.after = Block(ndim, width, 1)
        self.last = Block(ndim, width, 1)
        self.vote = nn.Linear(width, 1 + ndim)
        with torch.no_grad():
            self.vote.bias[0] = -5.0  # bubbles are rare

    def forward(self, features: Tensor) -> Tensor:
        batch, frames = features.shape[:2]
        ndim = features.ndim - 3
        x, summit, trust = features.flatten(0, 1).tensor_split([-2 * ndim, -ndim], dim=1)
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)
        x = self.before(self.enter(x), frames)
        coarse = self.down(x)
        for block in self.coarse:
            coarse = block(coarse, frames)
        x = self.after(x + self.up(coarse), frames)
        x = self.last(x, frames)
        mass, offset = self.vote(x.movedim(1, -1)).float().movedim(-1, 1).tensor_split([1], dim=1)
        votes = torch.cat([mass, offset.lerp(summit, trust)], dim=1)
        return torch.unflatten(votes, 0, (batch, frames))
