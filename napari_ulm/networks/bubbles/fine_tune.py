"""Adapting a bubble model to reviewed labels."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import pandas as pd

from napari_ulm.data.progress import Progress, part, quiet, tracked
from napari_ulm.data.recording import Recording
from napari_ulm.data.settings import Setting, checked
from napari_ulm.data.table import positions
from napari_ulm.evaluation.counts import Counts
from napari_ulm.networks.bubbles.enhance import enhance_bubbles
from napari_ulm.networks.bubbles.reviewed import Box, Reviewed
from napari_ulm.networks.bubbles.settings import BubbleModel
from napari_ulm.networks.recipe import Recipe

STEPS_PER_EPOCH = 100


class FineTuned(NamedTuple):
    """The new checkpoint, and the scores on the held-out frames."""

    path: Path
    before: Counts
    after: Counts


@checked
def fine_tune(
    rec: Recording,
    points: pd.DataFrame,
    reviewed: Sequence[Box],
    folder: str | Path,
    model: BubbleModel = "default",
    steps: Annotated[int, Setting("Batches to train on", ge=1)] = 300,
    learning_rate: Annotated[float, Setting("Peak learning rate", gt=0, advanced=True)] = 5e-4,
    hold_out: Annotated[
        float, Setting("Share of the reviewed frames kept for scoring", gt=0, le=0.9, advanced=True)
    ] = 0.25,
    progress: Progress = quiet,
) -> FineTuned:
    """Train `model` on the clutter-filtered `rec`, inside the `reviewed` boxes only.

    There `points` must hold every bubble. The last reviewed frames are held out. The run is kept
    in `folder`, and the same call resumes it.
    """
    training, held_out = Reviewed.of(rec, points, reviewed).split(hold_out)
    from napari_ulm.networks.bubbles.label_tasks import label_task
    from napari_ulm.networks.bubbles.models import load_model
    from napari_ulm.networks.training import fit

    def score(name: str | Path, progress: Progress) -> Counts:
        enhanced, spans = enhance_bubbles(rec, str(name)), tracked(held_out.spans(), progress)
        return sum((held_out.counts(enhanced, *span) for span in spans), Counts())

    before = score(model, part(progress, 0, 0.1))
    start = load_model(model, rec.grid.ndim)
    data = hashlib.sha256(repr((rec.identity, rec.history, list(reviewed), hold_out)).encode())
    data.update(points["frame"].to_numpy(int).tobytes() + positions(points).tobytes())
    info = {name: start.info[name] for name in ("model", "dimensions", "width")}
    info |= {"start": start.digest, "set of labels": data.hexdigest()[:16]}
    task = label_task(start, training, info, part(progress, 0.1, 0.2))
    epochs = -(-steps // STEPS_PER_EPOCH)
    recipe = Recipe(epochs, -(-steps // epochs), learning_rate=learning_rate)
    path = Path(folder).expanduser() / "model.safetensors"
    fit(task, recipe, path.parent, part(progress, 0.2, 0.9))
    return FineTuned(path, before, score(path, part(progress, 0.9, 1)))
