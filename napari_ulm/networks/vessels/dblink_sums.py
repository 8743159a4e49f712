"""DBlink whose onward branch is set to add its maps up, which takes the time loop out of training.

With the first layer's gates held open and the second's forget gate shut, the state after T maps is
a function of one sum for each pixel. The network is still DBlink and computes what the recurrence
would; only the rest of it is trained.
"""

import copy

import torch
from torch import Tensor

from napari_ulm.networks.vessels.dblink import HIDDEN, DBlink

OPEN = 17.0  # a gate with this bias is 1 in float32
# For each cell: the input channel that it adds, that channel's gain, and its input gate's bias.
# They span the counts and velocities of one to fifty maps without saturating.
CELLS = {
    1: ((0, 3.0, OPEN), (0, 0.4, OPEN), (0, 0.15, OPEN), (0, 0.05, OPEN)),
    3: ((0, 0.3, OPEN), (1, 0.6, OPEN), (2, 0.6, OPEN), (1, 30.0, -0.7)),
}


@torch.no_grad()
def make_summing(network: DBlink) -> None:
    """Set the onward branch to add up its maps."""
    first, second = network.onward.first, network.onward.second
    assert first.gates.bias is not None and second.gates.bias is not None
    first.gates.weight.zero_()
    bias = first.gates.bias.view(4, HIDDEN)
    bias[:3], bias[3] = OPEN, 0
    for cell, (channel, gain, gate) in enumerate(CELLS[first.inputs]):
        first.gates.weight[3 * HIDDEN + cell, channel, 2, 2] = gain
        bias[0, cell] = gate
    second.gates.weight[:, HIDDEN:] = 0
    second.gates.weight[HIDDEN : 2 * HIDDEN] = 0
    second.gates.bias[HIDDEN : 2 * HIDDEN] = -OPEN


def is_summing(network: DBlink) -> bool:
    """Say whether the onward branch is still as `make_summing` set it."""
    ideal = copy.deepcopy(network)
    make_summing(ideal)
    *exact, bias = zip(network.onward.parameters(), ideal.onward.parameters(), strict=True)
    # Weight decay pulls at the shut gate's bias, which has room to spare.
    return all(torch.equal(a, b) for a, b in exact) and torch.allclose(*bias, atol=OPEN / 3)


def summed(maps: Tensor) -> Tensor:
    """Return the first layer's c after `maps` (batch, time, channel, z, x); sums add."""
    cells = [
        (gain * maps[:, :, channel]).tanh_().sum(1) * torch.tensor(gate).sigmoid()
        for channel, gain, gate in CELLS[maps.shape[2]]
    ]
    return torch.stack(cells, -1).permute(0, 3, 1, 2)


def read_summed(network: DBlink, total: Tensor, last_map: Tensor) -> Tensor:
    """Return what `network.last` would, from the `summed` maps."""
    return network.read(network.onward.second(total.tanh(), None)[0], last_map)
