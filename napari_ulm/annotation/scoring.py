"""What the reviewed regions say: the reference that they give, and how the model fares on it."""

import numpy as np
import pandas as pd

from napari_ulm.annotation.regions import Region, frame_spans, inside, reviewed
from napari_ulm.annotation.schema import ACCEPTED, UNSURE
from napari_ulm.annotation.store import Annotations
from napari_ulm.data.grid import Array
from napari_ulm.data.progress import Progress, quiet
from napari_ulm.evaluation.counts import Counts
from napari_ulm.evaluation.detections import pair_points


def model_counts(notes: Annotations, radius: float = 2.0, progress: Progress = quiet) -> Counts:
    """Score the latest predictions against the accepted labels, in the reviewed regions alone.

    `radius` is in voxels. An unsure label, and a prediction of it, count for nothing.
    """
    regions, total = reviewed(notes), Counts()
    for first, last in frame_spans(regions):
        for start, stop in notes.pages(first, last, progress):
            found = notes.select("predictions WHERE frame >= ? AND frame < ?", start, stop)
            labels = notes.table(start, stop, states=[ACCEPTED, UNSURE], details=["state"])
            total += _counts(found, labels, regions, radius * np.array(notes.grid.spacing))
    return total


def _counts(
    found: pd.DataFrame, labels: pd.DataFrame, regions: list[Region], radius: Array
) -> Counts:
    hit, seen = pair_points(found, labels, radius)
    wanted = inside(labels, regions) & (labels["state"] == ACCEPTED).to_numpy()
    false = np.delete(inside(found, regions), hit)
    return Counts(int(wanted[seen].sum()), int(false.sum()), int(np.delete(wanted, seen).sum()))
