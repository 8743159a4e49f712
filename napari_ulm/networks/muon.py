"""AdamW, except that hidden convolutions take orthogonalised momentum steps (Muon).

Every direction of a layer then learns at the same pace, which saves most of the steps that a small
network without normalisation needs.
"""

import math
from collections import defaultdict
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
            # Layers of one shape are stacked, since a GPU takes longer to start such small sums
            # than to do them.
            alike = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    alike[weight.shape].append(weight)
            for shape, weights in alike.items():
                if len(shape) > 1 and min(shape[0], shape[1:].numel()) >= 4:
                    steps = [_momentum(w.grad, self.state[w]) for w in weights]
                    updates = (
                        _orthogonal(torch.stack(steps).flatten(2)).reshape(-1, *shape).unbind()
                    )
                else:
                    updates = tuple(_adam(w.grad, self.state[w], *group["betas"]) for w in weights)
                for weight, update in zip(weights, updates, strict=True):
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.sub_(update, alpha=group["lr"])


def _momentum(gradient: torch.Tensor, state: dict[str, torch.Tensor]) -> torch.Tensor:
    if not state:
        state["mean"] = torch.zeros_like(gradient)
    state["mean"].lerp_(gradient, 1 - MOMENTUM)
    return gradient.lerp(state["mean"], MOMENTUM)


def _orthogonal(x: torch.Tensor) -> torch.Tensor:
    """Take matrices (n, rows, columns)."""
    tall = x.shape[1] > x.shape[2]
    x = (x.mT if tall else x) / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    with fast_precision(x.device):
        for _ in range(5):
            gram = x @ x.mT
            mix = torch.baddbmm(gram, gram, gram, beta=QUINTIC[1], alpha=QUINTIC[2])
            x = torch.baddbmm(x, mix, x, beta=QUINTIC[0])
    # 0.2 is the usual root mean square of an AdamW step.
    x = x.float() * (0.2 * math.sqrt(x.shape[2]))
    return x.mT if tall else x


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
