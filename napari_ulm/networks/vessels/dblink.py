"""DBlink: two 2-layer ConvLSTMs, one for each direction of time, and a head for each output.

Maps are (batch, time, channel, z, x) and outputs are logits.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

HIDDEN = 4
# The full width and the dilation of each 5 x 5 layer of the head.
BASE_HEAD = ((128, 1), (256, 1), (64, 1))
DILATED_HEAD = ((128, 1), (256, 2), (256, 4), (128, 8), (64, 16))

Cell = tuple[Tensor, Tensor]
State = tuple[Cell, Cell]


class ConvLSTM(nn.Module):
    """One layer: a convolution on [x, h] gives the gates i, f, o and g."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.gates = nn.Conv2d(inputs + HIDDEN, 4 * HIDDEN, 5, padding=2)
        assert self.gates.bias is not None
        self.inputs = inputs
        self.gates.bias.data.view(4, HIDDEN)[1] = 3.0  # remember by default

    def forward(self, x: Tensor, cell: Cell | None) -> Cell:
        """Return the next (h, c); `cell` is None before the first step."""
        if cell is None:
            weight = self.gates.weight[:, : self.inputs]
            i, _, o, g = functional.conv2d(x, weight, self.gates.bias, padding=2).chunk(4, 1)
            c = (i.sigmoid() * g.tanh()).float()
        else:
            i, f, o, g = self.gates(torch.cat([x, cell[0]], 1)).float().chunk(4, 1)
            c = torch.addcmul(f.sigmoid() * cell[1], i.sigmoid(), g.tanh())
        return o.sigmoid() * c.tanh(), c


class Branch(nn.Module):
    """Two stacked ConvLSTM layers."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.first, self.second = ConvLSTM(inputs), ConvLSTM(HIDDEN)

    def forward(self, x: Tensor, state: State | None) -> State:
        first = self.first(x, state and state[0])
        return first, self.second(first[0], state and state[1])


class DBlink(nn.Module):
    """`width` scales the head; at 1 it is the thesis's."""

    def __init__(self, inputs: int, dilated: bool, width: float = 1.0) -> None:
        super().__init__()
        self.onward, self.reverse = Branch(inputs), Branch(inputs)
        widths, dilations = zip(*(DILATED_HEAD if dilated else BASE_HEAD), strict=True)
        channels = [2 * HIDDEN, *(max(1, round(full * width)) for full in widths)]
        layers: list[nn.Module] = []
        for (a, b), dilation in zip(pairwise(channels), dilations, strict=True):
            layers += [_near_identity(nn.Conv2d(a, b, 5, 1, 2 * dilation, dilation)), nn.ReLU(True)]
        last = 1 if dilated else 5
        self.head = nn.Sequential(*layers, nn.Conv2d(channels[-1], 1, last, padding=last // 2))
        self.reach = 4 + 2 * sum(dilations) + last // 2
        """Pixels that one output sees to each side in one map."""

    def forward(self, maps: Tensor) -> Tensor:
        """Return the output for every map, (batch, time, z, x)."""
        times = range(maps.shape[1])
        past, future = _sweep(self.onward, maps, times), _sweep(self.reverse, maps, times[::-1])
        return torch.cat([self.head(torch.cat([past[t], future[t]], 1)) for t in times], 1)

    def last(self, maps: Tensor) -> Tensor:
        """Return the output for the last map alone, (batch, 1, z, x)."""
        state = None
        for t in range(maps.shape[1]):
            state = self.onward(maps[:, t], state)
        assert state is not None
        return self.read(state[1][0], maps[:, -1])

    def read(self, past: Tensor, last_map: Tensor) -> Tensor:
        """Return the last output from the onward h; the reverse branch has seen one map by then."""
        joined = torch.cat([past, self.reverse(last_map, None)[1][0]], 1)
        logits: Tensor = self.head(joined.contiguous(memory_format=torch.channels_last))
        return logits


def _sweep(branch: Branch, maps: Tensor, times: range) -> dict[int, Tensor]:
    state, outputs = None, {}
    for t in times:
        state = branch(maps[:, t], state)
        outputs[t] = state[1][0]
    return outputs


def _near_identity(layer: nn.Conv2d) -> nn.Conv2d:
    """Start by passing channels on, so that fine detail survives the dilated layers."""
    nn.init.kaiming_normal_(layer.weight).data.mul_(0.5)
    for channel in range(layer.out_channels):
        layer.weight.data[channel, channel % layer.in_channels, 2, 2] += 0.7
    assert layer.bias is not None
    nn.init.constant_(layer.bias, 0.05)
    return layer
