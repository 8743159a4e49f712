"""AdamW, except that hidden convolutions take orthogonalised momentum steps (Muon).

Every direction of a layer then learns at the same pace, which saves most of the steps that a small
network without normalisation needs.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch

from napari_ulm.networks.devices import fast_precision

MOMENTUM = 0.95
# A quintic whose iteration drives every singular value of a matrix to about 1.
QUINTIC = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.Optimizer):
    """Takes AdamW's arguments and learning rates."""

    def __init__(
        self,
        parameters: Iterable[torch.Tensor],
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(parameters, {"lr": 1e-3, "betas": betas, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                state = self.state[weight]
                if weight.ndim > 1 and min(len(weight), weight[0].numel()) >= 4:
                    update = _orthogonal(weight.grad, state)
                else:
                    update = _adam(weight.grad, state, *group["betas"])
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update, alpha=group["lr"])


def _orthogonal(gradient: torch.Tensor, state: dict[str, torch.Tensor]) -> torch.Tensor:
    if not state:
        state["mean"] = torch.zeros_like(gradient)
    state["mean"].lerp_(gradient, 1 - MOMENTUM)
    x: torch.Tensor = gradient.lerp(state["mean"], MOMENTUM).flatten(1)
    tall = x.shape[0] > x.shape[1]
    x = (x.T if tall else x) / (x.norm() + 1e-12)
    with fast_precision(x.device):
        for _ in range(5):
            gram = x @ x.T
            mix = torch.addmm(gram, gram, gram, beta=QUINTIC[1], alpha=QUINTIC[2])
            x = torch.addmm(x, mix, x, beta=QUINTIC[0])
    # 0.2 is the usual root mean square of an AdamW step.
    x = x.float() * (0.2 * math.sqrt(x.shape[1]))
    return (x.T if tall else x).reshape(gradient.shape)


def _adam(
    gradient: torch.Tensor, state: dict[str, torch.Tensor], beta1: float, beta2: float
) -> torch.Tensor:
    if not state:
        state.update(mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
        state["step"] = torch.zeros(())
    step = float(state["step"].add_(1))
    mean: torch.Tensor = state["mean"].lerp_(gradient, 1 - beta1) / (1 - beta1**step)
    square: torch.Tensor = state["square"].lerp_(gradient * gradient, 1 - beta2) / (1 - beta2**step)
    return mean / (square.sqrt() + 1e-8)
