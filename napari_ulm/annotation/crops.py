"""Small pictures of a track over time, centred on its bubble."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from napari_ulm.data.grid import Array
from napari_ulm.data.progress import Progress, quiet, tracked
from napari_ulm.data.recording import Recording
from napari_ulm.data.table import positions

PLANES = ("zx", "zy", "yx")


@dataclass(frozen=True)
class Crop:
    """`planes` run from 0 to 1: one for an image, or the three `PLANES` through a volume."""

    frame: int
    index: Array
    state: str
    planes: list[Array]


def track_crops(
    rec: Recording, track: pd.DataFrame, count: int, half: int, progress: Progress = quiet
) -> list[Crop]:
    """Return up to `count` crops, `half` voxels to each side, on one grey scale.

    They are spread over the track, with one frame before it and one after, where its state is "".
    """
    from scipy.ndimage import map_coordinates

    track = track.sort_values("frame")
    known, index = track["frame"].to_numpy(), rec.grid.to_index(positions(track))
    outer = [t for t in (known[0] - 1, known[-1] + 1) if 0 <= t < len(rec)]
    inner = np.rint(np.linspace(known[0], known[-1], count - len(outer))).astype(int)
    states = dict(zip(known.tolist(), track["state"], strict=True))
    offsets = np.indices((2 * half + 1,) * 2) - half
    crops = []
    for t in tracked(np.unique([*outer, *inner]).tolist(), progress):
        centre = np.array([np.interp(t, known, axis) for axis in index.T])
        frame, planes = np.abs(rec.read(t, t + 1)[0]), []
        for plane in PLANES[: 1 if rec.grid.ndim == 2 else 3]:
            where = centre[:, None, None] + np.zeros(offsets.shape[1:])
            where[[rec.grid.axes.index(axis) for axis in plane]] += offsets
            planes.append(map_coordinates(frame, where, order=1))
        crops.append(Crop(t, centre, states.get(t, ""), planes))
    middles = [crop.planes[0][half, half] for crop in crops if crop.state]
    white = 1.0 if rec.is_enhanced else 1.2 * np.quantile(middles, 0.75) or 1.0
    for crop in crops:
        crop.planes[:] = [np.minimum(plane / white, 1) for plane in crop.planes]
    return crops
