"""Building and loading bubble networks."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from napari_ulm.data.errors import UlmError
from napari_ulm.networks.bubbles.cellnet import CellNet
from napari_ulm.networks.bubbles.unet4d import UNet4d
from napari_ulm.networks.checkpoints import find_model, load_weights, read_checkpoint

WIDTHS = {("default", 2): 32, ("default", 3): 32, ("unet4d", 3): 8}


@dataclass(frozen=True)
class Loaded:
    """A network in evaluation mode, and its checkpoint's description."""

    network: torch.nn.Module
    info: dict[str, Any]
    path: Path
    digest: str

    def __reduce__(self) -> tuple[Any, ...]:
        # Tensors pickle differently each time, which would give one result many fingerprints.
        return load_model, (self.path, self.info["dimensions"])


def build_network(model: str, dimensions: int, width: int) -> torch.nn.Module:
    if model == "default":
        return CellNet(dimensions, width)
    return UNet4d(width)


def load_model(model: str | Path, ndim: int) -> Loaded:
    """Load a shipped model or a checkpoint for recordings with `ndim` axes in space."""
    shipped = {"default": f"bubbles-{ndim}d.safetensors", "unet4d": "unet4d.safetensors"}
    path = find_model(model, shipped)
    tensors, info = read_checkpoint(path, "bubbles")
    if (info.get("model"), info.get("dimensions")) not in WIDTHS or info.get("width") not in range(
        4, 257
    ):
        raise UlmError(f"{path.name} does not describe a known network; it is damaged.")
    if info["dimensions"] != ndim:
        raise UlmError(
            f"The model {model} is for {info['dimensions']}D+t recordings and this one is "
            f"{ndim}D+t; use the default model."
        )
    network = build_network(info["model"], ndim, info["width"])
    load_weights(network, tensors, path)
    return Loaded(
        network.eval(), info, path.absolute(), hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    )
