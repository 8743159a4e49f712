"""napari-ulm train vessels"""

import argparse
from pathlib import Path

from napari_ulm.cli.bar import progress_bar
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

    line = "epoch {epoch}: loss {loss:.4f}, score {score:.4f}, {cpu_seconds:.0f} s"
    with progress_bar("Training") as progress:
        train_vessels(
            settings, recipe, args.folder, progress, lambda e: print(line.format(**e), flush=True)
        )
    print(f"The best epoch is {args.folder / 'model.safetensors'}")
