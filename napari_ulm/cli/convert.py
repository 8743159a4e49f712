"""napari-ulm convert: write a recording, a map or a table in another format."""

import argparse
from pathlib import Path

from napari_ulm.cli.bar import progress_bar
from napari_ulm.cli.flags import given
from napari_ulm.cli.opening import (
    add_recording_flags,
    add_table_flags,
    recording_options,
    table_options,
)
from napari_ulm.cli.outputs import add_overwrite_flag, require_new
from napari_ulm.data.errors import UlmError
from napari_ulm.io.failures import existing, require_not_input
from napari_ulm.io.kinds import contents
from napari_ulm.io.maps import read_map, write_map
from napari_ulm.io.points import WRITTEN_SUFFIXES, read_points, write_points
from napari_ulm.io.recordings import open_recording, write_recording


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help="A file, or a folder of numbered blocks")
    parser.add_argument(
        "target", type=Path, help=".zarr or .tif for images; .csv, .mat or .geff for tables"
    )
    add_overwrite_flag(parser)
    add_recording_flags(parser)
    add_table_flags(parser, beside_recording=True)


def run(args: argparse.Namespace) -> None:
    source, target = existing(args.source), args.target.expanduser()
    require_not_input(target, source)
    require_new(args, target)
    if target.suffix.lower() in WRITTEN_SUFFIXES:
        table = read_points(source, **table_options(args))
        write_points(table, target)
        print(f"Wrote {len(table):,} points to {target}")
    elif is_map(source, getattr(args, "axes", None), getattr(args, "variable", None)):
        found = read_map(source, **given(args, read_map))
        write_map(
            found.array, found.grid, target, name=found.name, unit=found.unit, history=found.history
        )
        print(f"Wrote a map of {found.grid.shape} pixels to {target}")
    else:
        rec = open_recording(source, **recording_options(args))
        with progress_bar("Converting") as progress:
            write_recording(rec, target, progress)
        print(f"Wrote {len(rec):,} frames of {rec.grid.shape} pixels to {target}")


def is_map(source: Path, axes: str | None, variable: str | None) -> bool:
    if axes:
        return "t" not in axes.lower()
    found = contents(source)
    if all(entry.kind == "table" for entry in found):
        raise UlmError(f"{source.name} is a table; end the target's name in .csv, .mat or .geff.")
    return all(e.kind == "map" for e in found if variable in (None, e.variable))
