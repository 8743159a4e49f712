"""Training a vessel model on simulated trees."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from napari_ulm.data.errors import UlmError
from napari_ulm.data.progress import Progress, quiet
from napari_ulm.evaluation.counts import Counts
from napari_ulm.evaluation.masks import mask_counts
from napari_ulm.networks.muon import Muon
from napari_ulm.networks.recipe import Recipe
from napari_ulm.networks.training import Epoch, Task, fit
from napari_ulm.networks.vessels.batches import SceneStream
from napari_ulm.networks.vessels.dblink import DBlink
from napari_ulm.networks.vessels.dblink_batches import dblink_batches
from napari_ulm.networks.vessels.dblink_sums import is_summing, make_summing
from napari_ulm.networks.vessels.models import build_network, load_network, run_network
from napari_ulm.networks.vessels.settings import VesselTraining
from napari_ulm.processing.raster import sorted_points
from napari_ulm.simulation import renal
from napari_ulm.simulation.tree import Tree, simulate_tree

DBLINK_WIDTH = 1 / 16
DBLINK_ONLY = ("recurrence", "lengths", "recall_weight", "patches")
# Weights of a varied scene's two losses. It hides most of its vessels, so they are mostly chance.
VARIED_MASK, VARIED_LATER = 0.22, 0.35


def train_vessels(
    settings: VesselTraining,
    recipe: Recipe,
    folder: Path,
    progress: Progress = quiet,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> pd.DataFrame:
    """Train, or resume, the run in `folder`; its best epoch is `model.safetensors` there."""
    network, width = _start(settings, recipe.seed)
    trees = [simulate_tree(renal.VALIDATION_SEED + n) for n in range(settings.validation_trees)]

    if isinstance(network, DBlink):
        predict = dblink_batches(network, settings, recipe.batch_size)

        def loss(rng: np.random.Generator, device: torch.device) -> Tensor:
            logits, mask, maps = predict(rng, device)
            weight = 1 + settings.recall_weight / maps.sqrt()
            return mask_loss(logits.float(), mask.expand_as(logits), settings, weight)

        def score(device: torch.device) -> float:
            return _mean_f1(network, trees)
    else:
        stream = SceneStream(settings.patch_size, recipe.batch_size, settings.thesis_share)
        held_out = SceneStream(settings.patch_size, 8 * settings.validation_trees, 0.0)
        varied = held_out.batch(np.random.default_rng([0, 0, 1]), torch.device("cpu"))

        def loss(rng: np.random.Generator, device: torch.device) -> Tensor:
            return _scene_loss(network, stream.batch(rng, device), settings)

        def score(device: torch.device) -> float:
            varied_loss = _scene_loss(network, [x.to(device) for x in varied], settings)
            return _mean_f1(network, trees) - float(varied_loss)

    unused = ("thesis_share",) if isinstance(network, DBlink) else DBLINK_ONLY
    info = {k: v for k, v in asdict(settings).items() if k not in unused} | {"width": width}
    if settings.start_from:  # A shared checkpoint should not give its author's folders away.
        info["start_from"] = "/".join(settings.start_from.parts[-2:])
    optimiser = Muon if settings.optimiser == "muon" else torch.optim.AdamW
    task = Task("vessels", network, info, loss, score, optimiser)
    return fit(task, recipe, Path(folder), progress, on_epoch)


def mask_loss(
    logits: Tensor, mask: Tensor, settings: VesselTraining, vessel_weight: Tensor | None = None
) -> Tensor:
    """Return the thesis's equation 3-7, or 3-5 plus 3-6."""
    if settings.loss == "bce":
        return functional.binary_cross_entropy_with_logits(logits, mask, pos_weight=vessel_weight)
    y = logits.sigmoid()
    variation = y.diff(dim=-2)[..., :-1].square() + y.diff(dim=-1)[..., :-1, :].square()
    return functional.mse_loss(y, mask) + settings.tv_weight * 2 * variation.sum() / y.numel()


def _scene_loss(
    network: torch.nn.Module, batch: Sequence[Tensor], settings: VesselTraining
) -> Tensor:
    features, conditions, targets = batch
    logits: Tensor = network(features, conditions).float()
    exact = targets[:, 1, 0, 0].isnan()
    loss = logits.new_zeros(())
    for rows, output, weight in (
        (exact, 0, 1.0),
        (~exact, 0, VARIED_MASK),
        (~exact, 1, VARIED_LATER),
    ):
        if rows.any():
            part = mask_loss(logits[rows, output], targets[rows, output], settings)
            loss = loss + weight * rows.float().mean() * part
    return loss


def _start(settings: VesselTraining, seed: int) -> tuple[torch.nn.Module, float]:
    summing = settings.recurrence == "summed"
    if settings.start_from:
        network, info = load_network(settings.start_from)
        if info["model"] != settings.model or settings.width not in (None, info["width"]):
            raise UlmError(
                f"{settings.start_from.name} is {info['model']} at width {info['width']:g}; "
                "train that same model and width."
            )
        if summing and isinstance(network, DBlink) and not is_summing(network):
            raise UlmError("That checkpoint was trained through time; set recurrence to last.")
        return network, info["width"]
    width = settings.width or (1.0 if settings.model == "default" else DBLINK_WIDTH)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        network = build_network(settings.model, width)
    if summing and isinstance(network, DBlink):
        make_summing(network)
    return network, width


def _mean_f1(network: torch.nn.Module, trees: list[Tree]) -> float:
    """Return the mean over the thesis's six times of the F1 pooled over `trees`."""
    stops = [t * renal.FRAMES_PER_MAP for t in renal.TIMES]
    pooled = [Counts()] * len(stops)
    for tree in trees:
        points = sorted_points(tree.tracks)
        maps = run_network(network, points, tree.grid, tree.frame_rate, stops, quiet)
        pooled = [c + mask_counts(m >= 0.5, tree.mask) for c, m in zip(pooled, maps, strict=True)]
    return float(np.mean([counts.f1 for counts in pooled]))
