"""Maps: one image on a grid, such as a density, a speed or a vessel mask."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.provenance import History
from napari_ulm.data.settings import checked
from napari_ulm.io.arguments import Axes, Origin, Spacing, VariableName
from napari_ulm.io.arrays.find import inspect_file
from napari_ulm.io.arrays.series import arranged, label_axes
from napari_ulm.io.arrays.stored import Stored
from napari_ulm.io.atomic import replacing
from napari_ulm.io.failures import OtherKind, Unanswered, choose, existing, reading
from napari_ulm.io.recordings import stated, written_format


@dataclass(frozen=True)
class Map:
    """`array` has the grid's shape, and one more axis at the end if a pixel has several values."""

    array: Array
    grid: Grid
    name: str = ""
    unit: str = ""
    history: History = ()


def write_map(
    array: Array,
    grid: Grid,
    path: str | Path,
    *,
    name: str = "",
    unit: str = "",
    history: History = (),
) -> None:
    """Write OME-Zarr (.zarr) or TIFF (.tif). `unit` is that of the values, such as "mm/s"."""
    path, array = Path(path).expanduser(), np.asarray(array)
    if array.shape[: grid.ndim] != grid.shape or array.ndim > grid.ndim + 1:
        raise UlmError(f"The map has shape {array.shape}, but its grid {grid.shape}.")
    channels = array.ndim > grid.ndim
    stored = np.moveaxis(array, -1, 0) if channels else array
    notes = {"axes": "c" * channels + "".join(grid.axes), "dtype": array.dtype.name}
    about = {"spacing": grid.spacing, "origin": grid.origin, "name": name, "unit": unit}
    if written_format(path) == "omezarr":
        from napari_ulm.io.arrays.omezarr import write_image
    else:
        from napari_ulm.io.arrays.imagej import write_image
    with replacing(path) as draft:
        write_image(draft, stored, grid, {**notes, **about, "history": history})


@checked
def read_map(
    path: str | Path,
    spacing: Spacing = None,
    axes: Axes = None,
    *,
    variable: VariableName = None,
    origin: Origin = None,
) -> Map:
    """Read a map in any image format. The rows of a 2D one are depth unless `axes` is "xz"."""
    path = existing(path)
    stored = choose(path, maps_in(path, any_shape=axes is not None), variable)
    axes = axes or stored.axes or ("zx" if len(stored.shape) == 2 else None)
    if axes is None:
        raise Unanswered(path, {"axes": f"the order of its axes {stored.shape}, such as 'zyx'"})
    labels = label_axes(stored.blocks[0], axes, timed=False)
    space = [a for a in "zyx" if a in labels]
    spacing = stated(stored.spacing, space) if spacing is None else spacing
    if spacing is None:
        raise Unanswered(path, {"spacing": "mm per pixel"})
    origin = stated(stored.origin, space) if origin is None else origin
    grid = Grid([stored.shape[labels.index(a)] for a in space], spacing, origin or 0.0)
    with reading(path):
        array = np.ascontiguousarray(arranged(stored.blocks[0].whole(), labels))
    notes = stored.notes
    return Map(array, grid, notes.get("name", ""), notes.get("unit", ""), notes.get("history", ()))


def maps_in(path: Path, *, any_shape: bool = False) -> dict[str, Stored]:
    """Return by name the arrays at `path` that may be maps, from the headers alone."""
    found = {n: s for n, s in inspect_file(path).items() if any_shape or s.may_be_map}
    if not found:
        raise OtherKind(f"{path.name} holds no map: no array in it is one 2D or 3D image.")
    return found
