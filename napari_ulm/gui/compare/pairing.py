"""Decides how two layers' items are compared: as vessel masks, or as bubble positions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.progress import Progress, part
from napari_ulm.data.recording import Recording
from napari_ulm.data.settings import CheckedFields, Setting
from napari_ulm.data.table import between
from napari_ulm.evaluation.baselines import BLUR, CONVENTIONAL, conventional, tune_blur
from napari_ulm.evaluation.comparisons import MaskComparison, PointComparison, resample
from napari_ulm.evaluation.masks import mask_counts
from napari_ulm.gui.items import Item, Table, VesselMaps
from napari_ulm.gui.layers import item_grid
from napari_ulm.io.maps import Map
from napari_ulm.processing.localize import NETWORK_CUT, localize
from napari_ulm.processing.raster import draw_tracks

RADIUS_PIXELS = 2.0
FAINTEST = 0.1
"""The network's peaks are found down to this value, so that the threshold can go below its cut."""


@dataclass(frozen=True)
class Options(CheckedFields):
    radius: Annotated[
        float | None,
        Setting(
            "Bubbles this close are the same; automatic is 2 pixels", "mm", gt=0, advanced=True
        ),
    ] = None
    reference_frames: Annotated[
        tuple[int, int] | None,
        Setting(
            "Start and stop of the reference tracks' frames. Automatic is all of them, or, if the "
            "result was made from part of those very tracks, the rest",
            advanced=True,
        ),
    ] = None


@dataclass(frozen=True)
class Pairing:
    """`frame_rate` is None for a result that does not change with time."""

    comparison: MaskComparison | PointComparison
    result: Item
    grid: Grid
    frame_rate: float | None
    threshold: float
    remark: str


def pair(
    result: Item, reference: Item, options: Options, outlines: list[Array], progress: Progress
) -> Pairing:
    """`outlines` are polygons, (n, 2) in mm along z and x, that limit the comparison."""
    if isinstance(result, Map | VesselMaps) or isinstance(reference, Map | VesselMaps):
        return _as_masks(result, reference, options, outlines, progress)
    found, truth = (
        _points(result, part(progress, 0, 0.5)),
        _points(reference, part(progress, 0.5, 1)),
    )
    if not np.isclose(found.frame_rate, truth.frame_rate, rtol=1e-3):
        raise UlmError(
            f"The result runs at {found.frame_rate:g} Hz and the reference at "
            f"{truth.frame_rate:g} Hz; choose two layers of one recording."
        )
    known = found.grid or truth.grid
    if options.radius is None and known is None:
        raise UlmError("These points have no pixel size; give a radius under More settings.")
    grid = known or item_grid(truth)
    radius = options.radius or RADIUS_PIXELS * np.array(grid.spacing)
    span = options.reference_frames or (0, None)
    rows = truth.rows
    if isinstance(reference, Recording) and reference.is_enhanced:
        rows = rows[rows["score"] >= NETWORK_CUT]
    region = (_region(outlines, grid), grid) if outlines else None
    comparison = PointComparison(between(found.rows, *span), between(rows, *span), radius, region)
    cut = NETWORK_CUT if isinstance(result, Recording) and result.is_enhanced else 0.0
    remark = f"Bubbles are paired one to one within {np.max(radius):.3g} mm."
    return Pairing(comparison, result, grid, truth.frame_rate, cut, remark)


def baseline_scores(pairing: Pairing, progress: Progress) -> Iterator[tuple[str, float]]:
    """Yield, for each map of a reconstruction in turn, the F1 of its classical rivals.

    The blur is tuned on this very reference, which flatters it.
    """
    result, comparison = pairing.result, pairing.comparison
    if not isinstance(result, VesselMaps) or not isinstance(comparison, MaskComparison):
        return
    truth, table = comparison.reference, result.source
    for done, stop in enumerate(comparison.stops):
        seen = between(table.rows, result.frames[0], stop)
        sums = draw_tracks(seen, pairing.grid, table.frame_rate)
        blur = tune_blur([sums], [truth], "f1", partial(progress, done / len(comparison.stops)))
        for name, mask in ((CONVENTIONAL, conventional(sums)), (BLUR, blur.mask(sums))):
            yield name, mask_counts(mask, truth, comparison.region).f1


def outlines_of(shapes: Any) -> list[Array]:
    """Return the outlines of a Shapes layer's rectangles, ellipses and polygons."""
    outlines = []
    for kind, corners in zip(shapes.shape_type, shapes.data, strict=True):
        world = np.array([shapes.data_to_world(corner) for corner in corners])[:, -2:]
        if kind == "ellipse":
            angle = np.linspace(0, 2 * np.pi, 90)[:, None]
            axes = (world[1] - world[0]) / 2, (world[3] - world[0]) / 2
            world = world.mean(axis=0) + np.cos(angle) * axes[0] + np.sin(angle) * axes[1]
        if kind not in ("line", "path"):
            outlines.append(world)
    return outlines


def _region(outlines: list[Array], grid: Grid) -> Array:
    from skimage.draw import polygon2mask

    if grid.ndim != 2:
        raise UlmError("A drawn region works on 2D data; delete the Region layer.")
    masks = [polygon2mask(grid.shape, grid.to_index(outline)) for outline in outlines]
    return np.asarray(np.any(masks, axis=0))


def _points(item: Recording | Table, progress: Progress) -> Table:
    if isinstance(item, Table):
        return item
    threshold = FAINTEST if item.is_enhanced else None
    return Table(localize(item, threshold=threshold, progress=progress), item.frame_rate, item.grid)


def _as_masks(
    result: Item, reference: Item, options: Options, outlines: list[Array], progress: Progress
) -> Pairing:
    if isinstance(result, Recording) or isinstance(reference, Recording):
        raise UlmError("A recording cannot be compared with a map; localise and link it first.")
    grid = item_grid(reference if isinstance(result, Table) else result)
    remark, rate, cut = "", None, 0.0
    if isinstance(reference, Table):
        rows = between(reference.rows, *(options.reference_frames or (0, None)))
        if options.reference_frames is None and isinstance(result, VesselMaps):
            start, stop = result.frames
            rest = rows[(rows["frame"] < start) | (rows["frame"] >= stop)]
            rows = rest if result.source.rows is reference.rows and len(rest) else rows
        truth = _visited(Table(rows, reference.frame_rate), grid)
        remark = (
            f"The reference is what the tracks of frames {rows['frame'].min()} to "
            f"{rows['frame'].max()} cross. A vessel that no bubble visited then counts as FP."
        )
    else:
        values = _final(reference)
        truth = resample(values > _cut(values), reference.grid, grid)
    if isinstance(result, VesselMaps):
        maps, rate, cut = dict(result.maps), result.source.frame_rate, 0.5
    else:
        values = _visited(result, grid) if isinstance(result, Table) else _final(result)
        maps, cut = {1: values}, _cut(values)
    region = _region(outlines, grid) if outlines else None
    return Pairing(MaskComparison(maps, truth, region, progress), result, grid, rate, cut, remark)


def _final(item: Map | VesselMaps) -> Array:
    return np.asarray(item.array if isinstance(item, Map) else item.maps[max(item.maps)])


def _cut(values: Array) -> float:
    """A score up to 1 is cut at a half; in counts, labels and speeds anything but 0 is a vessel."""
    return 0.5 if np.nanmax(values) <= 1 else 0.0


def _visited(table: Table, grid: Grid) -> Array:
    """Return conventional ULM's mask. Points that are not linked mark only their own pixels."""
    rows = table.rows if table.linked else table.rows.assign(track=np.arange(len(table.rows)))
    return np.asarray(draw_tracks(rows, grid, table.frame_rate).crossings > 0)
