"""3D tracks seen along the elevation axis."""

from typing import Annotated

import numpy as np
import pandas as pd

from napari_ulm.data.errors import UlmError
from napari_ulm.data.provenance import step
from napari_ulm.data.settings import Setting, checked
from napari_ulm.data.table import check_points, record_step
from napari_ulm.processing.raster import track_order


@checked
def project_tracks(
    tracks: pd.DataFrame,
    slab: Annotated[
        tuple[float, float] | None, Setting("Keep only y from, to; otherwise all of y", "mm")
    ] = None,
) -> pd.DataFrame:
    """Return tracks in (z, x). A track that leaves the slab and comes back becomes two."""
    check_points(tracks, linked=True)
    if "y" not in tracks:
        if slab is not None:
            raise UlmError("These tracks are 2D, so they have no slab; leave it out.")
        return tracks
    flat = tracks.iloc[track_order(tracks)]
    if slab is not None:
        y = flat["y"].to_numpy()
        inside = (y >= min(slab)) & (y <= max(slab))
        if not inside.any():
            raise UlmError(
                f"No track lies in that slab; y runs from {y.min():.3g} to {y.max():.3g} mm."
            )
        starts = (np.diff(flat["track"], prepend=np.nan) != 0) | ~np.roll(inside, 1)
        flat = flat[inside].assign(track=starts[inside].cumsum() - 1)
    flat = flat.drop(columns=["y", "vy"], errors="ignore").reset_index(drop=True)
    return record_step(flat, tracks, step("project_tracks", slab=slab))
