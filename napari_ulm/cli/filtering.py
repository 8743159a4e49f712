"""The flags of commands that open a recording and filter its clutter before a network sees it."""

import argparse
from collections.abc import Callable

from napari_ulm.cli.flags import add_flags, given
from napari_ulm.cli.opening import recording_options
from napari_ulm.data.errors import UlmError
from napari_ulm.data.recording import Recording
from napari_ulm.io.recordings import open_recording
from napari_ulm.processing.clutter import highpass_filter, svd_filter

FILTERS: dict[str, Callable[..., Recording]] = {"highpass": highpass_filter, "svd": svd_filter}


def add_filter_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--filter",
        choices=[*FILTERS, "none"],
        default="highpass",
        help="the clutter filter to run first; none if the file is filtered; default highpass",
    )
    for stage in FILTERS.values():
        add_flags(parser, stage)


def filtered_recording(args: argparse.Namespace) -> Recording:
    """Open `args.recording` with the recording flags, and filter it."""
    for name, stage in FILTERS.items():
        if name != args.filter and (unused := given(args, stage)):
            raise UlmError(f"--{next(iter(unused))} belongs to --filter {name}; add that.")
    rec = open_recording(args.recording, **recording_options(args))
    if args.filter == "none":
        return rec
    return FILTERS[args.filter](rec, **given(args, FILTERS[args.filter]))
