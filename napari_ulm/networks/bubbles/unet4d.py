"""The 4D U-Net of Beruard et al., with true 3 x 3 x 3 x 3 convolutions.

Between layers a tensor is (batch, t, channel, z, y, x), so that time folds into the batch of
torch's 3D operators without a copy.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CHANNELS = 4
SLOPE = 0.01


class Conv4d(nn.Module):
    """A convolution with zero padding; `weight` is (out, in, t, z, y, x)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs, 3, 3, 3, 3))
        self.bias = nn.Parameter(torch.zeros(outputs))
        nn.init.kaiming_normal_(self.weight, SLOPE)

    def forward(self, x: Tensor) -> Tensor:
        # One 3D convolution computes all three time taps, which are then shifted and added.
        weight = self.weight.movedim(2, 0).flatten(0, 1)
        bias = F.pad(self.bias, [len(self.bias)] * 2)
        frames = x.flatten(0, 1).contiguous(memory_format=torch.channels_last_3d)
        taps = F.conv3d(frames, weight, bias, padding=1).movedim(1, -1)
        summed: Tensor = _AddTaps.apply(taps.unflatten(0, x.shape[:2]))  # type: ignore[no-untyped-call]
        return summed.movedim(-1, 2)


class _AddTaps(torch.autograd.Function):
    """(batch, t, ..., 3 * c) to (batch, t, ..., c). Autograd's own slices would cost as much as
    the convolution."""

    @staticmethod
    def forward(context: object, taps: Tensor) -> Tensor:
        earlier, same, later = taps.chunk(3, dim=-1)
        total = same.clone(memory_format=torch.contiguous_format)
        total[:, 1:] += earlier[:, :-1]
        total[:, :-1] += later[:, 1:]
        return total

    @staticmethod
    def backward(context: object, *gradients: Tensor) -> Tensor:
        padded = F.pad(gradients[0], [0, 0] * 4 + [1, 1])
        return torch.cat([padded[:, 2:], padded[:, 1:-1], padded[:, :-2]], dim=-1)


class BatchNorm4d(nn.BatchNorm3d):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.flatten(0, 1)).view_as(input)


def max_pool4d(x: Tensor) -> Tensor:
    """Halve t, z, y and x."""
    pooled = F.max_pool3d(x.flatten(0, 1), 2).unflatten(0, x.shape[:2])
    return torch.maximum(pooled[:, 0::2], pooled[:, 1::2])


def upsample4d(x: Tensor) -> Tensor:
    """Double t, z, y and x by repeating."""
    batch, t, channels, nz, ny, nx = x.shape
    spread = x.movedim(2, -1).reshape(batch, t, 1, nz, 1, ny, 1, nx, 1, channels)
    repeated = spread.expand(-1, -1, 2, -1, 2, -1, 2, -1, 2, -1)
    return repeated.reshape(batch, 2 * t, 2 * nz, 2 * ny, 2 * nx, channels).movedim(-1, 2)


def _level(inputs: int, outputs: int) -> nn.Sequential:
    layers = []
    for channels in (inputs, outputs):
        layers += [Conv4d(channels, outputs), BatchNorm4d(outputs), nn.LeakyReLU(SLOPE)]
    return nn.Sequential(*layers)


class UNet4d(nn.Module):
    """Maps (batch, t, 4, z, y, x) to (batch, t, z, y, x) in 0..1. Sides are multiples of 4."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.encoder = nn.ModuleList([_level(CHANNELS, width), _level(width, 2 * width)])
        self.bottleneck = _level(2 * width, 4 * width)
        self.decoder = nn.ModuleList([_level(6 * width, 2 * width), _level(3 * width, width)])
        self.head = nn.Linear(width, 1)
        nn.init.constant_(self.head.bias, -4.0)  # bubbles are rare

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for level in self.encoder:
            skips.append(level(x))
            x = max_pool4d(skips[-1])
        x = self.bottleneck(x)
        for level in self.decoder:
            joined = torch.cat([part.movedim(2, -1) for part in (upsample4d(x), skips.pop())], -1)
            x = level(joined.movedim(-1, 2))
        logits: Tensor = self.head(x.movedim(2, -1))[..., 0]
        return logits.float().sigmoid()
