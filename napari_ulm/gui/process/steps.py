"""The jobs of the Process dock. Each runs off the GUI thread and yields what is to be shown."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Grid
from napari_ulm.data.progress import Progress, part
from napari_ulm.data.provenance import step
from napari_ulm.data.recording import Recording
from napari_ulm.data.settings import CheckedFields, Setting
from napari_ulm.data.table import between, positions
from napari_ulm.gui.items import ITEM, Table, VesselMaps
from napari_ulm.gui.plots import Curves
from napari_ulm.gui.process.lineage import Input, Result
from napari_ulm.io.home import home_folder
from napari_ulm.io.maps import Map
from napari_ulm.networks.vessels.reconstruct import reconstruct_over_time, reconstruct_vessels
from napari_ulm.networks.vessels.settings import Model
from napari_ulm.pipeline.parts import without_clutter
from napari_ulm.pipeline.process import process
from napari_ulm.pipeline.settings import FILTERS, Settings
from napari_ulm.processing.clutter import singular_values
from napari_ulm.processing.doppler import power_doppler
from napari_ulm.processing.link import link
from napari_ulm.processing.localize import localize
from napari_ulm.processing.maps import map_grid, saturation_curve, track_maps
from napari_ulm.processing.projection import project_tracks
from napari_ulm.processing.smoothing import smooth_tracks
from napari_ulm.processing.tissue import holds_tissue


@dataclass(frozen=True)
class Chart:
    """Lines for the dock's plot of that `name`."""

    name: str
    curves: Curves
    marker: float | None = None


Results = Iterator[Result | Chart | str]
"""A string is a message."""


@dataclass(frozen=True)
class VesselOptions(CheckedFields):
    model: Model = "default"
    frames: Annotated[
        tuple[int, int] | None, Setting("Start and stop, such as 0, 200; automatic is all")
    ] = None
    pixel_size: Annotated[
        float | None,
        Setting("Automatic is the grid of the simulation or of the maps", "mm", gt=0),
    ] = None
    time_steps: Annotated[
        int, Setting("Maps over the acquisition, for the time slider", ge=1, le=100, advanced=True)
    ] = 7
    slab: Annotated[
        tuple[float, float] | None,
        Setting("3D tracks: keep y from, to; automatic projects all of y", "mm", advanced=True),
    ] = None


def filter_clutter(source: Input, settings: Settings, frame: int, progress: Progress) -> Results:
    rec, message = source.recording, "Filtered frames are computed as you look at them."
    if set(settings.filters) <= {"enhance"}:
        raise UlmError("Choose a clutter filter first.")
    yield source.result(without_clutter(rec, settings), "filtered", frame, message)
    if "svd" in settings.filters:
        progress(0.5)
        spectrum = singular_values(rec, frame, settings["svd"]["block"])
        removed = settings["svd"]["remove"]
        removed = spectrum.cutoff if removed is None else removed
        rank = np.arange(1, len(spectrum.decibels) + 1)
        yield Chart("spectrum", {"Singular value": (rank, spectrum.decibels)}, removed + 0.5)
        yield f"Removed {removed} components here. {message}"


def enhance(source: Input, settings: Settings, frame: int, progress: Progress) -> Results:
    from napari_ulm.io.store import ResultStore

    rec, remark = _without_tissue(source.recording, settings)
    lazy = FILTERS["enhance"](rec, **settings["enhance"])
    store = ResultStore.inside(home_folder() / "results", lazy)
    progress(0.0)
    if not store.complete:
        arriving = source.result(store.recording, "enhanced", frame, remark)
        # If this job is cancelled, later stages must compute the blank frames, not take them as 0.
        arriving.layer[1]["metadata"][ITEM] = lazy
        yield arriving
        store.fill(frame, progress)
    yield source.result(
        store.recording, "enhanced", frame, f"{remark} Saved in {store.path}.".strip()
    )


def find_bubbles(source: Input, settings: Settings, frame: int, progress: Progress) -> Results:
    rec, remark = _without_tissue(source.recording, settings)
    points = localize(rec, **settings["localize"], progress=progress)
    message = f"{remark} Found {len(points):,} bubbles, {len(points) / len(rec):.1f} a frame."
    yield source.result(Table(points, rec.frame_rate, rec.grid), "bubbles", frame, message.strip())


def link_bubbles(source: Input, settings: Settings, frame: int, progress: Progress) -> Results:
    table = source.points
    tracks = linked(table, settings, progress)
    if tracks.rows.empty:
        raise UlmError("No points link into tracks; raise the max speed or lower the min length.")
    share = len(tracks.rows) / len(table.rows)
    message = f"Linked {share:.0%} of the points into {tracks.rows['track'].nunique():,} tracks."
    yield source.result(tracks, "tracks", frame, message)


def linked(table: Table, settings: Settings, progress: Progress) -> Table:
    tracks = link(table.rows, table.frame_rate, **settings["link"], progress=progress)
    return replace(table, rows=tracks)


def draw_maps(source: Input, settings: Settings, frame: int, progress: Progress) -> Results:
    table = source.tracks
    grid = _fine_grid(table, settings)
    tracks = smooth_tracks(table.rows, table.frame_rate, **settings["smooth"])
    maps = track_maps(tracks, grid, table.frame_rate)
    progress(0.2)
    yield from _show_maps(source, maps, saturation_curve(tracks, grid, table.frame_rate))


def draw_doppler(source: Input, settings: Settings, frame: int, progress: Progress) -> Results:
    rec, remark = _without_tissue(source.recording, settings)
    yield source.result(power_doppler(rec, progress), "power Doppler (dB)", frame, remark)


def run_all(source: Input, settings: Settings, frame: int, progress: Progress) -> Results:
    rec = source.recording
    result = process(rec, settings, progress)
    if result.tracks.empty:
        raise UlmError("No tracks were found; raise the sensitivity or the max speed.")
    points, tracks = (Table(t, rec.frame_rate, rec.grid) for t in (result.points, result.tracks))
    to_localize = source.then("localize", rec)
    to_link = to_localize.then("link", points)
    yield to_localize.result(points, "bubbles", frame, visible=False)
    yield to_link.result(tracks, "tracks", frame, visible=False)
    yield from _show_maps(to_link.then("map", tracks), result.maps, result.saturation)
    yield f"{len(points.rows):,} bubbles in {tracks.rows['track'].nunique():,} tracks."


def reconstruct(
    source: Input, settings: Settings, options: VesselOptions, frame: int, progress: Progress
) -> Results:
    table, rate = source.tracks, source.tracks.frame_rate
    grid = _fine_grid(table, settings, options.pixel_size)
    remark = "3D tracks are seen along y. " if grid.ndim == 3 else ""
    grid = grid.plane
    end = int(table.rows["frame"].max()) + 1
    start, stop = options.frames or (0, end)
    start, stop = max(start, 0), min(stop, end)
    tracks = project_tracks(between(table.rows, start, stop), options.slab)
    made = step("reconstruct_vessels", model=str(options.model), frames=[start, stop])
    flat = replace(table, rows=project_tracks(table.rows, options.slab)) if remark else table
    item = VesselMaps(flat, grid, (start, stop), (*tracks.attrs.get("history", ()), made))
    # Closer together early on, where the map changes most.
    shares = np.linspace(0, 1, options.time_steps + 1) ** 2
    stops = start + np.unique((shares * (stop - start)).round().astype(int))[1:-1]
    share = 1 / (len(stops) + 1)
    # The whole acquisition first: it is the map that the user is waiting for.
    whole = reconstruct_vessels(tracks, grid, rate, options.model, part(progress, 0, share))
    item.maps[stop] = whole
    title = "vessels" if options.model == "default" else f"vessels {_model_name(options.model)}"
    yield source.result(item, title, frame, remark)
    if len(stops):
        rest = part(progress, share, 1)
        maps = reconstruct_over_time(tracks, grid, rate, stops.tolist(), options.model, rest)
        for until, values in zip(stops.tolist(), maps, strict=True):
            item.maps[until] = values.astype(np.float16)
    yield f"{remark}Vessels from frames {start} to {stop - 1}; the slider shows shorter times."


def _model_name(model: object) -> str:
    return "/".join(str(model).replace("\\", "/").split("/")[-2:]).removesuffix(".safetensors")


def _without_tissue(rec: Recording, settings: Settings) -> tuple[Recording, str]:
    if set(settings.filters) <= {"enhance"} or not holds_tissue(rec):
        return rec, ""
    return without_clutter(rec, settings), "It still held tissue, so the clutter filter ran first."


def _fine_grid(table: Table, settings: Settings, pixel_size: float | None = None) -> Grid:
    """Return the grid to draw on: a simulated tree's own, else finer than the recording's."""
    if pixel_size is None and table.grid is not None:
        steps = [made["step"] for made in table.rows.attrs.get("history", ())]
        return table.grid if "simulate_tree" in steps else map_grid(table.grid, **settings["maps"])
    where = positions(table.rows)
    across = 1000 if where.shape[1] == 2 else 200
    automatic = float(f"{np.ptp(where, axis=0).max() / across:.1g}") or 0.01
    return Grid.around(where, pixel_size or automatic)


def _show_maps(source: Input, maps: dict[str, Map], saturation: Any) -> Results:
    for name, picture in reversed(maps.items()):
        title = f"{name.replace('_', ' ').replace('doppler', 'Doppler')} ({picture.unit})"
        title = title.replace("/", " per ")  # napari makes file names of layer names.
        yield source.result(picture, title, 0, visible=name == "density")
    yield Chart("saturation", {"Covered": (saturation["time_s"], saturation["fraction"])})
