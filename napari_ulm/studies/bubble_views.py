"""High-pass, SVD and a network side by side: on one frame, accumulated, and along a line."""

import numpy as np
from numpy.typing import ArrayLike

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.progress import Progress, part, quiet, tracked
from napari_ulm.data.recording import Recording
from napari_ulm.networks.bubbles.enhance import enhance_bubbles
from napari_ulm.processing.clutter import highpass_filter, svd_filter

BLOCK, REMOVED = 256, 20
MOST_SUMS = 2**27
PROFILE_PIXELS = 10  # on each side of the vessel

Views = dict[str, Array]
"""Images (z, x) by method, each with a peak of 1. A volume is shown by its maximum along y."""


def three_filters(rec: Recording, model: str = "default") -> dict[str, Recording]:
    """Return the paper's three lazy results from an unfiltered recording."""
    highpassed = highpass_filter(rec)
    removed = REMOVED if len(rec) >= BLOCK else max(round(REMOVED * len(rec) / BLOCK), 1)
    return {
        "high-pass": highpassed,
        "SVD": svd_filter(rec, removed, BLOCK),
        "network": enhance_bubbles(highpassed, model),
    }


def frame_views(filters: dict[str, Recording], frame: int, progress: Progress = quiet) -> Views:
    names = tracked(list(filters), progress)
    return {name: _view(np.abs(filters[name].read(frame, frame + 1)[0])) for name in names}


def accumulated_views(filters: dict[str, Recording], progress: Progress = quiet) -> Views:
    share = 1 / len(filters)
    return {
        name: _view(accumulate(rec, progress=part(progress, n * share, (n + 1) * share)))
        for n, (name, rec) in enumerate(filters.items())
    }


def accumulate(rec: Recording, block: int = BLOCK, progress: Progress = quiet) -> Array:
    """Sum the magnitudes of whole blocks frame by frame; return each voxel's standard deviation."""
    block = min(block, len(rec), MOST_SUMS // rec.grid.size)
    sums = np.zeros((block, *rec.grid.shape), np.float32)
    size = min(rec.chunk_frames, block)
    starts = range(0, len(rec) - block + 1, block)
    for start, at in tracked([(s, t) for s in starts for t in range(0, block, size)], progress):
        sums[at : at + size] += np.abs(rec.read(start + at, start + min(at + size, block)))
    return np.asarray(sums.std(axis=0))


def line_profiles(views: Views, grid: Grid, ends: ArrayLike) -> dict[str, tuple[Array, Array]]:
    """Return the distance in mm and the values, with a peak of 1, between two (z, x) in mm."""
    from scipy.ndimage import map_coordinates

    first, last = np.asarray(ends, float)
    length = float(np.linalg.norm(last - first))
    if not length:
        raise UlmError("The line has no length; draw it across a vessel.")
    share = np.linspace(0, 1, 101)
    index = grid.to_index(first + share[:, None] * (last - first)).T
    lines = {name: map_coordinates(image, index, order=1) for name, image in views.items()}
    return {name: (share * length, line / (line.max() or 1)) for name, line in lines.items()}


def line_across_vessel(image: Array, grid: Grid) -> Array:
    """Return the ends, in mm, of a line across the strongest ridge away from the border."""
    from scipy.ndimage import gaussian_filter

    orders = [[(2, 0), (1, 1)], [(1, 1), (0, 2)]]
    hessian = np.array([[gaussian_filter(image, 1.5, order) for order in row] for row in orders])
    curvature, directions = np.linalg.eigh(np.moveaxis(hessian, (0, 1), (2, 3)))
    ridge = -curvature[..., 0] - np.abs(curvature[..., 1])
    margin = min(PROFILE_PIXELS, (min(image.shape) - 1) // 2)
    inner = ridge[margin:-margin, margin:-margin]
    centre = np.add(np.unravel_index(inner.argmax(), inner.shape), margin)
    return grid.to_mm(centre + np.outer([-margin, margin], directions[*centre][:, 0]))


def _view(values: Array) -> Array:
    image = values.max(axis=1) if values.ndim == 3 else values
    return np.asarray(image / (image.max() or 1), np.float32)
