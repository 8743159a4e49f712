"""The one training loop. A run lives in a folder, and running it again resumes it.

model.safetensors is the best epoch so far, state.safetensors the last one with its optimiser,
and curves.csv and curves.png its loss and validation score.
"""

import json
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from napari_ulm.data.errors import UlmError
from napari_ulm.data.progress import Progress, quiet
from napari_ulm.io.atomic import replacing
from napari_ulm.networks.checkpoints import read_checkpoint, write_checkpoint
from napari_ulm.networks.devices import best_device, fast_precision
from napari_ulm.networks.feed import ahead
from napari_ulm.networks.recipe import Recipe

WARM_UP_STEPS = 50

Epoch = dict[str, float]


@dataclass(frozen=True)
class Task:
    """What to train. `info` goes into the checkpoint and must suffice to rebuild `network`."""

    kind: str
    network: torch.nn.Module
    info: dict[str, Any]
    loss: Callable[[Any, torch.device], torch.Tensor]
    """Takes what `draw` made or, with no `draw`, the generator to draw a batch with."""
    score: Callable[[torch.device], float]
    """Validates; higher is better."""
    optimiser: Callable[..., torch.optim.Optimizer] = torch.optim.AdamW
    draw: Callable[[np.random.Generator], Any] | None = None
    """The part of making a batch that keeps no state, and so may run in a worker."""


def fit(
    task: Task,
    recipe: Recipe,
    folder: Path,
    progress: Progress = quiet,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> pd.DataFrame:
    """Train, or resume, the run in `folder`; return its curves, a row an epoch."""
    device = best_device()
    network = task.network.to(device)
    optimiser = task.optimiser(
        network.parameters(), betas=(recipe.beta1, 0.999), weight_decay=recipe.weight_decay
    )
    info = json.loads(json.dumps({**task.info, "recipe": asdict(recipe)}, default=str))
    epochs = _resume(folder, info, network, optimiser)
    steps = range(len(epochs) * recipe.steps_per_epoch, recipe.epochs * recipe.steps_per_epoch)
    batches = ahead(
        partial(_batch, task.draw, recipe.seed), steps, recipe.workers if task.draw else 0
    )
    while len(epochs) < recipe.epochs and _stalled(epochs) < (recipe.stop_after or math.inf):
        began, total = time.process_time(), 0.0
        network.train()
        first = len(epochs) * recipe.steps_per_epoch
        for step in range(first, first + recipe.steps_per_epoch):
            progress(step / steps.stop)
            rate = optimiser.param_groups[0]["lr"] = _learning_rate(recipe, step, epochs)
            batch = next(batches)
            with fast_precision(device):
                loss = task.loss(batch, device)
            optimiser.zero_grad()
            loss.backward()
            if not torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
                raise UlmError("Training diverged; lower the learning rate.")
            optimiser.step()
            total += loss.item()
        network.eval()
        with torch.no_grad():
            score = float(task.score(device))
        epochs.append(
            {
                "epoch": len(epochs) + 1,
                "loss": total / recipe.steps_per_epoch,
                "score": score,
                "learning_rate": rate,
                "cpu_seconds": time.process_time() - began,
            }
        )
        if _stalled(epochs) == 0:
            best = {**info, "trained": epochs[-1]}
            write_checkpoint(folder / "model.safetensors", task.kind, network.state_dict(), best)
        _save_state(folder, info, epochs, network, optimiser)
        _save_curves(folder, pd.DataFrame(epochs))
        on_epoch(epochs[-1])
    progress(1.0)
    return pd.DataFrame(epochs)


def _batch(draw: Callable[[np.random.Generator], Any] | None, seed: int, step: int) -> Any:
    # Seeding by step gives a resumed run the batches of an unbroken one.
    rng = np.random.default_rng([seed, step])
    return draw(rng) if draw else rng


def _stalled(epochs: list[Epoch]) -> int:
    """Count the epochs since the best one. Those up to a "rescored" one are no rivals."""
    scores = [e["score"] for e in takewhile(lambda e: "rescored" not in e, reversed(epochs))]
    return len(scores) - 1 - int(np.argmax(scores[::-1])) if scores else 0


def _learning_rate(recipe: Recipe, step: int, epochs: list[Epoch]) -> float:
    steps = recipe.epochs * recipe.steps_per_epoch
    if recipe.schedule == "cosine":
        factor = (1 + math.cos(math.pi * step / steps)) / 2
    else:
        stalls = (_stalled(epochs[: n + 1]) for n in range(len(epochs)))
        factor = 0.1 ** sum(n > 0 and n % (recipe.patience + 1) == 0 for n in stalls)
    return recipe.learning_rate * factor * min(1.0, (step + 1) / min(WARM_UP_STEPS, steps / 10))


def _save_state(
    folder: Path,
    info: dict[str, Any],
    epochs: list[Epoch],
    network: torch.nn.Module,
    optimiser: torch.optim.Optimizer,
) -> None:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for index, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in moments.items()}
    described = {"run": info, "epochs": epochs}
    write_checkpoint(folder / "state.safetensors", "training", tensors, described)


def _resume(
    folder: Path, info: dict[str, Any], network: torch.nn.Module, optimiser: torch.optim.Optimizer
) -> list[Epoch]:
    if not (folder / "state.safetensors").exists():
        return []
    tensors, saved = read_checkpoint(folder / "state.safetensors", "training")
    was, now = ({**run, **run["recipe"]} for run in (saved["run"], info))
    free = ("recipe", "epochs", "workers")  # nothing else may change in a run
    if changed := [k for k in now if k not in free and was.get(k) != now[k]]:
        raise UlmError(f"{folder} holds a run with another {changed[0]}; choose a new folder.")
    groups: dict[str, dict[str, torch.Tensor]] = {}
    for key, value in tensors.items():
        owner, name = key.split("/", 1)
        groups.setdefault(owner, {})[name] = value
    network.load_state_dict(groups.pop("network"))
    state = {int(index): moments for index, moments in groups.items()}
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
    return list(saved["epochs"])


def _save_curves(folder: Path, curves: pd.DataFrame) -> None:
    from matplotlib.figure import Figure

    with replacing(folder / "curves.csv") as draft:
        curves.to_csv(draft, index=False)
    figure = Figure(figsize=(8, 3), layout="constrained")
    for axes, column in zip(figure.subplots(1, 2), ("loss", "score"), strict=True):
        axes.plot(curves["epoch"], curves[column], marker=".")
        axes.set(xlabel="epoch", ylabel=column)
    with replacing(folder / "curves.png") as draft:
        figure.savefig(draft)
