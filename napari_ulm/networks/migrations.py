"""Bringing checkpoints of earlier formats up to today's, with no change in what they compute."""

from typing import Any

import torch
import torch.nn.functional as F

Tensors = dict[str, torch.Tensor]


def migrate(tensors: Tensors, info: dict[str, Any]) -> None:
    """Update a model, or the state of a run, in place. Only the default bubble network changed."""
    run, version = info.get("run", info), info["format_version"]
    if version < 3 and "dimensions" in run:
        run.update(reuse=3, pool=150)
    prefix = "network/" if "run" in info else ""
    if version >= 3 or (enter := tensors.get(f"{prefix}enter.weight")) is None or enter.ndim < 4:
        return
    from napari_ulm.networks.bubbles.cellnet import CellNet
    from napari_ulm.networks.bubbles.trailnet import opinion_channels
    from napari_ulm.networks.bubbles.trails import trail_channels

    if "run" in info:  # its validation scenes changed too
        info["epochs"][-1]["rescored"] = 1

    # Format 2 added the last inputs, and format 3 the first, with the network that gives them.
    # They get no weight. In the state of a run, 0/mean is the optimiser's momentum of that layer.
    ndim = enter.ndim - 2
    added = opinion_channels(ndim), trail_channels(ndim) * (version < 2)
    for name in tensors.keys() & {f"{prefix}enter.weight", "0/mean"}:
        tensors[name] = F.pad(tensors[name], (0, 0) * ndim + added)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        tensors |= CellNet(ndim, len(enter)).trails.state_dict(prefix=f"{prefix}trails.")
