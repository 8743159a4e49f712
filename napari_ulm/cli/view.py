"""napari-ulm view"""

import argparse
from pathlib import Path

from napari_ulm.data.errors import UlmError
from napari_ulm.gui.system import has_display
from napari_ulm.io.failures import existing


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", type=Path, help="Recordings, points, tracks or maps")


def run(args: argparse.Namespace) -> None:
    paths = [existing(path) for path in args.paths]
    if not has_display():
        raise UlmError("There is no display to open a window on; run this on a desktop.")
    from napari_ulm.gui.launch import view

    view(paths)
