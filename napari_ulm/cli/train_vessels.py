"""napari-ulm train vessels"""

import argparse
from pathlib import Path

from napari_ulm.cli.bar import print_epoch, progress_bar
from napari_ulm.cli.flags import add_flags, given
from napari_ulm.networks.recipe import Recipe
from napari_ulm.networks.vessels.settings import VesselTraining


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="where the run is kept; run again to resume")
    add_flags(parser, VesselTraining)
    add_flags(parser, Recipe)


def run(args: argparse.Namespace) -> None:
    settings, recipe = VesselTraining(**given(args, VesselTraining)), Recipe(**given(args, Recipe))
    from napari_ulm.networks.vessels.training import train_vessels

    with progress_bar("Training") as progress:
        train_vessels(settings, recipe, args.folder, progress, print_epoch)
    print(f"The best epoch is {args.folder / 'model.safetensors'}")
