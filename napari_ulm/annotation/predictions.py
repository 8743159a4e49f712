"""From the bubble network's output to proposals."""

from pathlib import Path

from napari_ulm.annotation.seeding import seed
from napari_ulm.annotation.store import Annotations
from napari_ulm.annotation.tracing import USUAL_REACH, Reach
from napari_ulm.data.progress import Progress, part, quiet
from napari_ulm.data.provenance import History
from napari_ulm.data.recording import Recording
from napari_ulm.processing.localize import NETWORK_CUT, localize

FAINTEST = 0.25


def seed_from_output(
    notes: Annotations,
    enhanced: Recording,
    start: int = 0,
    stop: int | None = None,
    *,
    reach: Reach = USUAL_REACH,
    progress: Progress = quiet,
) -> int:
    """Propose the peaks of `enhance_bubbles` in frames `start:stop`; return how many.

    Peaks somewhat below the cut are kept as faint, so that the queue can show likely misses.
    """
    enhanced = notes.view(enhanced)
    stop = len(enhanced) if stop is None else stop
    finding, storing = part(progress, 0, 0.8), part(progress, 0.8, 1)
    points = localize(enhanced, threshold=FAINTEST, start=start, stop=stop, progress=finding)
    origin = model_name(enhanced.history) or "localize"
    return seed(notes, points, origin, start, stop, cut=NETWORK_CUT, reach=reach, progress=storing)


def model_name(history: History) -> str:
    """Return the bubble model that a result came from, or "" if it came from none."""
    models = [made["model"] for made in history if made.get("step") == "enhance_bubbles"]
    return "/".join(Path(str(models[-1])).parts[-2:]) if models else ""
