"""What a vessel model has to beat: conventional ULM, and the same blurred as well as can be."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from napari_ulm.data.grid import Array
from napari_ulm.evaluation.ranking import average_precision, best_cut
from napari_ulm.processing.raster import TrackSums

CONVENTIONAL, BLUR = "conventional ULM", "best-tuned blur"
Source = Literal["crossed", "crossings", "count"]
SIGMAS = 0.5 * 2 ** (np.arange(25) / 3)  # pixels, 0.5 to 128


def conventional(sums: TrackSums) -> Array:
    """Return every pixel that a track has crossed."""
    return sums.crossings > 0


@dataclass(frozen=True)
class Blur:
    """A Gaussian of `sigma` pixels on the crossed pixels, the tracks in each, or the points."""

    source: Source
    sigma: float
    threshold: float = 0.0

    def values(self, sums: TrackSums) -> Array:
        from scipy.ndimage import gaussian_filter

        image = conventional(sums) if self.source == "crossed" else getattr(sums, self.source)
        return np.asarray(gaussian_filter(image, self.sigma, output=np.float32, mode="constant"))

    def mask(self, sums: TrackSums) -> Array:
        return self.values(sums) >= self.threshold


def tune_blur(
    sums: Sequence[TrackSums],
    references: Sequence[Array],
    aim: Literal["f1", "average_precision"],
    check: Callable[[], object] = lambda: None,
) -> Blur:
    """Return the blur that does best on these references, with its threshold of best F1.

    `check` is called between trials, and may raise to stop.
    """
    reference = np.concatenate([mask.ravel() for mask in references])

    def pooled(blur: Blur) -> Array:
        check()
        return np.concatenate([blur.values(one).ravel() for one in sums])

    scores: dict[Blur, float] = {}

    def score(source: Source, step: int) -> float:
        if not 0 <= step < len(SIGMAS):
            return -1.0
        if (blur := Blur(source, float(SIGMAS[step]))) not in scores:
            values = pooled(blur)
            f1 = aim == "f1"
            scores[blur] = (
                best_cut(values, reference)[0] if f1 else average_precision(values, reference)
            )
        return scores[blur]

    at = 5
    for source in get_args(Source):
        # The score rises to one peak in sigma, so climb: in octaves, then in thirds of one.
        for stride in (3, 1):
            while (best := max(at, at - stride, at + stride, key=lambda s: score(source, s))) != at:
                at = best
    winner = max(scores, key=scores.__getitem__)
    return replace(winner, threshold=best_cut(pooled(winner), reference)[1])
