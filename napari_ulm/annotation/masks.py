"""Voxel masks in the label file: one of bubbles in every frame, or one of a vessel map.

Each voxel also records whether a person painted or erased it, and seeding leaves those alone.
"""

import json
import zlib
from dataclasses import asdict, dataclass
from typing import Annotated

import numpy as np

from napari_ulm.annotation.store import Annotations
from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.progress import Progress, quiet, tracked
from napari_ulm.data.recording import Recording
from napari_ulm.data.settings import Setting, checked

SET, BY_HAND = 1, 2
TILE = 2**16
"""A frame is stored in runs of this many voxels, so a stroke rewrites little of a large map."""


@dataclass(frozen=True)
class Mask:
    """`frames` is the recording's number of frames, or 1 for a map."""

    notes: Annotations
    name: str
    frames: int
    grid: Grid

    def read(self, frame: int = 0) -> Array:
        """Return one frame, as booleans of the grid's shape."""
        return (self._voxels(frame) & SET).astype(bool).reshape(self.grid.shape)

    def paint(self, frame: int, where: tuple[Array, ...], value: bool | Array = True) -> None:
        """Set or erase voxels; `where` holds one array of indices for each axis."""
        flat = np.ravel_multi_index(where, self.grid.shape)
        with self.notes.edit("Paint" if np.any(value) else "Erase") as edit:
            if self not in masks(self.notes).values() or not 0 <= frame < self.frames:
                raise UlmError(f"The mask {self.name!r} has no frame {frame}; seed it first.")
            old = self._voxels(frame)
            new = old.copy()
            new[flat] = BY_HAND | np.asarray(value, bool)
            self._write(frame, old, new)
            if len(flat):
                middle = np.unravel_index(flat[len(flat) // 2], self.grid.shape)
                edit.index = self.notes.grid.to_index(self.grid.to_mm(middle)).tolist()
            edit.frame = frame if self.frames > 1 else None

    def _suggest(self, frame: int, values: Array) -> None:
        """Replace the voxels of one frame that no person has touched."""
        old = self._voxels(frame)
        self._write(frame, old, np.where(old & BY_HAND, old, values))

    def _voxels(self, frame: int) -> Array:
        voxels = np.zeros(self.grid.size, np.uint8)
        sql = "SELECT tile, voxels FROM tiles WHERE name = ? AND frame = ?"
        for tile, packed in self.notes.database.run(sql, self.name, int(frame)):
            part = zlib.decompressobj().decompress(packed, TILE)
            voxels[tile * TILE : (tile + 1) * TILE] = np.frombuffer(part, np.uint8)
        return voxels

    def _write(self, frame: int, old: Array, new: Array) -> None:
        for tile in np.unique(np.flatnonzero(old != new) // TILE).tolist():
            key = self.name, int(frame), tile
            packed = zlib.compress(new[tile * TILE : (tile + 1) * TILE].tobytes(), 1)
            self.notes.history.retire("tiles", "name = ? AND frame = ? AND tile = ?", *key)
            self.notes.history.insert("tiles", [(*key, packed)])


def masks(notes: Annotations) -> dict[str, Mask]:
    """Return the file's masks by name."""
    found = {}
    for name, frames, grid in notes.database.run("SELECT * FROM masks ORDER BY name"):
        own = json.loads(grid)
        found[name] = Mask(notes, name, frames, Grid(**own) if own else notes.grid)
    return found


@checked
def seed_mask(
    notes: Annotations,
    name: str,
    source: Recording,
    start: int = 0,
    stop: int | None = None,
    *,
    cut: Annotated[float, Setting("Voxels above this value are in the mask")] = 0.5,
    by_hand: Annotated[
        bool, Setting("The image is a person's mask, which no later seeding may change")
    ] = False,
    progress: Progress = quiet,
) -> Mask:
    """Set mask `name` where frames `start:stop` of a network's output are above `cut`.

    `source` has the recording's frames, or is a map of one frame on any grid.
    """
    source = notes.view(source) if source.is_enhanced else source
    mask = Mask(notes, name, len(source), source.grid)
    if mask.frames not in (1, notes.subject.frames) or mask.grid.ndim != notes.grid.ndim:
        raise UlmError("That image is neither a view of this recording nor a map; choose another.")
    frames = range(mask.frames)[start:stop]
    # The network may still have to run, and the file should not be locked meanwhile.
    packed = [
        zlib.compress((np.abs(source.read(t, t + 1)[0]) > cut).tobytes(), 1)
        for t in tracked(frames, progress)
    ]
    with notes.edit(f"Seed mask {name}") as edit:
        edit.frame = start if mask.frames > 1 else None
        if name not in masks(notes):
            own = None if mask.grid == notes.grid else asdict(mask.grid)
            notes.history.insert("masks", [(name, mask.frames, json.dumps(own))])
        elif (known := masks(notes)[name]) != mask:
            raise UlmError(
                f"The mask {name!r} is {known.grid.shape} at {known.grid.spacing} mm and that "
                "image is not; seed it from an image on the same grid."
            )
        for t, values in zip(frames, packed, strict=True):
            mask._suggest(t, np.frombuffer(zlib.decompress(values), np.uint8) | BY_HAND * by_hand)
    return mask
