"""Bringing bubbles out of a clutter-filtered recording with a network."""

import numpy as np

from napari_ulm.data.errors import UlmError
from napari_ulm.data.provenance import step
from napari_ulm.data.recording import Recording
from napari_ulm.networks.bubbles.settings import BubbleModel

MAX_FRAME_VOXELS = 2**22
MIN_SIDE = 4


def enhance_bubbles(rec: Recording, model: BubbleModel = "default") -> Recording:
    """Return a lazy float32 recording in 0..1, in which each bubble is a peak above 0.5."""
    if not isinstance(rec, Recording):
        raise UlmError(f"Expected a Recording, not {type(rec).__name__}; wrap it in ulm.Recording.")
    if rec.grid.size > MAX_FRAME_VOXELS or min(rec.grid.shape) < MIN_SIDE:
        raise UlmError(
            f"A frame needs {MIN_SIDE} pixels a side or more, and {MAX_FRAME_VOXELS:,} in all or "
            f"fewer, not {rec.grid.shape}; check the order of the axes, or crop the recording."
        )
    from napari_ulm.networks.bubbles.models import load_model
    from napari_ulm.networks.bubbles.streams import Enhancer

    loaded = load_model(model, rec.grid.ndim)
    made = step("enhance_bubbles", model=str(model), weights=loaded.digest)
    return rec.derive(Enhancer(rec, loaded), np.float32, made)
