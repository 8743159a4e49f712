"""napari-ulm reconstruct"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from napari_ulm.cli.bar import progress_bar
from napari_ulm.cli.flags import add_flags, given
from napari_ulm.cli.opening import add_table_flags, table_options
from napari_ulm.cli.outputs import add_overwrite_flag, require_new
from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Grid
from napari_ulm.data.provenance import step
from napari_ulm.data.settings import CheckedFields, Setting
from napari_ulm.data.table import between, check_points, positions
from napari_ulm.io.maps import read_map, write_map
from napari_ulm.io.points import read_points
from napari_ulm.networks.vessels.reconstruct import reconstruct_vessels
from napari_ulm.networks.vessels.settings import Model
from napari_ulm.processing.projection import project_tracks
from napari_ulm.studies.hold_out import CAVEAT, FirstPart, hold_out
from napari_ulm.studies.vessel_report import check_report_path, write_report


@dataclass(frozen=True)
class Options(CheckedFields):
    model: Model = "default"
    pixel_size: Annotated[float, Setting("Of a grid around the tracks", "mm", gt=0)] = 0.02
    like: Annotated[Path | None, Setting("Use this map's grid instead")] = None
    frames: Annotated[tuple[int, int] | None, Setting("Use only these: start, stop")] = None
    project: Annotated[bool, Setting("See 3D tracks along y")] = False
    report: Annotated[Path | None, Setting("Also write a hold-out check, .pdf or .png")] = None
    first_part: FirstPart = 0.25


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tracks", type=Path, help="a table of tracks")
    parser.add_argument("output", type=Path, help="the map to write, .tif or .zarr")
    add_flags(parser, Options)
    add_flags(parser, project_tracks)
    add_table_flags(parser)
    add_overwrite_flag(parser)


def run(args: argparse.Namespace) -> None:
    options, slab = Options(**given(args, Options)), given(args, project_tracks)
    if options.like and args.output.resolve() == options.like.resolve():
        raise UlmError(f"{args.output} is an input; write the map under another name.")
    require_new(args, args.output, options.report)
    if options.report:
        check_report_path(options.report)
    tracks = read_points(args.tracks, **table_options(args))
    if (rate := tracks.attrs.get("frame_rate")) is None:
        raise UlmError(f"{args.tracks.name} does not say its frame rate; give --frame-rate.")
    if options.project or slab:
        tracks = project_tracks(tracks, **slab)
    check_points(tracks, linked=True)
    # Around all frames, so that maps of different parts of one file line up.
    grid = (
        read_map(options.like).grid
        if options.like
        else Grid.around(positions(tracks), options.pixel_size)
    )
    tracks = between(tracks, *(options.frames or (0, None)))
    with progress_bar("Reconstructing") as progress:
        vessels = reconstruct_vessels(tracks, grid, rate, options.model, progress)
    used = {"model": str(options.model), "frame_rate": rate, "frames": options.frames}
    history = (*tracks.attrs.get("history", ()), step("reconstruct_vessels", **used))
    write_map(vessels, grid, args.output, name="Vessels", history=history)
    print(f"Wrote {args.output}")
    if options.report:
        with progress_bar("Holding out") as progress:
            held = hold_out(
                tracks, grid, rate, options.first_part, options.model, progress=progress
            )
        settings = {
            "tracks": args.tracks.name,
            **used,
            "first part": options.first_part,
            "note": CAVEAT,
        }
        write_report(
            options.report, held.vessels, held.reference, held.seen, grid, held.scores, settings
        )
        print(
            held.scores.drop(columns=["region", "tp", "fp", "fn"]).round(3).to_string(index=False)
        )
        print(f"Wrote {options.report}")
