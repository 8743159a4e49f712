"""napari-ulm train bubbles"""

import argparse
from dataclasses import replace
from pathlib import Path

from napari_ulm.cli.bar import print_epoch, progress_bar
from napari_ulm.cli.flags import add_flags, given
from napari_ulm.cli.opening import add_recording_flags, recording_options
from napari_ulm.data.errors import UlmError
from napari_ulm.io.recordings import open_recording
from napari_ulm.networks.bubbles.settings import RECIPES, BubbleTraining
from napari_ulm.networks.recipe import Recipe


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="where the run is kept; run again to resume")
    parser.add_argument("--tank", type=Path, help="your unfiltered recording of bubbles in water")
    parser.add_argument("--clutter", type=Path, help="your unfiltered recording without bubbles")
    add_flags(parser, BubbleTraining)
    add_flags(parser, Recipe)
    add_recording_flags(parser)
    parser.epilog = "With --model unet4d, the learning rate and schedule default to the paper's."


def run(args: argparse.Namespace) -> None:
    settings = BubbleTraining(**given(args, BubbleTraining))
    recipe = replace(RECIPES[settings.model], **given(args, Recipe))
    if bool(args.tank) != bool(args.clutter):
        raise UlmError("--tank and --clutter go together; give both, or neither to simulate them.")
    from napari_ulm.networks.bubbles.pairs import recorded_pairs
    from napari_ulm.networks.bubbles.training import train_bubbles

    pairs = None
    if args.tank:
        options = recording_options(args)
        tank, clutter = (open_recording(path, **options) for path in (args.tank, args.clutter))
        with progress_bar("Labelling") as progress:
            pairs = recorded_pairs(tank, clutter, progress)
    with progress_bar("Training") as progress:
        train_bubbles(settings, recipe, args.folder, pairs, progress, print_epoch)
    print(f"The best epoch is {args.folder / 'model.safetensors'}")
