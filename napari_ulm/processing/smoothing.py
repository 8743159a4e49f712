"""Smooth positions and velocities along tracks."""

from functools import partial
from typing import Annotated

import numpy as np
import pandas as pd

from napari_ulm.data.provenance import step
from napari_ulm.data.recording import check_frame_rate
from napari_ulm.data.settings import Setting, checked
from napari_ulm.data.table import check_points, record_step, space_axes
from napari_ulm.processing.raster import track_order
from napari_ulm.processing.threads import in_threads


@checked
def smooth_tracks(
    tracks: pd.DataFrame,
    frame_rate: float,
    window: Annotated[
        int,
        Setting(
            "Points that each local line is fitted to; 2 leaves them as found",
            "points",
            ge=2,
            label="Smoothing",
        ),
    ] = 5,
) -> pd.DataFrame:
    """Return the tracks smoothed, with velocities `vz`, [`vy`,] `vx` in mm/s (NaN for one point).

    A local line, unlike a moving average, neither shortens a track's ends nor minds its gaps.
    """
    from napari_ulm.processing.smoothing_kernels import fit_lines

    check_points(tracks, linked=True, allow_empty=True)
    check_frame_rate(frame_rate)
    ordered = tracks.iloc[track_order(tracks)].reset_index(drop=True)
    track, frame = ordered["track"].to_numpy(), np.array(ordered["frame"], np.int64)
    edges = np.r_[0, np.flatnonzero(track[1:] != track[:-1]) + 1, len(track)]
    fits = {axis: np.empty((2, len(track))) for axis in space_axes(tracks)}
    tasks = (
        partial(fit_lines, edges, frame, np.array(ordered[axis], float), window, out)
        for axis, out in fits.items()
    )
    list(in_threads(tasks))
    columns = {axis: fit[0] for axis, fit in fits.items()}
    columns |= {f"v{axis}": fit[1] * frame_rate for axis, fit in fits.items()}
    return record_step(ordered.assign(**columns), tracks, step("smooth_tracks", window=window))
