"""Closing the loop: a model learns from the reviewed regions."""

import hashlib
import json
from pathlib import Path
from typing import Any

from napari_ulm.annotation.regions import inside, reviewed, without_frames
from napari_ulm.annotation.schema import ACCEPTED
from napari_ulm.annotation.store import Annotations
from napari_ulm.data.errors import UlmError
from napari_ulm.data.progress import Progress, quiet
from napari_ulm.data.provenance import History
from napari_ulm.data.recording import Recording
from napari_ulm.io.home import home_folder
from napari_ulm.networks.bubbles.fine_tune import FineTuned, fine_tune
from napari_ulm.processing import clutter

_FILTERS = (clutter.highpass_filter, clutter.svd_filter, clutter.bandpass_filter)


def learn_from_labels(
    notes: Annotations,
    rec: Recording,
    folder: str | Path | None = None,
    progress: Progress = quiet,
    **settings: Any,
) -> FineTuned:
    """Fine-tune a model on the clutter-filtered `rec`; `settings` are those of `fine_tune`.

    A frame with an unsure label in a reviewed region is left out, as it would teach either answer.
    """
    rec, regions = notes.view(rec), reviewed(notes)
    if rec.is_enhanced:
        raise UlmError(
            "A model learns from its input, not its output; give the filtered recording."
        )
    labels = notes.table(details=["state"])
    accepted = (labels["state"] == ACCEPTED).to_numpy()
    for frame in labels["frame"][~accepted & inside(labels, regions)].unique().tolist():
        regions = without_frames(regions, frame, frame + 1)
    if folder is None:
        # The same labels and settings name the same folder, so a cancelled run resumes.
        run = repr((notes.history.peek(-1), rec.history, sorted(settings.items())))
        name = f"{Path(notes.subject.name).stem}-{hashlib.sha256(run.encode()).hexdigest()[:8]}"
        folder = home_folder() / "models" / name
    return fine_tune(rec, labels[accepted], sorted(regions), folder, **settings, progress=progress)


def filtered_like(rec: Recording, history: History) -> Recording | None:
    """Return the network's input behind a result with `history`, if that was made from `rec`."""
    filters = {function.__name__: function for function in _FILTERS}
    if json.dumps(history[: len(rec.history)]) != json.dumps(rec.history):
        return None
    for made in history[len(rec.history) :]:
        if made["step"] not in filters:
            return rec if made["step"] == "enhance_bubbles" else None
        rec = filters[made["step"]](rec, **{k: made[k] for k in made.keys() - {"step", "version"}})
    return None


def describe(result: FineTuned) -> str:
    """Return the held-out scores before and after, in a line each."""
    return "\n".join(
        f"{when}: F1 {c.f1:.3f}, precision {c.precision:.3f}, recall {c.recall:.3f}"
        for when, c in (("Held out, before", result.before), ("Held out, after", result.after))
    )
