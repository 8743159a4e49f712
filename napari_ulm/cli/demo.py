"""napari-ulm demo"""

import argparse
from pathlib import Path

from napari_ulm.cli.bar import progress_bar
from napari_ulm.gui.system import has_display


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--pictures",
        action="store_true",
        help="Write PNG files to the current folder, as happens when there is no display",
    )


def run(args: argparse.Namespace) -> None:
    from napari_ulm.pipeline.demo import make_demo, write_pictures

    window = not args.pictures and has_display()
    with progress_bar("Simulating and running the networks") as progress:
        demo = make_demo(progress)
    if window:
        from napari_ulm.gui.launch import run_demo

        run_demo(demo)
    else:
        for path in write_pictures(demo, Path.cwd()):
            print(f"Wrote {path}")
