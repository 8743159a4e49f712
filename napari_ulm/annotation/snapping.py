"""From a rough click to the sub-voxel peak of the bubble under it. Everything is in voxels."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from napari_ulm.data.grid import Array


class Peak(NamedTuple):
    place: Array
    height: float


def find_peak(
    frame: Array,
    near: ArrayLike,
    radius: float = 3.0,
    through: Mapping[int, tuple[float, float]] | None = None,
) -> Peak | None:
    """Return the local maximum of `abs(frame)` within `radius` of `near`, bright and close by.

    `through` gives the first and last index of each axis that the viewer projects along, where a
    click says nothing.
    """
    from scipy.ndimage import maximum_filter

    near = np.asarray(near, float)
    low, high, weight = near - radius, near + radius, np.ones(len(near))
    for axis, limits in (through or {}).items():
        (low[axis], high[axis]), weight[axis] = limits, 0.0
    # One voxel more on every side tells a peak from the slope of a neighbour.
    corner = np.maximum(np.ceil(low).astype(int) - 1, 0)
    end = np.maximum(np.floor(high).astype(int) + 2, 0)
    window = np.abs(frame[tuple(map(slice, corner, end))]).astype(float)
    if not window.size:
        return None
    tops = np.argwhere((window == maximum_filter(window, 3)) & (window > window.min()))
    distance = np.linalg.norm((tops + corner - near) * weight, axis=1)
    within = (distance <= radius) & ((tops + corner >= low) & (tops + corner <= high)).all(axis=1)
    if not within.any():
        return None
    merit = window[tuple(tops.T)] * np.exp(-((distance / radius) ** 2))
    top = tops[within][merit[within].argmax()]
    return Peak(corner + top + _offset(window, top), float(window[tuple(top)]))


def _offset(window: Array, top: Array) -> Array:
    """Fit a Gaussian through three samples along each axis."""
    offset = np.zeros(len(top))
    for axis, step in enumerate(np.eye(len(top), dtype=int)):
        if 0 < top[axis] < window.shape[axis] - 1:
            samples = window[tuple(np.array([top - step, top, top + step]).T)]
            before, middle, after = np.log(np.maximum(samples, samples[1] * 1e-3))
            if (bend := before - 2 * middle + after) < 0:
                offset[axis] = (before - after) / (2 * bend)
    return offset
