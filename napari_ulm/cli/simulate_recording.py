"""napari-ulm simulate recording"""

import argparse

from napari_ulm.cli.bar import progress_bar
from napari_ulm.cli.flags import add_flags, given
from napari_ulm.cli.outputs import add_overwrite_flag, require_new
from napari_ulm.io.points import write_points
from napari_ulm.io.recordings import write_recording
from napari_ulm.simulation.recording import simulate_recording


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="Writes NAME.zarr and the true tracks as NAME_truth.csv")
    add_flags(parser, simulate_recording)
    add_overwrite_flag(parser)


def run(args: argparse.Namespace) -> None:
    recording, truth = f"{args.name}.zarr", f"{args.name}_truth.csv"
    require_new(args, recording, truth)
    with progress_bar("Simulating") as progress:
        simulated = simulate_recording(**given(args, simulate_recording), progress=progress)
    write_recording(simulated.recording, recording)
    write_points(simulated.truth, truth)
    print(f"Wrote {recording} and {truth}")
