"""Scores of a map over all its thresholds at once, against a boolean reference."""

import numpy as np

from napari_ulm.data.grid import Array


def average_precision(values: Array, reference: Array) -> float:
    """Return the mean, over the reference's pixels, of the precision at each one's value."""
    thresholds, tp, fp = _sweep(values, reference)
    return float((tp / (tp + fp)).mean()) if len(thresholds) else 0.0


def best_cut(values: Array, reference: Array) -> tuple[float, float]:
    """Return the highest F1 of `values >= threshold`, and that threshold."""
    thresholds, tp, fp = _sweep(values, reference)
    if not len(thresholds):
        return 0.0, 0.5
    f1 = 2 * tp / (tp + fp + len(thresholds))
    return float(f1.max()), float(thresholds[f1.argmax()])


def _sweep(values: Array, reference: Array) -> tuple[Array, Array, Array]:
    """Return the reference pixels' values, and TP and FP with each as the threshold."""
    inside, outside = np.sort(values[reference]), np.sort(values[~reference])
    return (
        inside,
        len(inside) - inside.searchsorted(inside),
        len(outside) - outside.searchsorted(inside),
    )
