"""Tells a recording that still holds its tissue from one whose clutter has been filtered."""

import numpy as np

from napari_ulm.data.recording import Recording

LAG = 5
# Tissue keeps its speckle over a few frames, while bubbles move and noise changes.
TISSUE_CORRELATION = 0.85


def holds_tissue(rec: Recording) -> bool:
    """Say whether frames a little apart are nearly alike, unless the history shows a filter."""
    if len(rec) <= LAG or rec.is_filtered:
        return False
    alike = []
    for t in {(len(rec) - LAG - 1) * quarter // 4 for quarter in (1, 2, 3)}:
        a, b = (np.asarray(rec.read(f, f + 1), np.complex128).ravel() for f in (t, t + LAG))
        a, b = a - a.mean(), b - b.mean()
        alike.append(abs(np.vdot(a, b)) / (np.linalg.norm(a) * np.linalg.norm(b) or np.inf))
    return bool(np.median(alike) > TISSUE_CORRELATION)
