"""The thesis's figures, drawn from a table of scores, with both baselines in each."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from napari_ulm.evaluation.baselines import BLUR, CONVENTIONAL
from napari_ulm.io.atomic import replacing
from napari_ulm.studies.vessel_scores import WHOLE, seconds_saved

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MEASURES = {"f1": "F1", "precision": "Precision", "recall": "Recall"}
STYLES = {CONVENTIONAL: {"color": "0.55", "ls": ":"}, BLUR: {"color": "black", "ls": "--"}}


def usual_concentration(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the concentration nearest to the thesis's 100 bubbles."""
    nearest: int = min(scores["bubbles"], key=lambda bubbles: abs(bubbles - 100))
    return scores[scores["bubbles"] == nearest]


def write_study(scores: pd.DataFrame, folder: Path) -> None:
    """Write the result of `evaluate_vessels` into `folder`, as tables and figures."""
    usual = usual_concentration(scores)
    regions = dict(list(usual.groupby("region", sort=False)))
    orders = {str(n): rows for n, rows in regions.items() if str(n).startswith("order")}
    whole, saved = scores[scores["region"] == WHOLE], seconds_saved(usual)
    figures = {
        "time": _rows({WHOLE: regions.pop(WHOLE)}),
        "concentration": _rows({f"{n} bubbles": rows for n, rows in whole.groupby("bubbles")}),
    }
    if others := {str(name): rows for name, rows in regions.items() if name not in orders}:
        figures["regions"] = _rows(others)
    if orders:
        figures["orders"] = _orders(orders, saved)
    for name, table in {"scores": scores, "seconds_saved": saved}.items():
        with replacing(folder / f"{name}.csv") as draft:
            table.to_csv(draft, index=False)
    with replacing(folder / "settings.json") as draft:
        draft.write_text(json.dumps(scores.attrs.get("history", ()), indent=1, default=str))
    for name, figure in figures.items():
        with replacing(folder / f"{name}.png") as draft:
            figure.savefig(draft, dpi=90)


def plot_methods(axes: Any, scores: pd.DataFrame, measure: str) -> None:
    """Draw a line for each method, against time."""
    for method, curve in scores.groupby("method", sort=False):
        style, label = STYLES.get(str(method), {}), str(method).replace("$", r"\$")
        axes.plot(curve["seconds"], curve[measure], marker=".", label=label, **style)
    axes.set(xlabel="Acquisition time (s)", ylabel=MEASURES.get(measure, "Average precision"))
    axes.grid(alpha=0.3)


def _rows(panels: dict[str, pd.DataFrame]) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 3.2 * len(panels)), layout="constrained")
    grid = figure.subplots(len(panels), len(MEASURES), squeeze=False, sharey="col")
    for row, (title, scores) in zip(grid, panels.items(), strict=True):
        for axes, measure in zip(row, MEASURES, strict=True):
            plot_methods(axes, scores, measure)
            axes.set_title(title)
    grid[0, 0].legend(fontsize=8)
    return figure


def _orders(orders: dict[str, pd.DataFrame], saved: pd.DataFrame) -> "Figure":
    from matplotlib.figure import Figure

    rows = -(-len(orders) // 4)
    figure = Figure(figsize=(12, 3 * rows), layout="constrained")
    grid = figure.subplots(rows, 4, sharey=True, squeeze=False).ravel()
    for axes, (name, scores) in zip(grid, orders.items(), strict=False):
        plot_methods(axes, scores, "recall")
        first = saved[saved["region"] == name].iloc[0]
        start, end = scores["seconds"].min(), scores["seconds"].max()
        reached = min(start + first["seconds_saved"], end)
        arrow = {"arrowstyle": "->", "color": "C0"}
        axes.annotate("", (reached, first["recall"]), (start, first["recall"]), arrowprops=arrow)
        over = "" if np.isfinite(first["seconds_saved"]) else "over "
        axes.set_title(f"{name}: {over}{reached - start:.1f} s saved")
    for axes in grid[len(orders) :]:
        axes.set_visible(False)
    grid[0].legend(fontsize=7)
    return figure
