"""napari-ulm run: recordings and a settings file in, tracks and maps out."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from napari_ulm.cli.bar import progress_bar
from napari_ulm.cli.opening import add_recording_flags, recording_options
from napari_ulm.data.errors import UlmError
from napari_ulm.pipeline.presets import PRESETS
from napari_ulm.pipeline.settings_file import read_settings, write_settings

if TYPE_CHECKING:
    from napari_ulm.pipeline.batch import Outcome


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recordings", nargs="*", type=Path, help="files, or folders of blocks")
    parser.add_argument("-o", "--output", type=Path, default="results", help="default results")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("-s", "--settings", type=Path, help="a settings file")
    source.add_argument("--preset", choices=PRESETS, default="default")
    parser.add_argument("--save-settings", type=Path, metavar="FILE", help="write them, to edit")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="of a dask.distributed cluster")
    add_recording_flags(parser)


def run(args: argparse.Namespace) -> None:
    from napari_ulm.pipeline.batch import REPORT, run_batch

    settings = read_settings(args.settings) if args.settings else PRESETS[args.preset]
    settings = settings.updated(recording=recording_options(args))
    if args.save_settings:
        if args.save_settings.exists():
            raise UlmError(f"{args.save_settings} exists already; choose another name.")
        write_settings(settings, args.save_settings)
    elif not args.recordings:
        raise UlmError("Name at least one recording, or use --save-settings.")
    if not args.recordings:
        return
    with progress_bar("Processing") as progress:
        outcomes = run_batch(args.recordings, args.output, settings, args.scheduler, progress, _say)
    if failed := sum(outcome.status == "failed" for outcome in outcomes):
        raise UlmError(
            f"{failed} of {len(outcomes)} recordings failed; see {args.output / REPORT}."
        )


def _say(outcome: "Outcome") -> None:
    found = f"{outcome.points:,} points, {outcome.tracks:,} tracks in {outcome.folder}"
    tqdm.write(f"{outcome.recording.name}: {outcome.status}: {outcome.error or found}")
