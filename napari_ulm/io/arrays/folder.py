"""A folder of numbered files as one recording."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from natsort import natsorted

from napari_ulm.data.errors import UlmError
from napari_ulm.io.arrays.find import format_of, inspect_file
from napari_ulm.io.arrays.stored import Block, Stored
from napari_ulm.io.failures import OtherKind, existing

_NUMBER, _LAST_NUMBER = re.compile(r"\d+"), re.compile(r"\d+(?=\D*$)")


class MissingBlock(UlmError):
    """The numbers of a folder's blocks have a gap."""


def numbered_series(folder: Path) -> dict[str, list[Path]]:
    """Return the files whose names differ only in their numbers, in natural order, by pattern."""
    if (folder / "IQ").is_dir():  # PALA keeps its blocks here, and their settings beside it.
        folder = folder / "IQ"
    series = defaultdict(list)
    for path in natsorted(folder.iterdir(), key=lambda path: path.name):
        if not path.name.startswith(".") and format_of(path):
            series[_NUMBER.sub("#", path.stem) + path.suffix].append(path)
    parted = {p: part for key, paths in series.items() for p, part in _restarts(key, paths).items()}
    return {pattern: paths for pattern, paths in parted.items() if len(paths) > 1} or parted


def _restarts(pattern: str, paths: list[Path]) -> dict[str, list[Path]]:
    """Part rat1_b1, rat1_b2, rat2_b1, rat2_b2 in two: a count that starts again is a new series."""
    parts = defaultdict(list)
    for path in paths:
        parts[_LAST_NUMBER.sub("#", path.stem) + path.suffix].append(path)
    counts = [
        [int(n) for p in part for n in _LAST_NUMBER.findall(p.stem)] for part in parts.values()
    ]
    restarted = len(parts) > 1 and all(count[:2] in ([0, 1], [1, 2]) for count in counts)
    return dict(parts) if restarted else {pattern: paths}


def inspect_folder(folder: Path) -> dict[str, Stored]:
    """Return what the first file of each series holds; `join_files` adds the others."""
    series = numbered_series(folder)
    if not series:
        raise OtherKind(f"The folder {folder.name} holds no image files; choose one that does.")
    found = {}
    for pattern, paths in series.items():
        for name, stored in _timed(inspect_file(existing(paths[0]))).items():
            found[pattern, name] = replace(stored, rest=tuple(paths[1:]))
    several = len({pattern for pattern, _ in found}) > 1
    return {(f"{p}:{n}".rstrip(":") if several else n): s for (p, n), s in found.items()}


def join_files(first: Stored, *, skip_missing: bool) -> Stored:
    """Return `first` followed by the same variable from each of its other files."""
    if not first.rest:
        return first
    names = [path.name for path in (first.blocks[0].path, *first.rest)]
    gaps = _gaps(names)
    if gaps and not skip_missing:
        at = min(gaps)
        raise MissingBlock(
            f"Block {gaps[at]} is missing between {names[at - 1]} and {names[at]}; "
            "restore it, or set skip_missing to go on without it."
        )
    parts = [first, *(_same_variable(first, path) for path in first.rest)]
    coherent = all(part.coherence for part in parts)
    return replace(
        first,
        blocks=tuple(block for part in parts for block in part.blocks),
        coherence=tuple(block for part in parts for block in part.coherence) if coherent else (),
        rest=(),
        gaps=tuple(sum(len(part.blocks) for part in parts[:at]) for at in gaps),
    )


def _gaps(names: Sequence[str]) -> dict[int, int]:
    """Return the number that is missing before each name that has one, by the name's index.

    Only numbers that count up are judged, and not time stamps.
    """
    for numbers in zip(*([int(n) for n in _NUMBER.findall(name)] for name in names), strict=False):
        if len(set(numbers)) == len(names) and numbers[-1] - numbers[0] < 10 * len(names):
            return {i: a + 1 for i, (a, b) in enumerate(pairwise(numbers), 1) if b > a + 1}
    return {}


def _same_variable(first: Stored, path: Path) -> Stored:
    found = {n: s for n, s in _timed(inspect_file(existing(path))).items() if s.may_be_recording}
    # Some labs number the variable too: IQ_1 in block_1.mat.
    alike = [s for n, s in found.items() if _NUMBER.sub("#", n) == _NUMBER.sub("#", first.name)]
    stored = found.get(first.name, alike[0] if len(alike) == 1 else None)
    if stored is None:
        raise UlmError(f"{path.name} holds no recording {first.name}; move it out of the folder.")
    for what in ("spacing", "origin", "frame_rate"):
        if getattr(stored, what) and getattr(stored, what) != getattr(first, what):
            raise UlmError(
                f"{path.name} has another {what} than {first.blocks[0].path.name}; "
                "keep each acquisition in a folder of its own."
            )
    return stored


def _timed(found: dict[str, Stored]) -> dict[str, Stored]:
    """Take a file that is one 2D picture as a block of one frame."""
    return {
        n: _one_frame(s) if s.axes in ("zx", "zxc") and not s.notes else s for n, s in found.items()
    }


def _one_frame(picture: Stored) -> Stored:
    blocks: tuple[Block, ...] = (picture.blocks[0].with_leading_axis(),)
    return replace(picture, blocks=blocks, axes=f"t{picture.axes}")
