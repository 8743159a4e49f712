"""The network of the default model: a small residual U-Net over cells, in 2D+t or 3D+t."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from itertools import accumulate, chain, islice

import torch
from torch import Tensor, nn

from napari_ulm.networks.bubbles.features import channel_count
from napari_ulm.networks.bubbles.trailnet import TrailNet

DILATIONS = (1, 2, 4, 1)  # in time, at the coarse level
HALO_FRAMES = 3 + sum(DILATIONS)
HALO_CELLS = 4 + 2 * len(DILATIONS)
GROUP_CELLS = 2**16


class Block(nn.Module):
    """A convolution in time, then one in space, added to groups of frames (t, *space, c)."""

    def __init__(self, ndim: int, width: int, dilation: int) -> None:
        super().__init__()
        inner = width // (ndim - 1)  # a 3D kernel has three times the taps
        self.time = nn.Conv2d(width, inner, (3, 1), dilation=(dilation, 1))
        self.space = (nn.Conv2d if ndim == 2 else nn.Conv3d)(inner, inner, 3, padding=1)
        self.mix = nn.Linear(inner, width)

    @property
    def reach(self) -> int:
        return self.time.dilation[0]

    def forward(self, groups: Iterator[Tensor], wanted: range) -> Iterator[Tensor]:
        """Groups with no frame in `wanted` pass unchanged."""
        start, room = 0, None
        for x, pieces in _windows(groups, self.reach):
            if start < wanted.stop and start + len(x) > wanted.start:
                window = torch.cat(pieces, out=room if room is None else room.resize_(0))
                room = None if torch.is_grad_enabled() else window  # fresh memory is slow
                # With channels last, each of these changes of shape is a view.
                rows = window.flatten(1, -2)[None].movedim(-1, 1)
                y = self.time(rows).relu_().movedim(1, -1).reshape(*x.shape[:-1], -1)
                x = self.mix(_last(self.space, y).relu_()).add_(x)
            start += len(x)
            yield x


def _last(layer: nn.Module, x: Tensor) -> Tensor:
    """Apply a convolution to (t, ..., *space, channel)."""
    assert isinstance(layer.weight, Tensor)
    leading = x.shape[: 1 - layer.weight.ndim]
    y: Tensor = layer(x.flatten(0, len(leading) - 1).movedim(-1, 1))
    return y.movedim(1, -1).view(*leading, *y.shape[2:], -1)


def _windows(groups: Iterator[Tensor], reach: int) -> Iterator[tuple[Tensor, list[Tensor]]]:
    """Yield each group, and pieces that join to it with `reach` more frames on each side.

    Past the ends, those are zeros.
    """
    group = next(groups)
    zeros = group.new_zeros(reach, *group.shape[1:])
    held, waiting = [zeros, group], deque([group])
    for group in chain(groups, [zeros]):
        held.append(group)
        if group is not zeros:
            waiting.append(group)
        while waiting and sum(map(len, held)) >= (size := len(waiting[0])) + 2 * reach:
            yield waiting.popleft(), _frames(held, 0, size + 2 * reach)
            held = _frames(held, size, sum(map(len, held)))


def _frames(pieces: list[Tensor], start: int, stop: int) -> list[Tensor]:
    """Return the parts of `pieces` that hold frames `start:stop` of them all."""
    return [
        piece[max(start - first, 0) : stop - first]
        for piece, first in zip(pieces, accumulate(map(len, pieces), initial=0), strict=False)
        if start - len(piece) < first < stop
    ]


class CellNet(nn.Module):
    """Maps features (t, channel, *cells) to votes (t, 1 + ndim, *cells).

    A vote is the logit of a bubble's share in the cell, and the offset to it in pixels. In
    training, an axis of scenes follows time. The features begin with the opinions of `trails`.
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
        self.trails = TrailNet(ndim, 3 * width // 2)
        self.ndim = ndim
        with torch.no_grad():
            self.vote.bias[0] = -5.0  # bubbles are rare

    def forward(self, features: Tensor, keep: slice = slice(None)) -> Tensor:
        """Return the votes of the frames `keep`; the others are their context."""
        # A few frames at a time flow through all the layers, so that they stay in the cache.
        ndim, kept, axis = self.ndim, range(len(features))[keep], -1 - self.ndim
        # conv3d is slow on a batch of one.
        size = max(GROUP_CELLS // features.shape[-ndim:].numel(), 2)
        inputs, summit, trust = features.tensor_split([-2 * ndim, -ndim], dim=axis)
        parts = inputs.tensor_split(1 if self.training else max(len(inputs) // size, 1))
        skips: deque[Tensor] = deque()

        def descend(x: Tensor) -> Tensor:
            skips.append(x)
            return _last(self.down, x)

        groups = [part.movedim(axis, -1) for part in parts]
        room = groups[0].new_empty(groups[0].shape, dtype=torch.float32)  # the first is longest
        stream: Iterator[Tensor] = (_last(self.enter, room[: len(x)].copy_(x)) for x in groups)
        halo = HALO_FRAMES
        for block in (self.before, *self.coarse, self.after, self.last):
            assert isinstance(block, Block)
            if block is self.after:
                stream = (_last(self.up, x).add_(skips.popleft()) for x in stream)
            halo -= block.reach
            stream = block(stream, range(kept.start - halo, kept.stop + halo))
            if block is self.before:
                stream = map(descend, stream)
        needed = islice(stream, bisect_left(list(accumulate(map(len, parts))), kept.stop) + 1)
        votes = torch.cat([self.vote(x).float() for x in needed])[keep].movedim(-1, axis)
        logit, offsets = votes.tensor_split([1], dim=axis)
        return torch.cat([logit, offsets.lerp(summit[keep].float(), trust[keep].float())], axis)
