"""Evening out what a scanner or an export does to the background, which could pass for bubbles:
an offset, as in decibels; gain that changes with depth; and blank pixels around a sector."""

from dataclasses import dataclass

import numpy as np

from napari_ulm.data.grid import Array

FEWEST_FRAMES = 8  # with fewer, bubbles cannot be told from the background
UNEVEN = 2.0  # a smaller ratio of gains is left to the local noise level


@dataclass(frozen=True)
class Background:
    envelope: bool
    """The values are magnitudes, not oscillations about 0."""
    offset: float = 0.0
    gain: Array | None = None
    """By depth."""
    mirror: tuple[Array, Array] | None = None
    """The flat indices of the blank pixels, and of their mirror images in the field."""

    @classmethod
    def of(cls, sample: Array) -> "Background":
        """Measure frames (t, *space)."""
        envelope, offset = False, 0.0
        if sample.dtype.kind != "c":
            lowest = float(sample.min())
            envelope = lowest >= 0 or abs(sample.mean(dtype=float)) > sample.std(dtype=float)
            offset = min(lowest, 0.0) if envelope else 0.0
        if len(sample) < FEWEST_FRAMES:
            return cls(envelope, offset)
        sample = sample - offset if offset else sample
        return cls(envelope, offset, _gain_by_depth(sample), _mirror(sample))

    def evened(self, frames: Array) -> tuple[Array, Array | None]:
        """Return the even frames, and which of their pixels were blank, if any."""
        blank: Array | None = None
        if self.offset:
            frames = np.maximum(frames - self.offset, 0)
        if self.mirror is not None:
            flat, (outside, inside) = frames.reshape(len(frames), -1).copy(), self.mirror
            blank = np.zeros(flat.shape, bool)
            empty = blank[:, outside] = flat[:, outside] == 0
            flat[:, outside] = np.where(empty, flat[:, inside], flat[:, outside])
            frames, blank = flat.reshape(frames.shape), blank.reshape(frames.shape)
        if self.gain is not None:
            frames = frames * (1 / self.gain).reshape(-1, *[1] * (frames.ndim - 2))
        return frames, blank


def _gain_by_depth(sample: Array) -> Array | None:
    from scipy.ndimage import median_filter

    rows = sample.reshape(*sample.shape[:2], -1)
    stride = rows[:, 0].size // 4096 | 1
    values = np.sort(np.abs(rows[..., ::stride]).swapaxes(0, 1).reshape(rows.shape[1], -1))
    # The lower quartile of what is not blank: bubbles leave it alone.
    zeros, count = (values == 0).sum(1), values.shape[1]
    level = values[range(len(values)), np.minimum(zeros + (count - zeros) // 4, count - 1)]
    if not (seen := np.flatnonzero(zeros < count // 2)).size:
        return None
    level = median_filter(np.interp(range(len(level)), seen, level[seen]), 5, mode="nearest")
    level = np.maximum(level, 3e-3 * values.mean(dtype=float))
    uneven = level.max() > UNEVEN * level.min()
    return np.asarray(level / level.max(), np.float32) if uneven else None


def _mirror(sample: Array) -> tuple[Array, Array] | None:
    from scipy.ndimage import distance_transform_edt

    filled = (sample != 0).mean(0, dtype=np.float32)
    field = filled > 0
    # Thresholded frames are blank nearly everywhere, and the network knows them as they are.
    if not 0.25 < field.mean() < 1 or filled[field].mean() < 0.8:
        return None
    _, nearest = distance_transform_edt(~field, return_indices=True)
    nearest, outside = nearest[:, ~field], np.nonzero(~field)
    mirrored = np.ravel_multi_index(tuple(2 * nearest - outside), field.shape, mode="clip")
    edge = np.ravel_multi_index(tuple(nearest), field.shape)
    return np.flatnonzero(~field), np.where(field.flat[mirrored], mirrored, edge)
