"""napari-ulm tune"""

import argparse
from pathlib import Path

from napari_ulm.cli.bar import progress_bar
from napari_ulm.cli.flags import add_flags, given
from napari_ulm.studies.vessel_tuning import Tuning, tune_dblink


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="where the studies are kept; run again to resume")
    add_flags(parser, Tuning)


def run(args: argparse.Namespace) -> None:
    tuning = Tuning(**given(args, Tuning))
    import optuna

    # It would log a traceback for every error, Ctrl-C included.
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with progress_bar("Tuning") as progress:
        best = tune_dblink(args.folder, tuning, progress)
    print(best.to_string(index=False))
