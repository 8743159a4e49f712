"""Running a network on the best device, in pieces small enough for its memory."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from napari_ulm.networks.devices import best_device


class Runner:
    """Calls `network` on CPU tensors, halving an input that is too large along one of `axes`.

    An output depends on `halo` steps of the input either way, and cuts fall on even steps, so the
    result is that of one pass. What is still too large for a GPU runs on the CPU.
    """

    def __init__(self, network: torch.nn.Module, axes: range, halo: int) -> None:
        self.device = best_device()
        self.limit = math.inf  # values in one input
        self._network, self._axes, self._halo = network, axes, halo

    def __call__(self, x: Tensor, *options: object) -> Tensor:
        axis = max(self._axes, key=lambda axis: x.shape[axis])
        side, halo = x.shape[axis], self._halo
        middle = side // 4 * 2
        divisible = middle >= max(2 * halo, 1)  # smaller pieces would be mostly halo
        if x.numel() <= self.limit or not divisible:
            try:
                return self._run(x, options)
            except RuntimeError as error:
                # CUDA raises a subclass of its own, and Apple's back end only says so.
                if self.device.type == "cpu" or "out of memory" not in str(error):
                    raise
            self.limit = min(self.limit, x.numel() - 1)
            if not divisible:
                self.device, self.limit = torch.device("cpu"), math.inf
                return self._run(x, options)
        first = self(x.narrow(axis, 0, middle + halo), *options).narrow(axis, 0, middle)
        second = self(x.narrow(axis, middle - halo, side - middle + halo), *options)
        return torch.cat([first, second.narrow(axis, halo, side - middle)], axis)

    def _run(self, x: Tensor, options: tuple[object, ...]) -> Tensor:
        network: Callable[..., Tensor] = self._network.to(self.device)
        with torch.no_grad():
            return network(x.to(self.device), *options).cpu()
