"""The demo's two results, computed from seeded simulations, and their pictures."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.progress import Progress, part, quiet
from napari_ulm.data.recording import Recording
from napari_ulm.data.table import between
from napari_ulm.evaluation.counts import COLOURS
from napari_ulm.evaluation.detections import detection_counts
from napari_ulm.evaluation.masks import mask_counts, mask_outcomes
from napari_ulm.io.atomic import replacing
from napari_ulm.networks.bubbles.enhance import enhance_bubbles
from napari_ulm.networks.vessels.reconstruct import reconstruct_over_time
from napari_ulm.processing.clutter import highpass_filter
from napari_ulm.processing.localize import localize
from napari_ulm.processing.raster import draw_tracks
from napari_ulm.simulation.recording import SimulatedRecording, simulate_recording
from napari_ulm.simulation.tree import Tree, simulate_tree

STOPS = (30, 90, 150, 300, 600, 900, 1200, 1500)
SHOWN_STOP = 300
MIXING = 3.0


@dataclass(frozen=True)
class Demo:
    tree: Tree
    vessels: dict[int, Array]
    simulated: SimulatedRecording
    filtered: Recording
    enhanced: Recording
    bubbles: pd.DataFrame


def make_demo(progress: Progress = quiet) -> Demo:
    """Reconstruct a renal tree from its tracks, and enhance a 3D+t recording."""
    tree = simulate_tree(seed=0)
    stage = part(progress, 0.1, 0.4)
    maps = reconstruct_over_time(tree.tracks, tree.grid, tree.frame_rate, STOPS, progress=stage)
    vessels = dict(zip(STOPS, maps, strict=True))
    simulated = simulate_recording(seed=0, mixing=MIXING, progress=part(progress, 0.4, 0.7))
    filtered = highpass_filter(simulated.recording)
    lazy = enhance_bubbles(filtered)
    enhanced = lazy.replace(array=lazy.read(), identity=lazy)
    bubbles = localize(enhanced, progress=part(progress, 0.9, 1))
    return Demo(tree, vessels, simulated, filtered, enhanced, bubbles)


def write_pictures(demo: Demo, folder: Path) -> list[Path]:
    """Write the results as two PNG files, and return their paths."""
    from matplotlib.colors import ListedColormap

    tree, outcome = demo.tree, {"cmap": ListedColormap(["black", *COLOURS.values()]), "vmax": 3}
    drawn = draw_tracks(between(tree.tracks, 0, SHOWN_STOP), tree.grid, tree.frame_rate)
    masks = {"Conventional ULM": drawn.crossings > 0, "Network": demo.vessels[SHOWN_STOP] > 0.5}
    vessels = {
        f"{name}: F1 {mask_counts(mask, tree.mask).f1:.2f}": (
            mask_outcomes(mask, tree.mask),
            outcome,
        )
        for name, mask in masks.items()
    }
    frame = len(demo.enhanced) // 2
    stages = {
        "Recording": demo.simulated.recording,
        "High-pass": demo.filtered,
        "Network": demo.enhanced,
    }
    bubbles = {
        name: (np.abs(rec.read(frame, frame + 1)[0]).max(axis=1), {"cmap": "magma"})
        for name, rec in stages.items()
    }
    grid = demo.enhanced.grid
    f1 = detection_counts(demo.bubbles, demo.simulated.truth, grid).f1
    seconds = SHOWN_STOP / tree.frame_rate
    return [
        _write(
            folder / "demo-vessels.png",
            f"Vessels from {seconds:g} s of tracks. TP green, FP magenta, FN grey",
            vessels,
            tree.grid,
        ),
        _write(
            folder / "demo-bubbles.png",
            f"Frame {frame} of a 3D+t recording, maximum along y. Network's F1 {f1:.2f}",
            bubbles,
            grid,
        ),
    ]


def _write(path: Path, title: str, panels: dict[str, tuple[Array, Any]], grid: Grid) -> Path:
    from matplotlib.figure import Figure

    low, high = grid.bounds
    figure = Figure(figsize=(14, 5.4), dpi=150, layout="constrained")
    figure.suptitle(title)
    for axes, (name, (image, style)) in zip(
        figure.subplots(1, len(panels)), panels.items(), strict=True
    ):
        extent = low[-1], high[-1], high[0], low[0]
        axes.imshow(image, extent=extent, vmin=0, interpolation="nearest", **style)
        axes.set(title=name, xlabel="x (mm)", ylabel="z (mm)")
    with replacing(path) as draft:
        figure.savefig(draft)
    return path
