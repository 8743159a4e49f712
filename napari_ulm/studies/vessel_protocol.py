"""The evaluation of the DBlink thesis: unseen trees, six times, three concentrations."""

from typing import Annotated, Any

import numpy as np
import pandas as pd

from napari_ulm.data.errors import UlmError
from napari_ulm.data.progress import Progress, part, quiet
from napari_ulm.data.provenance import step
from napari_ulm.data.settings import Setting, checked
from napari_ulm.data.table import between
from napari_ulm.evaluation.baselines import Blur, tune_blur
from napari_ulm.networks.vessels.settings import VESSEL_MODELS
from napari_ulm.processing.raster import draw_tracks
from napari_ulm.simulation import renal
from napari_ulm.simulation.tree import Tree, simulate_tree
from napari_ulm.studies.vessel_scores import WHOLE, pooled, score_methods

KEYS = ("bubbles", "method", "region", "seconds")


@checked
def evaluate_vessels(
    models: Annotated[tuple[str, ...], Setting("Shipped models or checkpoints")] = VESSEL_MODELS,
    test_trees: Annotated[int, Setting("Unseen trees, seeds from 0", ge=1, le=1000)] = 10,
    concentrations: Annotated[tuple[int, ...], Setting("Bubbles in a tree")] = (50, 100, 150),
    times: Annotated[
        tuple[int, ...], Setting("When to score, in maps of 30 frames", advanced=True)
    ] = renal.TIMES,
    tuning_trees: Annotated[
        int,
        Setting(
            "Other trees that the blur is tuned on; 0 tunes it on each test tree itself and adds "
            "average precision",
            ge=0,
            le=100,
            advanced=True,
        ),
    ] = 3,
    box: Annotated[
        tuple[float, float, float, float] | None,
        Setting("One more region to score: z from, to, x from, to", "mm", advanced=True),
    ] = None,
    simulation: dict[str, Any] | None = None,
    progress: Progress = quiet,
) -> pd.DataFrame:
    """Return scores, with counts pooled over the trees. `simulation` goes to `simulate_tree`."""
    if not times or min(times) < 1 or not concentrations:
        raise UlmError("Give at least one time and one concentration, each of 1 or more.")
    stops, simulation = [renal.FRAMES_PER_MAP * t for t in sorted(set(times))], simulation or {}
    frames, tables = max(stops[-1], renal.FRAMES), []
    for n, bubbles in enumerate(concentrations):
        report = part(progress, n / len(concentrations), (n + 1) / len(concentrations))
        seeds = range(renal.VALIDATION_SEED, renal.VALIDATION_SEED + tuning_trees)
        others = [simulate_tree(seed, bubbles, frames, **simulation) for seed in seeds]
        blurs = {stop: _tuned(others, stop, report) for stop in stops} if others else None
        for seed in range(test_trees):
            tree = simulate_tree(seed, bubbles, frames, **simulation)
            region = None
            if box is not None:
                z, x = tree.grid.to_mm(np.indices(tree.grid.shape).T).T
                region = (z >= box[0]) & (z <= box[1]) & (x >= box[2]) & (x <= box[3])
            scores = score_methods(
                *(tree.tracks, tree.grid, tree.frame_rate, tree.orders, stops, models),
                region=region,
                blurs=blurs,
                progress=part(report, seed / test_trees, (seed + 1) / test_trees),
            )
            # A tree whose first frames were all missed would otherwise pool under other times.
            late = tree.tracks["frame"].min() / tree.frame_rate
            tables.append(
                scores.assign(bubbles=bubbles, seconds=(scores["seconds"] + late).round(9))
            )
    result = pooled(pd.concat(tables), KEYS)
    used = {"test_trees": test_trees, "tuning_trees": tuning_trees, "box": box, **simulation}
    result.attrs["history"] = (step("evaluate_vessels", **used),)
    return result


def mean_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the thesis's headline: each method's whole-field scores, averaged over the times."""
    names = [n for n in ("f1", "precision", "recall", "average_precision") if n in scores]
    return (
        scores[scores["region"] == WHOLE].groupby(["bubbles", "method"], sort=False)[names].mean()
    )


def _tuned(trees: list[Tree], stop: int, progress: Progress) -> Blur:
    sums = [draw_tracks(between(t.tracks, 0, stop), t.grid, t.frame_rate) for t in trees]
    return tune_blur(sums, [tree.mask for tree in trees], "f1", lambda: progress(0.0))
