"""The flags that say how to read a recording or a table, for every command that takes one."""

import argparse
from collections.abc import Callable
from typing import Any

from napari_ulm.cli.flags import add_flags, given
from napari_ulm.data.errors import UlmError
from napari_ulm.data.settings import parameters
from napari_ulm.io.points import read_points
from napari_ulm.io.recordings import open_recording


def add_recording_flags(parser: argparse.ArgumentParser) -> None:
    _add_flags(parser, open_recording)


def add_table_flags(parser: argparse.ArgumentParser, *, beside_recording: bool = False) -> None:
    """With `beside_recording`, leave out the flags that `add_recording_flags` has added."""
    shared = ("spacing", "frame_rate", "variable", "origin")
    _add_flags(parser, read_points, shared if beside_recording else ())
    parser.add_argument(
        "--columns",
        nargs="+",
        default=[],
        metavar="ROLE=NAME",
        help="Which column is z (depth), y, x, frame, time, track or score, as in z=X x=Z",
    )


def recording_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the arguments for `open_recording`."""
    return given(args, open_recording)


def table_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the arguments for `read_points`."""
    pairs = [pair.partition("=") for pair in args.columns]
    if not all(equals for _, equals, _ in pairs):
        raise UlmError("--columns takes pairs of a role and a column's name, as in z=X x=Z.")
    return given(args, read_points) | {"columns": {role: name or None for role, _, name in pairs}}


def _add_flags(
    parser: argparse.ArgumentParser, target: Callable[..., Any], skip: tuple[str, ...] = ()
) -> None:
    per_axis = [name for name in ("spacing", "origin") if name not in skip]
    for name in per_axis:  # These take one number or several.
        about = parameters(target)[name].setting.help
        parser.add_argument(
            f"--{name}", nargs="+", type=float, default=argparse.SUPPRESS, metavar="MM", help=about
        )
    add_flags(parser, target, (*skip, *per_axis))
