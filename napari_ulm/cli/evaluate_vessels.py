"""napari-ulm evaluate vessels"""

import argparse
from pathlib import Path

from napari_ulm.cli.bar import progress_bar
from napari_ulm.cli.flags import add_flags, given
from napari_ulm.simulation.tree import simulate_tree
from napari_ulm.studies.vessel_figures import write_study
from napari_ulm.studies.vessel_protocol import evaluate_vessels, mean_scores


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="where the tables and figures go")
    add_flags(parser, evaluate_vessels)
    add_flags(parser, simulate_tree, skip=("seed", "bubbles", "frames"))


def run(args: argparse.Namespace) -> None:
    settings, simulation = given(args, evaluate_vessels), given(args, simulate_tree)
    args.folder.mkdir(parents=True, exist_ok=True)  # fail before the work, not after it
    with progress_bar("Scoring") as progress:
        scores = evaluate_vessels(**settings, simulation=simulation, progress=progress)
    write_study(scores, args.folder)
    print(mean_scores(scores).round(4).to_string())
    print(f"These are means over time. Tables and figures are in {args.folder}")
