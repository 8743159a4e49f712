"""napari-ulm simulate tree"""

import argparse

from napari_ulm.cli.bar import progress_bar
from napari_ulm.cli.flags import add_flags, given
from napari_ulm.cli.outputs import add_overwrite_flag, require_new
from napari_ulm.io.maps import write_map
from napari_ulm.io.points import write_points
from napari_ulm.simulation.tree import simulate_tree


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="Writes NAME_tracks.csv and the true NAME_orders.tif")
    add_flags(parser, simulate_tree)
    add_overwrite_flag(parser)


def run(args: argparse.Namespace) -> None:
    tracks, orders = f"{args.name}_tracks.csv", f"{args.name}_orders.tif"
    require_new(args, tracks, orders)
    with progress_bar("Simulating") as progress:
        tree = simulate_tree(**given(args, simulate_tree), progress=progress)
    write_points(tree.tracks, tracks)
    history = tree.tracks.attrs["history"]
    write_map(tree.orders, tree.grid, orders, name="Strahler order", history=history)
    print(f"Wrote {tracks} and {orders}")
