"""Precision, recall and F1 against the mixing coefficient λ, on simulated channel signals."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Annotated

import numpy as np
import pandas as pd

from napari_ulm.data.errors import UlmError
from napari_ulm.data.progress import Progress, part, quiet, tracked
from napari_ulm.data.recording import Recording
from napari_ulm.data.settings import CheckedFields, Setting
from napari_ulm.data.table import between
from napari_ulm.evaluation.counts import Counts
from napari_ulm.evaluation.detections import detection_counts
from napari_ulm.evaluation.peaks import best_counts, detector_counts, detector_images
from napari_ulm.networks.bubbles.enhance import enhance_bubbles
from napari_ulm.processing.beamform import beamform
from napari_ulm.processing.clutter import svd_filter
from napari_ulm.processing.localize import localize
from napari_ulm.processing.mixture import Mixture
from napari_ulm.simulation.bubble_scene import BubbleScene
from napari_ulm.studies.bubble_views import BLOCK, REMOVED

SVD_REMOVED = (REMOVED, REMOVED // 2)  # the paper's, and a gentler cut


@dataclass(frozen=True)
class MixingStudy(CheckedFields):
    """What to score. The recordings' seeds count up from `seed`; training uses none of them."""

    models: Annotated[
        tuple[str, ...] | None, Setting("Models or checkpoints; automatic is all shipped that fit")
    ] = None
    mixings: Annotated[
        tuple[float, ...], Setting("Values of λ; at 0 there is only clutter", label="mixing λ")
    ] = (0.0, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0, 5.6, 32.0)
    recordings: Annotated[int, Setting("Recordings to simulate", ge=1, le=1000)] = 3
    magnitude: Annotated[bool, Setting("Drop the phase and the coherence factor")] = False
    seed: Annotated[int, Setting("Seed of the first", ge=0, le=900_000, advanced=True)] = 100


def scores_against_mixing(
    study: MixingStudy, scene: BubbleScene, progress: Progress = quiet
) -> pd.DataFrame:
    """Return a row for each method and λ, with the counts pooled over the recordings.

    Networks are cut at 0.5. The classical detectors get the
    smoothing and threshold that do best on these very recordings, at each λ.
    """
    if not study.mixings or min(study.mixings) < 0:
        raise UlmError("Give one value of λ or more, none of them below 0.")
    full = scene.probe == "matrix" and not study.magnitude
    models = study.models or ("default", "unet4d")[: 1 + full]
    counts: dict[tuple[str, float], list[list[Counts]]] = defaultdict(list)
    for n in range(study.recordings):
        own = part(progress, n / study.recordings, (n + 1) / study.recordings)
        for method, mixing, settings in _score_recording(study, scene, models, n, own):
            counts[method, mixing].append(settings)
    rows = [{"method": m, "mixing": x, **best_counts(c).row()} for (m, x), c in counts.items()]
    return pd.DataFrame(rows).sort_values("mixing", kind="stable", ignore_index=True)


def needed_decibels(scores: pd.DataFrame, f1: float = 0.7) -> dict[str, float]:
    """Return the λ, in dB, at which each method first reaches `f1`; NaN if not within the range."""
    needed = {}
    for method, rows in scores[scores["mixing"] > 0].groupby("method", sort=False):
        level, reached = 20 * np.log10(rows["mixing"].to_numpy()), rows["f1"].to_numpy()
        i = int((reached >= f1).argmax())
        crossing = np.interp(f1, reached[i - 1 : i + 1], level[i - 1 : i + 1]) if i else np.nan
        needed[str(method)] = float(crossing)
    return needed


def _score_recording(
    study: MixingStudy, scene: BubbleScene, models: tuple[str, ...], n: int, progress: Progress
) -> Iterator[tuple[str, float, list[Counts]]]:
    from napari_ulm.networks.bubbles.models import load_model
    from napari_ulm.simulation.phantom import FRAME_RATE, make_phantom

    progress(0.0)
    # The SVD filter gets its whole block, although only the first frames are scored.
    made = make_phantom(study.seed + n, replace(scene, frames=max(scene.frames, BLOCK)))
    grid, truth = made.grid, between(made.truth, 0, scene.frames)
    sources = made.bubbles, made.clutter
    mixture = Mixture.of_channels(
        made.bubbles[: scene.frames], made.clutter[: scene.frames], made.probe, grid
    )
    progress(0.05)
    bubbles, clutter = (beamform(c, made.probe, grid, FRAME_RATE).read() for c in sources)
    kept = np.abs if study.magnitude else np.asarray
    for mixing in tracked(sorted(set(study.mixings)), part(progress, 0.2, 1)):
        coherence = None if study.magnitude else mixture.coherence(mixing)
        raw = Recording(mixing * bubbles + clutter, grid.spacing, FRAME_RATE, origin=grid.origin)
        highpassed = raw.replace(array=kept(mixture.image(mixing)), coherence=coherence)
        after_svd = [
            raw.replace(array=kept(svd_filter(raw, count, BLOCK).read(0, scene.frames)))
            for count in SVD_REMOVED
        ]
        for model in models:
            inputs = {"high-pass": highpassed, "SVD": after_svd[0]}
            if load_model(model, grid.ndim).info["model"] == "unet4d":
                del inputs["SVD"]  # which has no coherence factor
            for name, rec in inputs.items():
                found = localize(enhance_bubbles(rec, model))
                counts = detection_counts(found, truth if mixing else truth[:0], grid)
                yield f"{name} + {model}", mixing, [counts]
        if mixing:
            images = detector_images(highpassed.read(), coherence)
            yield "high-pass", mixing, detector_counts(images, truth, grid)
            every = chain.from_iterable(detector_images(rec.read()) for rec in after_svd)
            yield "SVD", mixing, detector_counts(every, truth, grid)
