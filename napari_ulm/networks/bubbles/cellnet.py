"""The network of the default model: a small residual U-Net over cells, in 2D+t or 3D+t."""

from collections import deque
from collections.abc import Iterator
from itertools import chain

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from napari_ulm.networks.bubbles.features import channel_count

DILATIONS = (1, 2, 4, 1)  # in time, at the coarse level
HALO_FRAMES = 3 + sum(DILATIONS)
HALO_CELLS = 4 + 2 * len(DILATIONS)
GROUP_CELLS = 2**17


class Block(nn.Module):
    """A convolution in time, then one in space, added to groups of frames (t, *space, c)."""

    def __init__(self, ndim: int, width: int, dilation: int) -> None:
        super().__init__()
        inner = width // (ndim - 1)  # a 3D kernel has three times the taps
        self.time = nn.Conv2d(width, inner, (3, 1), dilation=(dilation, 1))
        self.space = (nn.Conv2d if ndim == 2 else nn.Conv3d)(inner, inner, 3, padding=1)
        self.mix = nn.Linear(inner, width)

    def forward(self, groups: Iterator[Tensor]) -> Iterator[Tensor]:
        reach = self.time.dilation[0]
        for window in _windows(groups, reach):
            # With channels last, each of these changes of shape is a view.
            x, rows = window[reach:-reach], window.flatten(1, -2)[None].movedim(-1, 1)
            y = F.relu(self.time(rows), inplace=True).movedim(1, -1).reshape(*x.shape[:-1], -1)
            yield x + self.mix(F.relu(self.space(y.movedim(-1, 1)), inplace=True).movedim(1, -1))


def _last(layer: nn.Module, x: Tensor) -> Tensor:
    """Apply a convolution to (t, *space, channel)."""
    y: Tensor = layer(x.movedim(-1, 1))
    return y.movedim(1, -1)


def _windows(groups: Iterator[Tensor], reach: int) -> Iterator[Tensor]:
    """Yield each group of frames with `reach` more on each side, which are zeros past the ends."""
    group = next(groups)
    zeros = group.new_zeros(reach, *group.shape[1:])
    held, sizes = [zeros, group], deque([len(group)])
    for group in chain(groups, [zeros]):
        frames = torch.cat([*held, group])
        if group is not zeros:
            sizes.append(len(group))
        while sizes and len(frames) >= sizes[0] + 2 * reach:
            yield frames[: sizes[0] + 2 * reach]
            frames = frames[sizes.popleft() :]
        held = [frames]


class CellNet(nn.Module):
    """Maps features (t, channel, *cells) to votes (t, 1 + ndim, *cells).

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
        # A few frames at a time flow through all the layers, so that they stay in the cache.
        ndim = features.ndim - 2
        size = len(features) if self.training else max(GROUP_CELLS // features[0, 0].numel(), 1)
        inputs, summit, trust = features.tensor_split([-2 * ndim, -ndim], dim=1)
        skips: deque[Tensor] = deque()

        def descend(x: Tensor) -> Tensor:
            skips.append(x)
            return _last(self.down, x)

        groups = (group.movedim(1, -1).contiguous().float() for group in inputs.split(size))
        stream = map(descend, self.before(_last(self.enter, x) for x in groups))
        for block in self.coarse:
            stream = block(stream)
        fine = self.last(self.after(_last(self.up, x) + skips.popleft() for x in stream))
        votes = torch.cat([self.vote(x).float() for x in fine]).movedim(-1, 1)
        return torch.cat([votes[:, :1], votes[:, 1:].lerp(summit.float(), trust.float())], dim=1)
