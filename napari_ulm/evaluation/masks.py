"""Scores of a predicted vessel mask against a reference mask on the same grid."""

import numpy as np

from napari_ulm.data.grid import Array
from napari_ulm.evaluation.counts import Counts, Outcome

_OUTCOMES = np.array([0, Outcome.FN, Outcome.FP, Outcome.TP], np.uint8)


def mask_counts(predicted: Array, reference: Array, region: Array | None = None) -> Counts:
    """Count the pixels of two boolean masks, within the boolean `region` if there is one."""
    if region is not None:
        predicted, reference = predicted & region, reference & region
    tp = int(np.count_nonzero(predicted & reference))
    return Counts(tp, int(np.count_nonzero(predicted)) - tp, int(np.count_nonzero(reference)) - tp)


def mask_outcomes(predicted: Array, reference: Array) -> Array:
    """Return the `Outcome` of each pixel of two boolean masks."""
    return np.asarray(_OUTCOMES[predicted.view(np.uint8) * 2 + reference])
