"""Weights on disk: safetensors with a JSON description, so that loading never runs code."""

import json
from pathlib import Path
from typing import Any

import safetensors
import torch
from safetensors.torch import save

from napari_ulm import __version__
from napari_ulm.data.errors import UlmError
from napari_ulm.io.atomic import replacing
from napari_ulm.networks.migrations import Tensors, migrate

FORMAT_VERSION = 3
WEIGHTS = Path(__file__).parent / "weights"


def write_checkpoint(path: Path, kind: str, tensors: Tensors, info: dict[str, Any]) -> None:
    """Save `tensors`. `kind` says what they are for: "vessels", "bubbles" or "training"."""
    described = {"format_version": FORMAT_VERSION, "version": __version__, "kind": kind, **info}
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with replacing(path) as draft:
        draft.write_bytes(save(plain, {"napari_ulm": json.dumps(described, default=str)}))


def read_checkpoint(path: Path, kind: str) -> tuple[Tensors, dict[str, Any]]:
    """Return the tensors and description of a checkpoint of this `kind`."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            info = json.loads(file.metadata()["napari_ulm"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        newer, found = info["format_version"] > FORMAT_VERSION, info["kind"]
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise UlmError(
            f"{path.name} is damaged or is not a napari-ulm checkpoint; "
            "choose a .safetensors file that napari-ulm train wrote."
        ) from None
    if newer:
        raise UlmError(f"{path.name} comes from a newer napari-ulm; upgrade to open it.")
    if found != kind:
        raise UlmError(f"{path.name} is a checkpoint for {found}; choose one for {kind}.")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise UlmError(f"{path.name} holds NaN weights; train it again or choose another.")
    migrate(tensors, info)
    return tensors, info


def find_model(model: str | Path, shipped: dict[str, str]) -> Path:
    """Return the file of `model`: a path, or a name that `shipped` maps to a file of weights/."""
    path = WEIGHTS / shipped[str(model)] if str(model) in shipped else Path(model).expanduser()
    if not path.is_file():
        raise UlmError(f"There is no model {str(model)!r}; use {', '.join(shipped)} or a file.")
    return path


def load_weights(network: torch.nn.Module, tensors: Tensors, path: Path) -> None:
    """Put `tensors`, read from `path`, into `network`."""
    try:
        network.load_state_dict(tensors)
    except RuntimeError:
        raise UlmError(
            f"The weights in {path.name} do not fit its network; it is damaged."
        ) from None
