"""Building, loading and running the vessel networks."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import torch

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.progress import Progress, part
from napari_ulm.networks.checkpoints import find_model, load_weights, read_checkpoint
from napari_ulm.networks.devices import best_device
from napari_ulm.networks.vessels.dblink import DBlink
from napari_ulm.networks.vessels.dblink_maps import dblink_over_time
from napari_ulm.networks.vessels.maps import vessel_map
from napari_ulm.networks.vessels.net import VesselNet
from napari_ulm.networks.vessels.settings import VESSEL_MODELS, Architecture
from napari_ulm.processing.raster import Points

SHIPPED = {name: f"vessels-{name}.safetensors" for name in VESSEL_MODELS}


def build_network(model: str, width: float) -> torch.nn.Module:
    """Return an untrained network."""
    inputs = 3 if model.endswith("velocity") else 1
    network = VesselNet(width) if model == "default" else DBlink(inputs, "dilated" in model, width)
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]


def load_network(model: str | Path) -> tuple[torch.nn.Module, dict[str, Any]]:
    """Return a shipped model or a checkpoint, ready to run, and its description."""
    path = find_model(model, SHIPPED)
    tensors, info = read_checkpoint(path, "vessels")
    width = info.get("width")
    if (
        info.get("model") not in get_args(Architecture)
        or not isinstance(width, float)
        or not 0 < width <= 4
    ):
        raise UlmError(f"{path.name} describes no known vessel network; it is damaged.")
    network = build_network(info["model"], width)
    load_weights(network, tensors, path)
    return network.to(best_device()).eval(), info


@torch.no_grad()
def run_network(
    network: torch.nn.Module,
    points: Points,
    grid: Grid,
    frame_rate: float,
    stops: Sequence[int],
    progress: Progress,
) -> Iterator[Array]:
    """Yield the map (z, x), in 0..1, for the frames before each of the rising `stops`."""
    if isinstance(network, DBlink):
        for logits in dblink_over_time(network, points, grid, frame_rate, stops, progress):
            yield logits.sigmoid_().numpy()
        return
    assert isinstance(network, VesselNet)
    for index, stop in enumerate(stops):
        early = points if stop > points.frame.max() else points[points.frame < stop]
        report = part(progress, index / len(stops), (index + 1) / len(stops))
        yield vessel_map(network, early, grid, frame_rate, report).numpy()
