"""Simulated vessels with the tracks of their bubbles, and the true mask."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.progress import Progress, quiet
from napari_ulm.data.provenance import step
from napari_ulm.data.settings import Setting, checked
from napari_ulm.data.table import make_points
from napari_ulm.processing.raster import Points
from napari_ulm.simulation import faults, renal
from napari_ulm.simulation.anatomy import (
    Block,
    branching_trees,
    capillary_bed,
    measured_tree,
    perfusing_tree,
)
from napari_ulm.simulation.vessels import Vessels

MAX_POINTS = 20_000_000
ROOT_RADIUS = renal.SEGMENTS[10][2] / 1000


def _more(help: str, unit: str = "", **limits: float) -> Setting:
    return Setting(help, unit, advanced=True, **limits)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Tree:
    """`orders` is the Strahler order of each pixel of `grid`, and 0 outside the vessels."""

    tracks: pd.DataFrame
    grid: Grid
    frame_rate: float
    orders: Array

    @property
    def mask(self) -> Array:
        return self.orders > 0


@checked
def simulate_tree(
    seed: Annotated[int, Setting("The same seed gives the same tree and bubbles", ge=0)] = 0,
    bubbles: Annotated[int, Setting("Bubbles in the vessels at any time", ge=1)] = 100,
    frames: Annotated[int, Setting("Length of the acquisition", "frames", ge=1)] = renal.FRAMES,
    *,
    anatomy: Annotated[
        Literal["renal", "random", "bed"],
        Setting("The thesis's rat kidney, random trees in a slice, or trees that fill a block"),
    ] = "renal",
    swc: Annotated[Path | None, _more("A measured tree to use instead, seen along y")] = None,
    frame_rate: Annotated[float, _more("Frame rate", "Hz", ge=1, le=1e5)] = renal.FRAME_RATE,
    pixel_size: Annotated[
        float | None, _more("Automatic is 0.02026, or finer for a small SWC tree", "mm", gt=0)
    ] = None,
    field: Annotated[
        float, _more("Side of the field, except for a kidney", "mm", gt=0, le=200)
    ] = 12.0,
    trees: Annotated[int, _more("Overlapping trees; every second one drains", ge=1, le=200)] = 1,
    branches: Annotated[int, _more("Branches of each tree in a bed", ge=1, le=20_000)] = 500,
    radius_scale: Annotated[float, _more("Multiplies every radius", ge=0.005, le=20)] = 1.0,
    inlet_speed: Annotated[
        float, _more("Speed on the axis of the root", "mm/s", ge=0.01, le=2000)
    ] = renal.INLET_SPEED,
    tortuosity: Annotated[float, _more("How far a vessel curves, over its length", ge=0, le=1)] = 0,
    capillaries: Annotated[int, _more("Short thin vessels in dense beds", ge=0, le=100_000)] = 0,
    pulsatility: Annotated[float, _more("Swing of the speed, over its mean", ge=0, le=1)] = 0,
    heart_rate: Annotated[float, _more("Beats a second", "Hz", gt=0)] = 6.0,
    localisation_error: Annotated[float, _more("Error new in each frame", "mm", ge=0, le=10)] = 0,
    wander: Annotated[float, _more("Error that lasts for many frames", "mm", ge=0, le=10)] = 0,
    wander_frames: Annotated[float, _more("How long it lasts", "frames", ge=1, le=200)] = 5.0,
    spikes: Annotated[float, _more("Part of the points with 4 times the error", ge=0, le=1)] = 0,
    missed: Annotated[float, _more("Part of the points not detected", ge=0, le=0.99)] = 0,
    false_points: Annotated[float, _more("False detections for each true one", ge=0, le=3)] = 0,
    broken_links: Annotated[float, _more("Part of the true links not made", ge=0, le=1)] = 0,
    wrong_links: Annotated[
        float, _more("A track that ends jumps to one that starts this near", "mm", ge=0, le=100)
    ] = 0,
    shortest_track: Annotated[int, _more("Shorter tracks are dropped", "points", ge=1)] = 1,
    smoothing: Annotated[int, _more("Points averaged to each side along a track", ge=0)] = 0,
    progress: Progress = quiet,
) -> Tree:
    """Simulate bubbles in vessels. The defaults are the thesis's tree and its perfect tracks."""
    settings = {**locals(), "swc": swc and str(swc)}
    del settings["progress"]
    if bubbles * frames > MAX_POINTS:
        raise UlmError(
            f"{bubbles:,} bubbles in {frames:,} frames are over the limit of {MAX_POINTS:,} "
            "points; use fewer of either."
        )
    rng, radius = np.random.default_rng(seed), ROOT_RADIUS * radius_scale
    pixel = pixel_size or renal.PIXEL
    if swc:
        forest = [measured_tree(swc, inlet_speed, radius_scale)]
        grid = _grid_around(forest[0], pixel_size)
    elif anatomy == "renal":
        forest = [renal.renal_tree(rng, inlet_speed, radius_scale) for _ in range(trees)]
        forest[1:] = [renal.moved_at_random(tree, rng) for tree in forest[1:]]
        grid = renal.field(pixel)
    elif anatomy == "bed":
        block, grid = Block.random(rng, field), Grid([max(1, round(field / pixel))] * 2, pixel)
        forest = [
            perfusing_tree(rng, block, branches, radius, inlet_speed, tortuosity)
            for _ in range(trees)
        ]
    else:
        arteries = branching_trees(rng, (trees + 1) // 2, field, radius, inlet_speed)
        forest, grid = [arteries], Grid([max(1, round(field / pixel))] * 2, pixel)
        if trees > 1:
            thinner = rng.uniform(0.3, 1)
            forest += [branching_trees(rng, trees // 2, field, radius * thinner, inlet_speed / 2)]
    if tortuosity and not swc and anatomy != "bed":
        forest = [tree.bent(tortuosity, rng) for tree in forest]
    if capillaries:
        side, thin = max(grid.shape) * grid.spacing[0], float(np.quantile(forest[0].radius, 0.1))
        bed = capillary_bed(rng, capillaries, side, thin, inlet_speed * rng.uniform(0.1, 0.5))
        forest.append(
            bed.bent(0.05 + 1.5 * tortuosity, rng).moved(np.eye(2), np.array(grid.origin))
        )
    orders = np.zeros(grid.shape, np.uint8)
    for tree in forest:
        tree.paint(grid, orders)
    progress(0.2)

    beat, time = 2 * np.pi * heart_rate, np.arange(frames) / frame_rate
    clock = time + pulsatility * np.sin(beat * time) / beat
    points = _bubbles(forest, bubbles, clock, rng, flat=anatomy == "renal" and not swc)
    if not swc and (anatomy != "renal" or trees > 1):
        points = faults.in_view(points, grid)
    progress(0.4)
    points = faults.displaced(points, rng, localisation_error, wander, wander_frames, spikes)
    progress(0.6)
    points = faults.broken(faults.thinned(points, rng, missed, grid), rng, broken_links, grid)
    points = faults.with_false(points, rng, false_points, localisation_error + wander, grid)
    progress(0.8)
    points = faults.long_tracks(faults.mislinked(points, rng, wrong_links), shortest_track)
    points = points.smoothed(smoothing)
    tracks = make_points(points.frame, points.position, track=points.track)
    tracks.attrs = {"frame_rate": frame_rate, "history": (step("simulate_tree", **settings),)}
    return Tree(tracks, grid, frame_rate, orders)


def _bubbles(
    forest: list[Vessels], bubbles: int, clock: Array, rng: np.random.Generator, flat: bool
) -> Points:
    """Share the bubbles among the trees by volume, and run every second tree backwards."""
    volume = np.array([(tree.radius**2 * tree.length).sum() for tree in forest])
    parts = []
    for index, count in enumerate(rng.multinomial(bubbles, volume / volume.sum())):
        points = forest[index].flow(int(count), clock, rng, flat)
        if index % 2 and count:
            points = points[::-1]
            points = Points(points.track[0] - points.track, points.frame[::-1], points.position)
        parts.append(points)
    return faults.joined(parts)


def _grid_around(tree: Vessels, pixel_size: float | None) -> Grid:
    ends, reach = np.concatenate([tree.start, tree.end]), tree.radius.max()
    corners = np.array([ends.min(axis=0) - reach, ends.max(axis=0) + reach])
    return Grid.around(corners, pixel_size or min(renal.PIXEL, np.ptp(corners, axis=0).max() / 256))
