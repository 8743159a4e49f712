"""Running the compact network on tracks, on any grid, a tile at a time."""

import math
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_ulm.data.grid import Grid
from napari_ulm.data.progress import Progress, tracked
from napari_ulm.networks.devices import fast_precision
from napari_ulm.networks.tiles import spans
from napari_ulm.networks.vessel_inputs import Quality, density_gain, draw_features
from napari_ulm.networks.vessel_net import VesselNet
from napari_ulm.processing.raster import Points

LARGEST_ERROR = 2.0  # pixels; tracks with more are reconstructed on coarser pixels
FINEST_PIXEL = 0.009  # mm; so are fields of more than SMALL_FIELD pixels that ask for finer ones
SMALL_FIELD = 400
NOISY_PIXELS, NOISY_MM = 0.25, 0.003  # an error of either makes tracks wholly noisy
# The best F1 lies below a chance of a half. These move it to 0.5, as found on validation trees.
VESSEL_SHIFT, LATER_SHIFT = 0.2, 1.0
COARSEST_PIXEL = 0.08  # mm; the network has seen none larger


def vessel_map(
    network: VesselNet, points: Points, grid: Grid, frame_rate: float, progress: Progress
) -> Tensor:
    """Return the map (z, x), in 0..1."""
    quality = Quality.of(points, frame_rate)
    work = working_grid(points, grid, quality)
    gain, device = density_gain(points, work), next(network.parameters()).device
    conditions = torch.from_numpy(quality.conditions(work.spacing[0]))[None].to(device)
    result = torch.empty(work.shape)
    tiles = list(product(*(spans(n, network.reach) for n in work.shape)))
    for (rows, own_rows, kept_rows), (columns, own_columns, kept_columns) in tracked(
        tiles, progress
    ):
        shape = rows.stop - rows.start, columns.stop - columns.start
        tile = Grid(shape, work.spacing, work.to_mm([rows.start, columns.start]))
        features = torch.from_numpy(draw_features(points, tile, frame_rate, quality, gain))
        with fast_precision(device):
            logits = network(features.to(device)[None].permute(0, 3, 1, 2), conditions)
        blended = blend(logits[0, :, kept_rows, kept_columns], quality.error, work.spacing[0])
        result[own_rows, own_columns] = blended
    if work == grid:
        return result
    resized = functional.interpolate(result[None, None], size=grid.shape, mode="bilinear")
    return resized[0, 0].clamp_(0, 1)


def blend(logits: Tensor, error: float, pixel: float) -> Tensor:
    """Join the two outputs into one map; the tracks' `error` and the `pixel` are in mm.

    Exact tracks fix the walls, so the map is the chance of vessel. Noisy ones do not, and a lone
    track may be false: pixels are then ranked by the chance that later tracks will confirm them,
    and the first output only decides which may pass 0.5.
    """
    vessel, later = logits
    noisy = min(max(error / min(NOISY_PIXELS * pixel, NOISY_MM) - 0.1, 0) / 0.9, 1)
    rank = torch.lerp(vessel + VESSEL_SHIFT, later + LATER_SHIFT, noisy).sigmoid_()
    if noisy == 0:
        return rank
    passes = (vessel > -VESSEL_SHIFT) & (rank >= 0.5)
    return torch.where(passes, rank, rank * 0.499)


def working_grid(points: Points, grid: Grid, quality: Quality) -> Grid:
    """Return `grid`, or the same field in nearly square pixels of a size the network knows."""
    extent = np.array(grid.shape) * grid.spacing
    asked = math.sqrt(math.prod(grid.spacing))
    spread = max(np.ptp(points.position[:, axis]) for axis in (0, 1))
    pixel = max(
        asked,
        min(quality.error / LARGEST_ERROR, max(COARSEST_PIXEL, 4 * asked)),
        min(FINEST_PIXEL, spread / SMALL_FIELD),
    )
    shape = np.maximum(np.round(extent / pixel), 1).astype(int)
    if tuple(shape) == grid.shape:
        return grid
    spacing = extent / shape
    return Grid(shape.tolist(), spacing, grid.to_mm([-0.5, -0.5]) + spacing / 2)
