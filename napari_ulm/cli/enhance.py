"""napari-ulm enhance"""

import argparse
from pathlib import Path

from napari_ulm.cli.bar import progress_bar
from napari_ulm.cli.filtering import add_filter_flags, filtered_recording
from napari_ulm.cli.flags import add_flags, given
from napari_ulm.cli.opening import add_recording_flags
from napari_ulm.cli.outputs import add_overwrite_flag, require_new
from napari_ulm.data.errors import UlmError
from napari_ulm.io.failures import require_not_input
from napari_ulm.io.points import table_suffix, write_points
from napari_ulm.io.store import ResultStore
from napari_ulm.networks.bubbles.enhance import enhance_bubbles
from napari_ulm.processing.localize import localize


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, help="a 2D+t or 3D+t recording")
    parser.add_argument("output", type=Path, help="a .zarr store; run again to resume")
    parser.add_argument("--points", type=Path, help="also write the bubbles to this table")
    add_overwrite_flag(parser)
    add_flags(parser, enhance_bubbles)
    add_filter_flags(parser)
    add_recording_flags(parser)


def run(args: argparse.Namespace) -> None:
    if args.output.suffix != ".zarr":
        raise UlmError("The output is a Zarr store; end its name with .zarr, and convert it later.")
    rec = filtered_recording(args)
    if args.points:
        require_not_input(args.points.absolute(), rec.path)
        require_new(args, args.points)
        table_suffix(args.points)
    enhanced = enhance_bubbles(rec, **given(args, enhance_bubbles))
    store = ResultStore(args.output, enhanced, args.overwrite)
    with progress_bar("Enhancing") as progress:
        store.fill(progress=progress)
    print(f"Wrote {args.output}")
    if args.points:
        with progress_bar("Localising") as progress:
            points = localize(store.recording, progress=progress)
        write_points(points, args.points)
        print(f"Wrote {len(points):,} bubbles to {args.points}")
