"""Training either bubble model on the shared loop, from simulation or from a user's recordings."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import torch

from napari_ulm.data.errors import UlmError
from napari_ulm.data.progress import Progress, part, quiet
from napari_ulm.networks.bubbles.models import WIDTHS, build_network, load_model
from napari_ulm.networks.bubbles.pairs import Pair, simulated_pairs
from napari_ulm.networks.bubbles.patch_task import mixed_patch, patch_task
from napari_ulm.networks.bubbles.scene_task import mixed_example, random_example, scene_task
from napari_ulm.networks.bubbles.settings import BubbleTraining
from napari_ulm.networks.recipe import Recipe
from napari_ulm.networks.training import Epoch, fit

T = TypeVar("T")


def train_bubbles(
    settings: BubbleTraining,
    recipe: Recipe,
    folder: Path,
    pairs: Sequence[Pair] | None = None,
    progress: Progress = quiet,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> pd.DataFrame:
    """Train in `folder`, on simulation or on two or more `pairs`, of which the last validate."""
    ndim = pairs[0].labels.target.ndim - 1 if pairs else settings.dimensions
    if (settings.model, ndim) not in WIDTHS:
        raise UlmError("The 4D U-Net is for 3D+t recordings; train the default model on 2D+t.")
    if pairs is not None and len(pairs) < 2:
        raise UlmError("Training needs two pairs or more, since one is kept for validation.")
    torch.manual_seed(recipe.seed)
    info: dict[str, Any] = asdict(settings) | {
        "dimensions": ndim,
        "data": "recorded" if pairs else "simulated",
    }
    info["width"] = settings.width or WIDTHS[settings.model, ndim]
    if settings.start:
        start = load_model(settings.start, ndim)
        if start.info["model"] != settings.model:
            raise UlmError(f"{settings.start} is a {start.info['model']} model; train it as one.")
        network = start.network
        info |= {"width": start.info["width"], "start": start.digest}
    else:
        network = build_network(settings.model, ndim, info["width"])

    if settings.model == "unet4d":
        pairs = pairs or simulated_pairs(
            settings.recordings, recipe.workers, part(progress, 0, 0.05)
        )
        task = patch_task(network, info, *_split(mixed_patch, pairs), recipe.batch_size)
    else:
        scene = partial(random_example, ndim=ndim)
        draws = _split(mixed_example, pairs) if pairs else (scene, scene)
        task = scene_task(network, info, *draws, recipe.batch_size, settings.reuse, settings.pool)
    return fit(task, recipe, folder, part(progress, 0.05, 1), on_epoch)


def _split(draw: Callable[..., T], pairs: Sequence[Pair]) -> tuple[partial[T], partial[T]]:
    held = max(len(pairs) // 10, 1)
    return partial(draw, pairs=pairs[:-held]), partial(draw, pairs=pairs[-held:])
