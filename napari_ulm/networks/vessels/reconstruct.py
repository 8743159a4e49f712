"""Vessel maps from tracks. Importing this loads no torch."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.progress import Progress, quiet
from napari_ulm.data.recording import check_frame_rate
from napari_ulm.data.settings import checked
from napari_ulm.data.table import check_points, positions
from napari_ulm.networks.vessels.settings import Model
from napari_ulm.processing.raster import sorted_points


@checked
def reconstruct_vessels(
    tracks: pd.DataFrame,
    grid: Grid,
    frame_rate: float,
    model: Model = "default",
    progress: Progress = quiet,
) -> Array:
    """Return a vessel map (z, x) in 0..1, from all the frames given; 0.5 is the cut."""
    check_tracks(tracks, grid, frame_rate)
    stops = [int(tracks["frame"].max()) + 1]
    (vessels,) = _maps(tracks, grid, frame_rate, stops, model, progress)
    return vessels


def reconstruct_over_time(
    tracks: pd.DataFrame,
    grid: Grid,
    frame_rate: float,
    stops: Sequence[int],
    model: str | Path = "default",
    progress: Progress = quiet,
) -> Iterator[Array]:
    """Yield, for each of the rising `stops`, what `reconstruct_vessels` makes of earlier frames."""
    check_tracks(tracks, grid, frame_rate)
    if len(stops) == 0 or any(b < a for a, b in pairwise(stops)):
        raise UlmError(f"The stops must be one or more frame numbers in rising order, not {stops}.")
    return _maps(tracks, grid, frame_rate, stops, model, progress)


def check_tracks(tracks: pd.DataFrame, grid: Grid, frame_rate: float) -> None:
    """Refuse tracks that no vessel model can use on `grid`."""
    check_points(tracks, linked=True)
    check_frame_rate(frame_rate)
    if "y" in tracks or grid.ndim != 2:
        raise UlmError(
            "Vessel models work in the (z, x) plane, and these tracks or their grid are 3D; take "
            "a projection or a slab first (project_tracks, or --project or --slab)."
        )
    at = positions(tracks)
    if (inside := grid.contains(at).mean()) < 0.5:
        low, high = grid.to_mm([[0, 0], np.array(grid.shape) - 1])
        message = (
            f"{'Most of the' if inside else 'The'} tracks ({_extent(at.min(0), at.max(0))}) "
            f"lie outside the grid ({_extent(low, high)}); "
            "check their units and which column is depth."
        )
        if not inside:
            raise UlmError(message)
        warnings.warn(message, stacklevel=4)  # Not an error: the grid may be a chosen close-up.


def _extent(low: Array, high: Array) -> str:
    return f"z {low[0]:.3g} to {high[0]:.3g} mm, x {low[1]:.3g} to {high[1]:.3g} mm"


def _maps(
    tracks: pd.DataFrame,
    grid: Grid,
    frame_rate: float,
    stops: Sequence[int],
    model: str | Path,
    progress: Progress,
) -> Iterator[Array]:
    from napari_ulm.networks.vessels.models import load_network, run_network

    progress(0.0)
    network, points = load_network(model)[0], sorted_points(tracks)
    first = points.frame.min()
    later = [stop for stop in stops if stop > first]
    for _ in range(len(stops) - len(later)):
        yield np.zeros(grid.shape, np.float32)
    if later:
        yield from run_network(network, points, grid, frame_rate, later, progress)
