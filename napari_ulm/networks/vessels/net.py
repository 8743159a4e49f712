"""The compact vessel network: a residual U-Net that works at half resolution and below."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_ulm.networks.vessels.inputs import CHANNELS, CONDITIONS

WIDTHS = (32, 48, 64, 96, 96)
DEPTHS = (1, 1, 2, 2, 2)
STRIDE = 2 ** len(WIDTHS)


class Residual(nn.Module):
    """One convolution added to its input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.conv(x)
        return y.add_(x).relu_()


class VesselNet(nn.Module):
    """Maps features (batch, CHANNELS, z, x) and conditions (batch, CONDITIONS) to two logits.

    The first says that a pixel is in a vessel, the second that later tracks will cross it.
    """

    reach = 160
    """Pixels to each side beyond which an input changes the output by next to nothing."""

    def __init__(self, width: float = 1.0) -> None:
        super().__init__()
        self.widths = widths = [max(4, round(full * width)) for full in WIDTHS]
        self.conditions = nn.Sequential(
            nn.Linear(CONDITIONS, 32), nn.SiLU(), nn.Linear(32, sum(widths))
        )
        self.down = nn.ModuleList(
            [nn.Conv2d(CHANNELS, widths[0], 4, 2, 1)]
            + [nn.Conv2d(a, b, 2, 2) for a, b in pairwise(widths)]
        )
        self.encode = nn.ModuleList(
            nn.Sequential(*(Residual(n) for _ in range(depth)))
            for n, depth in zip(widths, DEPTHS, strict=True)
        )
        self.up = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairwise(widths))
        self.decode = nn.ModuleList(Residual(n) for n in widths[:-1])
        self.head = nn.Conv2d(widths[0], 2 * 4, 3, padding=1)
        for layer in self.down:
            assert isinstance(layer, nn.Conv2d)
            nn.init.kaiming_normal_(layer.weight)

    def forward(self, features: Tensor, conditions: Tensor) -> Tensor:
        rows, columns = features.shape[2:]
        x = features
        if rows % STRIDE or columns % STRIDE:
            x = functional.pad(x, (0, -columns % STRIDE, 0, -rows % STRIDE))
        shifts = self.conditions(conditions)[..., None, None].split(self.widths, 1)
        skips = []
        for down, encode, shift in zip(self.down, self.encode, shifts, strict=True):
            x = encode(down(x).add_(shift).relu_())
            skips.append(x)
        for level in reversed(range(len(self.up))):
            x = self.decode[level](self.up[level](x).add_(skips[level]))
        # In bfloat16 the logits would tie, and ties blur the ranking of pixels.
        with torch.autocast(x.device.type, enabled=self.training and x.dtype == torch.bfloat16):
            logits = self.head(x if self.training else x.float())
        return functional.pixel_shuffle(logits, 2)[..., :rows, :columns]
