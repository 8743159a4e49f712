"""Training labels from a recording of bubbles alone, as in a water tank. Lengths in voxels."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import SPACE_AXES, Array
from napari_ulm.data.progress import Progress, quiet, tracked
from napari_ulm.data.table import positions
from napari_ulm.processing.link import link

DIAMETER = 5
SEPARATION = 7
SEARCH_RANGE = 4.0  # a frame; bubbles move by up to 3
SHORTEST_TRACK = 2


@dataclass(frozen=True)
class Labels:
    """Tracks in voxels, and images (t, *space) of the target and of each voxel's row in them."""

    tracks: pd.DataFrame
    target: Array
    owner: Array
    """-1 outside every bubble."""

    def patch(self, box: tuple[slice, ...]) -> Array:
        """Return the target in `box`, without the bubbles that the box's sides cut."""
        owner = self.owner[box]
        rows = np.unique(owner[owner >= 0])
        centres = positions(self.tracks.iloc[rows])
        low, high = np.array([(side.start, side.stop - 1) for side in box[1:]]).T
        whole = (np.minimum(centres - low, high - centres) >= DIAMETER // 2 - 0.5).all(axis=1)
        return np.asarray(self.target[box] * np.isin(owner, rows[whole]))


def label_bubbles(frames: Array, progress: Progress = quiet) -> Labels:
    """Find, link and draw the bubbles of clutter-free `frames` (t, *space)."""
    from scipy.ndimage import grey_dilation

    amplitude = np.abs(frames).astype(np.float32)
    amplitude /= amplitude.max() or 1  # trackpy takes floats below 1 / 255 for noise
    points = _locate(amplitude, progress)
    points = points[points["mass"] >= elbow(points["mass"].to_numpy())]
    tracks = link(points, frame_rate=1.0, max_speed=SEARCH_RANGE, min_length=SHORTEST_TRACK)
    if tracks.empty:
        raise UlmError("No bubble lasts two frames in the bubble recording; choose another.")
    ndim = frames.ndim - 1
    offsets = np.indices((DIAMETER + 2,) * ndim).reshape(ndim, -1).T - (DIAMETER // 2 + 1)
    centres = positions(tracks)[:, None]
    voxels = np.rint(centres).astype(int) + offsets
    inside = (np.linalg.norm(voxels - centres, axis=-1) <= DIAMETER / 2) & (
        (voxels >= 0) & (voxels < frames.shape[1:])
    ).all(axis=-1)
    rows = np.nonzero(inside)[0]
    owner = np.full(frames.shape, -1, np.int32)
    owner[tracks["frame"].to_numpy()[rows], *voxels[inside].T] = rows
    # Only inside bubbles, or the dilation would raise the noise to 1 as well.
    amplitude *= owner >= 0
    peaks = grey_dilation(amplitude, size=(1, *[DIAMETER] * ndim))
    return Labels(tracks, np.divide(amplitude, peaks, amplitude, where=peaks > 0), owner)


def elbow(masses: Array) -> float:
    """Return the minmass at the knee of the curve of objects kept against minmass.

    That is the point farthest below the curve's chord, where faint clutter has run out and
    bubbles have not begun to go. With no such bend, every object is kept.
    """
    if not len(masses):
        return 0.0
    ordered = np.sort(masses)
    # A few very bright objects would stretch the axis, and move the knee among the bubbles.
    reach = np.minimum(ordered / ordered[int(0.995 * (len(ordered) - 1))], 1)
    below = np.arange(len(ordered)) / len(ordered) - reach
    return float(ordered[below.argmax()]) if below.max() > 0.15 else 0.0


def _locate(amplitude: Array, progress: Progress) -> pd.DataFrame:
    import trackpy

    axes = list(SPACE_AXES[amplitude.ndim - 1])
    # trackpy skips a margin, where an unlabelled bubble would be taught as clutter.
    margin = SEPARATION // 2 + 1
    found = [pd.DataFrame(columns=[*axes, "mass", "frame"], dtype=float)]
    for t, frame in enumerate(tracked(list(amplitude), progress)):
        with warnings.catch_warnings(action="ignore"):  # of frames without a bubble
            rows = trackpy.locate(
                np.pad(frame, margin),
                DIAMETER,
                separation=SEPARATION,
                characterize=False,
                engine="python",
            )
        if len(rows):
            table = pd.DataFrame(rows.iloc[:, : len(axes)].to_numpy() - margin, columns=axes)
            found.append(table.assign(mass=rows["mass"].to_numpy(), frame=t))
    return pd.concat(found, ignore_index=True).astype({"frame": int})
