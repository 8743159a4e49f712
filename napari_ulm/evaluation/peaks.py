"""The frame-by-frame detector that bubble networks are measured against, at its very best."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.table import make_points
from napari_ulm.evaluation.counts import Counts
from napari_ulm.evaluation.detections import detection_counts

SIGMAS = (0.0, 0.7, 1.0, 1.4, 2.0)  # pixels
# The thresholds tried keep this many peaks for each true bubble.
SHARES = (0.3, 0.5, 0.65, 0.75, 0.85, 0.95, 1.05, 1.2)


def detector_images(frames: Array, coherence: Array | None = None) -> Iterator[Array]:
    """Yield what a detector might look for peaks in, given filtered frames (t, *space).

    The power is smoothed, or the complex values are; each is also divided by its local level.
    """
    from scipy.ndimage import gaussian_filter

    space = tuple(range(1, frames.ndim))
    power = np.abs(frames) ** 2
    images = [gaussian_filter(power, sigma, axes=space) for sigma in SIGMAS]
    if frames.dtype.kind == "c":
        carrier = np.angle(np.vdot(frames[:, :-1], frames[:, 1:])) * np.arange(frames.shape[1])
        level = frames * np.exp(-1j * carrier).astype("F").reshape(-1, *[1] * (len(space) - 1))
        images += [np.abs(gaussian_filter(level, s, axes=space)) ** 2 for s in SIGMAS[1:]]
    for image in images + ([] if coherence is None else [coherence]):
        yield image
        yield image / (gaussian_filter(np.median(image, axis=0), 3.0) + np.float32(1e-30))


def ranked_peaks(image: Array, grid: Grid, count: int) -> pd.DataFrame:
    """Return the `count` highest local maxima of frames (t, *space), the highest first."""
    from scipy.ndimage import maximum_filter

    tops = maximum_filter(image, 5, axes=tuple(range(1, image.ndim)))
    where = np.argwhere((image == tops) & (image > 0))
    where = where[np.argsort(-image[*where.T], kind="stable")[:count]]
    return make_points(where[:, 0], grid.to_mm(where[:, 1:]))


def detector_counts(images: Iterable[Array], truth: pd.DataFrame, grid: Grid) -> list[Counts]:
    """Return the counts of every image at every threshold, in a fixed order."""
    sizes = [round(share * len(truth)) for share in SHARES]
    ranked = (ranked_peaks(image, grid, sizes[-1]) for image in images)
    return [detection_counts(peaks[:size], truth, grid) for peaks in ranked for size in sizes]


def best_counts(recordings: Sequence[Sequence[Counts]]) -> Counts:
    """Pool each setting's counts over the recordings, and return those of the best F1."""
    return max(
        (sum(counts, Counts()) for counts in zip(*recordings, strict=True)), key=lambda c: c.f1
    )
