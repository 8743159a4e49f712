"""Recordings and maps in MAT-files."""

from pathlib import Path

from napari_ulm.io.arrays.stored import Block, Stored, join_parts
from napari_ulm.io.mat.settings import Geometry, geometry, open_mat

_SRUS = ("C", "contrast_image", "registered_contrastimage")
_NOT_IMAGES = ("ListPos", "MatTracking", "Track_", "tracks", "points")


def inspect(path: Path) -> dict[str, Stored]:
    file = open_mat(path)
    variables = {n: v for n, v in file.variables.items() if not n.startswith(_NOT_IMAGES)}
    blocks = {n: file.block(n) for n, v in variables.items() if v.kind == "numeric"}
    # Looking into a v7 struct costs as much as loading it.
    if not any(len(block.shape) > 2 for block in blocks.values()):
        for name, variable in variables.items():
            if variable.kind in ("struct", "cell"):
                blocks |= file.blocks_within(name)
    known = geometry(file)
    return {name: _describe(name, block, known) for name, block in join_parts(blocks).items()}


def _describe(name: str, block: Block, known: Geometry) -> Stored:
    shape, axes = block.shape, None
    if known.size and shape[:2] != known.size[:2]:  # Channel data, or a map on a finer grid.
        return Stored((block,), frame_rate=known.frame_rate)
    if known.size[2:] > (1,):
        axes = "zxyt" if len(shape) == 4 and shape[:3] == known.size else None
    elif known.size or name in _SRUS:
        axes = "zxt" if len(shape) > 2 and sum(n > 1 for n in shape[2:]) == 1 else None
    return Stored((block,), axes, known.spacing, known.origin, known.frame_rate)
