"""One page: a reconstruction, where it disagrees with a reference, and how it was made."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_ulm import __version__
from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array, Grid
from napari_ulm.evaluation.counts import COLOURS
from napari_ulm.evaluation.inspection import support
from napari_ulm.evaluation.masks import mask_outcomes
from napari_ulm.io.atomic import replacing
from napari_ulm.studies.vessel_figures import plot_methods
from napari_ulm.studies.vessel_scores import WHOLE

A4 = (8.27, 11.69)


def check_report_path(path: Path) -> None:
    """Refuse a name that no report can have, before the work is done."""
    if path.suffix.lower() not in (".pdf", ".png"):
        raise UlmError(f"A report is a .pdf or a .png file, not {path.name}.")


def write_report(
    path: Path,
    vessels: Array,
    reference: Array,
    tracks: pd.DataFrame,
    grid: Grid,
    scores: pd.DataFrame,
    settings: Mapping[str, Any],
    threshold: float = 0.5,
) -> None:
    """Write a PDF or PNG. `vessels` was made from `tracks`; `scores` is from `score_methods`."""
    from matplotlib.colors import ListedColormap
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    path = Path(path)
    check_report_path(path)
    figure = Figure(figsize=A4, layout="constrained")
    figure.suptitle(f"Vessel reconstruction, napari-ulm {__version__}")
    page = figure.subplot_mosaic("aabb;ccdd;efgh;tttt", height_ratios=[3, 3, 1.7, 3])
    (top, left), (bottom, right) = grid.bounds

    def picture(key: str, title: str, image: Array, **style: Any) -> Any:
        page[key].set(title=title, xlabel="x (mm)", ylabel="z (mm)", facecolor="black")
        extent = left, right, bottom, top
        return page[key].imshow(image, extent=extent, interpolation_stage="rgba", **style)

    predicted = vessels >= threshold
    picture("a", "Reconstruction", vessels, cmap="inferno", vmin=0, vmax=1)
    picture("b", "Reference", reference, cmap="gray", vmin=0, vmax=1)
    overlay, colours = mask_outcomes(predicted, reference), ["black", *COLOURS.values()]
    picture("c", f"Overlay at {threshold:g}", overlay, cmap=ListedColormap(colours), vmin=0, vmax=3)
    patches = [Patch(color=colour, label=outcome.name) for outcome, colour in COLOURS.items()]
    page["c"].legend(handles=patches, ncols=3, fontsize=6, loc="lower right")
    far = picture(
        "d", "Distance to a bubble", 1000 * support(predicted, tracks, grid), cmap="turbo"
    )
    figure.colorbar(far, ax=page["d"], label="µm", shrink=0.5)

    whole, measures = (
        scores[scores["region"] == WHOLE],
        ["f1", "precision", "recall", "average_precision"],
    )
    for key, measure in zip("efgh", measures, strict=True):
        plot_methods(page[key], whole, measure)
        page[key].set_xlabel("Time (s)")
    last = whole[whole["seconds"] == whole["seconds"].max()].set_index("method")
    lines = [last[measures].rename_axis(None).round(3).to_string(), ""]
    described = {"grid": f"{grid.shape} pixels of {np.round(grid.spacing, 5)} mm", **settings}
    lines += [textwrap.shorten(f"{name}: {value}", 400) for name, value in described.items()]
    text = "\n".join(lines[:2] + [textwrap.fill(x, 115, subsequent_indent="  ") for x in lines[2:]])
    page["t"].axis("off")
    page["t"].legend(
        *page["e"].get_legend_handles_labels(), ncols=3, fontsize=8, loc="upper center"
    )
    style: dict[str, Any] = {"family": "monospace", "fontsize": 7, "va": "top", "parse_math": False}
    page["t"].text(0, 0.85, text, in_layout=False, **style)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=170)
