"""Vessel models and their baselines on one acquisition, scored as it goes on."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.progress import Progress, part, quiet, tracked
from napari_ulm.data.table import between
from napari_ulm.evaluation.baselines import BLUR, CONVENTIONAL, Blur, conventional, tune_blur
from napari_ulm.evaluation.counts import Counts
from napari_ulm.evaluation.masks import mask_counts
from napari_ulm.evaluation.ranking import average_precision
from napari_ulm.networks.vessels.reconstruct import check_tracks, reconstruct_over_time
from napari_ulm.processing.raster import draw_tracks

WHOLE, LARGE, SMALL, DRAWN = "whole field", "large vessels", "small vessels", "drawn region"
LARGE_ORDERS = 3  # the highest Strahler orders: 10 to 8 in the thesis's tree


def score_methods(
    tracks: pd.DataFrame,
    grid: Grid,
    frame_rate: float,
    reference: Array,
    stops: Sequence[int],
    models: Sequence[str | Path] = ("default",),
    *,
    region: Array | None = None,
    blurs: Mapping[int, Blur] | None = None,
    threshold: float = 0.5,
    progress: Progress = quiet,
) -> pd.DataFrame:
    """Return the scores of each method, region and stop, from the frames before that stop.

    `reference` is a mask, or Strahler orders; these add a region for large vessels, one for small
    ones and one for each order. Without `blurs`, the blur is tuned on this very reference, which
    no real blur could be, and the whole field gets its average precision too.
    """
    check_tracks(tracks, grid, frame_rate)
    mask, first = reference > 0, int(tracks["frame"].min())
    if not mask.any():
        raise UlmError("The reference has no vessel on this grid; check its units and frames.")
    regions = {WHOLE: None, **({} if region is None else {DRAWN: region}), **_by_order(reference)}

    def rows(method: str, stop: int, predicted: Array, values: Array | None) -> Iterator[Any]:
        for name, where in regions.items():
            row = {"method": method, "region": name, "seconds": (stop - first) / frame_rate}
            if values is not None and blurs is None and name == WHOLE:
                row["average_precision"] = average_precision(values, mask)
            yield row | mask_counts(predicted, mask, where).row()

    table: list[dict[str, Any]] = []
    share = 1 / (len(models) + 1)
    for n, model in enumerate(models):
        report = part(progress, n * share, (n + 1) * share)
        maps = reconstruct_over_time(tracks, grid, frame_rate, stops, model, report)
        for stop, values in zip(stops, maps, strict=True):
            table += rows(str(model), stop, values >= threshold, values)
    for n, stop in enumerate(tracked(stops, report := part(progress, 1 - share, 1))):
        sums = draw_tracks(between(tracks, 0, stop), grid, frame_rate)
        table += rows(CONVENTIONAL, stop, conventional(sums), sums.crossings)
        if blurs is None:
            tune = partial(tune_blur, [sums], [mask], check=partial(report, n / len(stops)))
            table += rows(BLUR, stop, tune("f1").mask(sums), tune("average_precision").values(sums))
        else:
            table += rows(BLUR, stop, blurs[stop].mask(sums), None)
    return pd.DataFrame(table)


def pooled(scores: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Add up the counts of rows that agree in `keys`; average precision becomes a mean."""
    rows = []
    for values, group in scores.groupby(list(keys), sort=False):
        row = dict(zip(keys, values, strict=True))
        if "average_precision" in group:
            row["average_precision"] = group["average_precision"].mean()
        rows.append(row | Counts(*group[["tp", "fp", "fn"]].sum().tolist()).row())
    return pd.DataFrame(rows)


def seconds_saved(scores: pd.DataFrame) -> pd.DataFrame:
    """For each order: how much longer conventional ULM takes to match each method's first recall.

    It is interpolated between the scored times, and infinite if it takes longer than all of them.
    """
    rows = []
    for name, order in scores[scores["region"].str.startswith("order")].groupby(
        "region", sort=False
    ):
        slow = order[order["method"] == CONVENTIONAL]
        for method, curve in order[order["method"] != CONVENTIONAL].groupby("method", sort=False):
            seconds, recall = curve.iloc[0][["seconds", "recall"]]
            # Bubbles arrive at random, so the uncovered part falls about exponentially.
            *covered, wanted = -np.log1p(1e-9 - np.array([0, *slow["recall"], recall]))
            reached = np.interp(wanted, covered, [0, *slow["seconds"]], right=np.inf)
            row = {"region": name, "method": method, "recall": recall}
            gain = recall - slow["recall"].iloc[0]
            rows.append(row | {"recall_gain": gain, "seconds_saved": reached - seconds})
    return pd.DataFrame(
        rows, columns=["region", "method", "recall", "recall_gain", "seconds_saved"]
    )


def _by_order(orders: Array) -> dict[str, Array]:
    """Give each pixel to its nearest vessel, so that every false positive lies in some region."""
    present = np.unique(orders[orders > 0])[::-1]
    if orders.dtype.kind not in "iu" or not 1 < len(present) <= 20:
        return {}
    from scipy.ndimage import distance_transform_edt

    index = distance_transform_edt(orders == 0, return_distances=False, return_indices=True)
    nearest = orders[tuple(index)]
    large = nearest >= present[min(LARGE_ORDERS, len(present) // 2) - 1]
    return {LARGE: large, SMALL: ~large, **{f"order {n}": nearest == n for n in present}}
