"""Small recordings whose truth is known exactly."""

import numpy as np
import pandas as pd

from napari_ulm import Recording
from napari_ulm.data.table import make_points

SPACING = {2: (0.1, 0.15), 3: (0.1, 0.2, 0.15)}


def noise_recording(seed=0, shape=(20, 40, 50)):
    frames = np.random.default_rng(seed).random(shape, np.float32)
    return Recording(frames, SPACING[len(shape) - 1], 500.0)


def line(start, velocity, frames, track=0, score=0.9):
    """Return a straight track, from `start` at frame 0 and `velocity` in voxels."""
    frames = np.array(frames)
    index = np.array(start, float) + frames[:, None] * np.array(velocity, float)
    return make_points(frames, index * SPACING[len(start)], track=track, score=score)


def blob_recording(*tracks, shape=(20, 40, 50), noise=0.02):
    """Return a recording with a Gaussian of height 1 at each point of `tracks`."""
    spacing = SPACING[len(shape) - 1]
    frames = noise * np.abs(np.random.default_rng(0).standard_normal(shape))
    voxels = np.moveaxis(np.indices(shape[1:]), 0, -1)
    for frame, *place in pd.concat(tracks).iloc[:, : len(shape)].to_numpy():
        frames[int(frame)] += np.exp(-((voxels - np.divide(place, spacing)) ** 2).sum(-1) / 3.5)
    return Recording(frames.astype(np.float32), spacing, 500.0)
