"""Running the compact network on tracks, on any grid, a tile at a time."""

import math
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.progress import Progress, tracked
from napari_ulm.networks.devices import fast_precision
from napari_ulm.networks.tiles import spans
from napari_ulm.networks.vessels.inputs import Quality, density_gain, draw_features, mirrored
from napari_ulm.networks.vessels.net import VesselNet
from napari_ulm.processing.raster import Points

LARGEST_ERROR = 2.0  # pixels; tracks with more are reconstructed on coarser pixels
FINEST_PIXEL = 0.009  # mm; so are fields of more than SMALL_FIELD pixels that ask for finer ones
SMALL_FIELD = 400
COARSEST_PIXEL = 0.08  # mm; the network has seen none larger
# The errors, in mm, at which tracks begin to count as noisy, and wholly do. Below them lies what a
# vessel's bends give; no scanner's tracks do, however smoothed.
NOISY = (0.0005, 0.0015)
LATER = 0.85  # the second output's share for noisy tracks
SEEN = 2.0  # logits added where an exact track has a point
COVER, COVER_SIGMA = 0.5, 4.0  # the weight of the crossed share around a pixel; its reach in pixels
FAINTEST, LOWEST_CUT = 0.03, 0.12  # chances; they keep a wide empty field out of the vessels


def vessel_map(
    network: VesselNet, points: Points, grid: Grid, frame_rate: float, progress: Progress
) -> Tensor:
    """Return the map (z, x), in 0..1."""
    quality = Quality.of(points, frame_rate)
    work = working_grid(points, grid, quality)
    noise = float(np.interp(quality.error, NOISY, (0, 1)))
    gain, result = density_gain(points, work), torch.empty(work.shape)
    crossed = np.empty(work.shape, bool)
    tiles = list(product(*(spans(n, network.reach) for n in work.shape)))
    for (rows, own_rows, kept_rows), (columns, own_columns, kept_columns) in tracked(
        tiles, progress
    ):
        shape = rows.stop - rows.start, columns.stop - columns.start
        tile = Grid(shape, work.spacing, work.to_mm([rows.start, columns.start]))
        features = draw_features(points, tile, frame_rate, quality, gain)
        # Noisy tracks leave the network unsure, and the mean over mirror images steadies it.
        views = [(), (0,), (1,), (0, 1)] if noise > 0 else [()]
        conditions = quality.conditions(work.spacing[0])
        logits = torch.stack([_logits(network, features, conditions, axes) for axes in views])
        # Exact tracks fix the walls. Noisy ones do not, and a lone one may be false, so pixels are
        # then ranked by the chance that later tracks will confirm them.
        vessel, later = logits.mean(0)[:, kept_rows, kept_columns]
        own = features[kept_rows, kept_columns]
        vessel.add_(torch.from_numpy(own[..., 0] > 0), alpha=SEEN * (1 - noise))
        result[own_rows, own_columns] = torch.lerp(vessel, later, LATER * noise)
        crossed[own_rows, own_columns] = own[..., 1] > 0
    result.sub_(expected_cut(result))
    if noise > 0 and (above := int((result > 0).sum())):
        # The cover reorders the pixels; how many pass the cut is still for the network to say.
        values = result.add_(_cover(crossed), alpha=COVER * noise).numpy().ravel()
        result.sub_(float(np.partition(values, -above)[-above]) - 1e-3)
    result.sigmoid_()
    if work == grid:
        return result
    resized = functional.interpolate(result[None, None], size=grid.shape, mode="bilinear")
    return resized[0, 0].clamp_(0, 1)


def _cover(crossed: Array) -> Tensor:
    """Return the log odds that a pixel near each one is crossed.

    No simulation has every fault of real tracks, and this plain density errs in other ways than the
    network does.
    """
    from scipy.ndimage import gaussian_filter

    share = gaussian_filter(crossed, COVER_SIGMA, output=np.float32, mode="constant", truncate=3)
    return torch.from_numpy(share).mul_(0.99).add_(0.003).logit_()


def expected_cut(logits: Tensor) -> float:
    """Return the logit at which the map's own chances expect the highest F1.

    That is below a chance of a half, and the further below the less of the vessels has been seen.
    """
    chances = np.sort(logits[logits > math.log(FAINTEST)].sigmoid().numpy())[::-1]
    if not len(chances):
        return 0.0
    found = chances.cumsum(dtype=float)
    chance = max(float((found / (found[-1] + np.arange(1, len(found) + 1))).max()), LOWEST_CUT)
    return math.log(chance / (1 - chance))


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
    return Grid(shape.tolist(), spacing, grid.bounds[0] + spacing / 2)


def _logits(
    network: VesselNet, features: Array, conditions: Array, axes: tuple[int, ...]
) -> Tensor:
    """Return the two outputs (2, z, x), computed on the image mirrored along `axes`."""
    device = next(network.parameters()).device
    image = torch.from_numpy(mirrored(features, axes) if axes else features).to(device)
    with fast_precision(device):
        logits: Tensor = network(
            image[None].permute(0, 3, 1, 2), torch.from_numpy(conditions)[None].to(device)
        )
    return logits[0].flip([axis + 1 for axis in axes])
