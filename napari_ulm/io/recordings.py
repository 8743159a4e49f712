"""Open a recording in any format, and write one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Grid
from napari_ulm.data.progress import Progress, quiet
from napari_ulm.data.provenance import step
from napari_ulm.data.recording import Recording
from napari_ulm.data.settings import checked
from napari_ulm.io.arguments import (
    Axes,
    Contiguous,
    Crop,
    FrameRate,
    Origin,
    PerAxis,
    SkipMissing,
    Spacing,
    VariableName,
)
from napari_ulm.io.arrays.find import FORMATS, format_of, inspect_file, require_replaceable
from napari_ulm.io.arrays.folder import inspect_folder, join_files
from napari_ulm.io.arrays.series import Series
from napari_ulm.io.arrays.stored import Stored
from napari_ulm.io.atomic import replacing
from napari_ulm.io.failures import OtherKind, Unanswered, choose, existing, require_not_input


@checked
def open_recording(
    path: str | Path,
    spacing: Spacing = None,
    frame_rate: FrameRate = None,
    axes: Axes = None,
    *,
    variable: VariableName = None,
    origin: Origin = None,
    crop: Crop = None,
    contiguous: Contiguous = False,
    skip_missing: SkipMissing = False,
) -> Recording:
    """Open a file, or a folder of numbered blocks, without reading its frames.

    Spacing and origin are in mm for (z, x) or (z, y, x), whatever the stored order `axes` is.
    Arguments override the file. If neither says something, `Unanswered` names the argument.
    """
    path = existing(path)
    found = recordings_in(path, axes_given=axes is not None)
    stored = join_files(choose(path, found, variable), skip_missing=skip_missing)
    return _assemble(path, stored, spacing, frame_rate, axes, origin, crop, contiguous)


def recordings_in(path: Path, *, axes_given: bool = False) -> dict[str, Stored]:
    """Return by name the arrays at `path` that may be recordings, from the headers alone."""
    found = inspect_folder(path) if path.is_dir() and not format_of(path) else inspect_file(path)
    likely = {name: stored for name, stored in found.items() if stored.may_be_recording}
    if axes_given and not likely:  # A clip of one frame, or a volume whose slices are frames
        likely = {n: s for n, s in found.items() if len(s.shape) > 2 and not s.notes}
    if not likely:
        raise OtherKind(f"{path.name} holds no recording: no array in it has 3 or 4 axes.")
    return likely


def _assemble(
    path: Path,
    stored: Stored,
    spacing: PerAxis,
    frame_rate: float | None,
    axes: str | None,
    origin: PerAxis,
    crop: Sequence[int] | None,
    contiguous: bool,
) -> Recording:
    """Make a recording from what the file says and from the arguments of `open_recording`."""
    axes, frame_rate = axes or stored.axes, frame_rate or stored.frame_rate
    series = Series(stored.blocks, axes, crop) if axes else None
    if spacing is None:
        spacing = stated(stored.spacing, series.space if series else "zx")
    if not (series and axes and frame_rate) or spacing is None:
        hints = {
            "axes": f"the order of its axes {stored.shape}, such as 'zxt' or 'tzyx'",
            "spacing": "mm per pixel",
            "frame_rate": "Hz, as acquired",
        }
        given = {"axes": axes, "spacing": spacing, "frame_rate": frame_rate}
        raise Unanswered(path, {n: hint for n, hint in hints.items() if given[n] is None})
    if origin is None and (start := stated(stored.origin, series.space)):
        corner = [window.start for window in series.window.values()]
        origin = tuple(Grid(series.shape[1:], spacing, start).to_mm(corner))
    frames = series.frames()
    stills = len(stored.blocks) == series.shape[0]
    pauses = [series.edges[i] for i in stored.gaps] if contiguous or stills else series.edges
    opened = step(
        "open_recording", file=path.name, variable=stored.name, axes=axes, crop=crop and list(crop)
    )
    history: Any = stored.notes.get("history", (opened,))
    as_written = not crop and axes == stored.axes and len(stored.blocks) == 1
    return Recording(
        frames,
        spacing,
        frame_rate,
        Series(stored.coherence, axes, crop).frames() if stored.coherence else None,
        origin=origin or 0.0,
        breaks=(*stored.notes.get("breaks", ()), *pauses),
        path=path,
        history=history if as_written or not stored.notes else (opened, *history),
        identity=stored.notes.get("identity") if as_written else None,
    )


def stated(by_axis: Mapping[str, float], space: Sequence[str]) -> tuple[float, ...] | None:
    """Return the file's value for each axis of `space`, if it has them all."""
    return tuple(by_axis[a] for a in space) if set(space) <= set(by_axis) else None


def write_recording(rec: Recording, path: str | Path, progress: Progress = quiet) -> None:
    """Write OME-Zarr (.zarr) or TIFF (.tif), a few frames at a time. Both read back equal."""
    path = Path(path).expanduser()
    require_not_input(path, rec.path)
    if written_format(path) == "omezarr":
        from napari_ulm.io.store import write_store as write
    else:
        from napari_ulm.io.arrays.imagej import write_frames as write
    with replacing(path) as draft:
        write(rec, draft, progress)


def written_format(path: Path) -> str:
    """Return "omezarr" or "tiff", once it is sure that an image may be written to `path`."""
    name = next((n for n in ("omezarr", "tiff") if path.suffix.lower() in FORMATS[n]), None)
    if name is None:
        raise UlmError(f"Images cannot be written as {path.name}; end the name in .zarr or .tif.")
    require_replaceable(path)
    return name
