"""A lazy recording, computed into OME-Zarr piece by piece, to be watched and resumed."""

import hashlib
import pickle
import secrets
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import zarr

from napari_ulm.data.errors import UlmError
from napari_ulm.data.progress import Progress, quiet, tracked
from napari_ulm.data.recording import Recording
from napari_ulm.io.arrays import omezarr
from napari_ulm.io.arrays.find import format_of, require_replaceable
from napari_ulm.io.arrays.folder import numbered_series
from napari_ulm.io.atomic import replacing
from napari_ulm.io.failures import reading, require_not_input
from napari_ulm.io.notes import KEY, encode, recording_notes

# Small enough that the viewer reads little more than its frame, large enough to keep files few.
_STORED_VOXELS = 2**18


class ResultStore:
    """The frames of `rec` in the store at `path`, which is made if it is not there.

    A store of another input or other settings is refused, or with `overwrite`, started afresh.
    """

    def __init__(self, path: str | Path, rec: Recording, overwrite: bool = False) -> None:
        self.path = Path(path).expanduser().absolute()
        self._rec = rec
        require_not_input(self.path, rec.path)
        require_replaceable(self.path)
        wanted = fingerprint(rec)
        occupied = self.path.is_file() or (self.path.is_dir() and any(self.path.iterdir()))
        if not occupied or self._notes().get("fingerprint") != wanted:
            if occupied and not overwrite:
                raise UlmError(
                    f"{self.path.name} holds a result of another input or other settings; "
                    "choose another name, or delete it."
                )
            with replacing(self.path) as draft:
                _create(draft, rec, fingerprint=wanted, unfinished=True)
        self._arrays = _arrays(zarr.open_group(self.path, mode="r+"))

    @classmethod
    def inside(cls, folder: str | Path, rec: Recording) -> "ResultStore":
        """Return the store for `rec` in `folder`; each input and setting has a name of its own."""
        return cls(Path(folder) / f"{fingerprint(rec)[:16]}.ome.zarr", rec)

    @property
    def complete(self) -> bool:
        return not self._notes().get("unfinished")

    @property
    def recording(self) -> Recording:
        """The frames that are there whenever it is read, and zeros for the others."""
        frames, *coherence = self._arrays
        return self._rec.replace(
            array=frames, coherence=next(iter(coherence), None), identity=self._rec
        )

    def fill(
        self, first_frame: int = 0, progress: Progress = quiet, frames: int | None = None
    ) -> None:
        """Compute what is missing, from `first_frame` on and then round from the start.

        It works on about `frames` at a time, and calls `progress` as each piece reaches the disk.
        """
        if not self.complete:
            pieces = [
                part for piece in _pieces(self._rec, frames) if (part := self._missing(*piece))
            ]
            pieces.sort(key=lambda piece: piece[1] <= first_frame)
            _copy(self._rec, self._arrays, pieces, progress)
            _finish(self.path)
        progress(1.0)

    def _notes(self) -> dict[str, Any]:
        with reading(self.path):
            notes: Any = zarr.open(self.path, mode="r").attrs.get(KEY, {})
        return dict(notes)

    def _missing(self, start: int, stop: int) -> tuple[int, int] | None:
        size, corner = self._arrays[0].chunks[0], "/0" * self._rec.grid.ndim
        absent = [
            t
            for t in range(start, stop, size)
            if not all(
                (self.path / f"{a.path}/{t // size}{corner}").is_file() for a in self._arrays
            )
        ]
        return (absent[0], min(absent[-1] + size, stop)) if absent else None


def _create(path: Path, rec: Recording, **notes: Any) -> zarr.Group:
    group = omezarr.create_group(path, rec.grid, recording_notes(rec) | notes)
    chunks = (_stored_frames(rec), *rec.shape[1:])
    for name, source in zip((omezarr.IMAGE, omezarr.COHERENCE), _sources(rec), strict=False):
        omezarr.create_array(group, name, rec.shape, source.dtype, chunks)
    return group


def write_store(rec: Recording, path: Path, progress: Progress) -> None:
    """Write all of `rec` in one go."""
    _copy(rec, _arrays(_create(path, rec)), _pieces(rec), progress)
    _finish(path)


def fingerprint(rec: Recording) -> str:
    """Return a digest that changes with the input, the settings and the package's version."""
    described = recording_notes(rec) | {"shape": rec.shape, "layers": len(_sources(rec))}
    digest = hashlib.sha256(encode(described).encode())
    if rec.path is not None and rec.path.exists():
        for file in _input_files(rec.path):
            status = file.stat()
            digest.update(ascii((str(file), status.st_size, status.st_mtime_ns)).encode())
    else:
        # Frames made in memory: the recipe for them holds the input's values.
        try:
            pickle.Pickler(SimpleNamespace(write=digest.update), protocol=5).dump(_sources(rec))
        except (pickle.PicklingError, AttributeError, TypeError):
            return secrets.token_hex(32)  # An input that cannot be told is never resumed.
    return digest.hexdigest()


def _finish(path: Path) -> None:
    attrs: Any = zarr.open_group(path, mode="r+").attrs
    attrs[KEY] = attrs[KEY] | {"unfinished": False, "chunks": omezarr.count_chunks(path)}


def _input_files(path: Path) -> list[Path]:
    path = path.resolve()
    if path.is_file():
        return [path]
    if format_of(path):
        return sorted(file for file in path.rglob("*") if file.is_file())
    return [f for paths in numbered_series(path).values() for p in paths for f in _input_files(p)]


def _sources(rec: Recording) -> list[Any]:
    return [source for source in (rec.source, rec.coherence_source) if source is not None]


def _arrays(group: zarr.Group) -> list[Any]:
    arrays: list[Any] = [group[n] for n in (omezarr.IMAGE, omezarr.COHERENCE) if n in group]
    # A chunk's file is the record that it is done, so even a chunk of zeros gets one.
    return [array.with_config({"write_empty_chunks": True}) for array in arrays]


def _stored_frames(rec: Recording) -> int:
    return min(len(rec), max(1, _STORED_VOXELS // rec.grid.size))


def _pieces(rec: Recording, frames: int | None = None) -> list[tuple[int, int]]:
    stored = _stored_frames(rec)
    size = max(1, (frames or rec.chunk_frames) // stored) * stored
    return [(t, min(t + size, len(rec))) for t in range(0, len(rec), size)]


def _copy(
    rec: Recording, arrays: list[Any], pieces: list[tuple[int, int]], progress: Progress
) -> None:
    for start, stop in tracked(pieces, progress):
        for array, source in zip(arrays, _sources(rec), strict=True):
            array[start:stop] = np.asarray(source[start:stop])
