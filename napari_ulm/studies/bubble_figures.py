"""The 4D U-Net paper's figures, as files."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from napari_ulm.data.grid import Grid
from napari_ulm.io.atomic import replacing
from napari_ulm.studies.bubble_views import Views, line_across_vessel, line_profiles


def draw_scores(scores: pd.DataFrame, path: Path) -> None:
    """Plot precision, recall and F1 against λ, a line for each method."""
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    names = {"precision": "Precision", "recall": "Recall", "f1": "F1"}
    for axes, (column, title) in zip(figure.subplots(1, 3), names.items(), strict=True):
        for method, rows in scores[scores["mixing"] > 0].groupby("method", sort=False):
            axes.plot(rows["mixing"], rows[column], marker=".", label=method)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set(xlabel="λ", ylabel=title, ylim=(0, 1.02))
    axes.legend()
    _save(figure, path)


def draw_filters(frame: Views, accumulated: Views, grid: Grid, path: Path) -> None:
    """Draw each method on one frame and accumulated, and their profiles across one vessel."""
    figure = Figure(figsize=(12, 6), layout="constrained")
    *columns, last = figure.subplots(2, len(frame) + 1).T
    (top, left), (bottom, right) = grid.bounds
    ends = line_across_vessel(accumulated["network"], grid)
    for name, column in zip(frame, columns, strict=True):
        for axes, views, what in zip(
            column, (frame, accumulated), ("one frame", "accumulated"), strict=True
        ):
            axes.imshow(views[name], "gray", extent=(left, right, bottom, top), vmin=0)
            axes.set(title=f"{name}, {what}", xlabel="x (mm)", ylabel="z (mm)")
        column[1].plot(ends[:, 1], ends[:, 0], color="orange")
    for name, line in line_profiles(accumulated, grid, ends).items():
        last[1].plot(*line, label=name)
    last[1].set(title="along the line", xlabel="distance (mm)", ylabel="share of the peak")
    last[1].legend()
    last[0].set_axis_off()
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, dpi=80)
