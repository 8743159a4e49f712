"""Which reader a path needs, and the arrays that it finds there."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

from napari_ulm.data.errors import UlmError
from napari_ulm.io.arrays.stored import Stored
from napari_ulm.io.failures import OtherKind, reading

# Each is a module of this package, imported on first use: together they take a second to load.
FORMATS = {
    "matlab": (".mat",),
    "hdf5": (".h5", ".hdf5", ".hdf"),
    "omezarr": (".zarr",),
    "npy": (".npy", ".npz"),
    "tiff": (".tif", ".tiff"),
    "dicom": (".dcm", ".dicom"),
    "video": (".avi", ".mp4", ".mov"),
}
SUFFIXES = [suffix for suffixes in FORMATS.values() for suffix in suffixes]


def format_of(path: Path) -> str | None:
    if path.is_dir():
        marked = any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))
        return "omezarr" if marked else None
    for name, suffixes in FORMATS.items():
        if path.suffix.lower() in suffixes:
            return name
    with path.open("rb") as file:  # Scanners export DICOM without a suffix.
        return "dicom" if file.read(132)[128:] == b"DICM" else None


def require_replaceable(path: Path) -> None:
    """Refuse to put an image in the place of a folder that holds anything but a Zarr store."""
    if path.is_dir() and not format_of(path) and any(path.iterdir()):
        raise UlmError(f"{path} is a folder of other files; choose another name.")


def inspect_file(path: Path) -> dict[str, Stored]:
    """Return the arrays in one file by name, which is "" in a format that holds only one."""
    name = format_of(path)
    if name is None:
        raise OtherKind(f"{path.name} is not in a known image format; use {', '.join(SUFFIXES)}.")
    reader = import_module(f"{__package__}.{name}")
    with reading(path):
        found: dict[str, Stored] = reader.inspect(path)
    return {name: replace(s, name=name) for name, s in found.items() if 0 not in s.shape}
