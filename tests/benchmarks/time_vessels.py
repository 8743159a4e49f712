"""The vessel simulator and models, beside the thesis's network at its full width."""

import torch

from napari_ulm import Grid, reconstruct_vessels, simulate_tree, write_points
from napari_ulm.data.progress import quiet
from napari_ulm.data.table import between
from napari_ulm.networks.vessels.models import build_network, run_network
from napari_ulm.processing.raster import sorted_points
from tests.benchmarks.harness import Case, cli

PEER_ROWS = 131  # a fifth of the field


def cases(folder):
    yield Case("Simulate the renal tree, 1,500 frames", "API", simulate_tree, limit=0.3)
    tree = simulate_tree()
    torch.manual_seed(0)
    # Untrained weights take the same time. Its head runs once, for the last map only.
    thesis = build_network("dblink-dilated-velocity", 1.0).eval()
    strip = Grid((PEER_ROWS, tree.grid.shape[1]), tree.grid.spacing, tree.grid.to_mm([350, 0]))
    for frames in (30, 1500):
        tracks = between(tree.tracks, 0, frames)
        points = sorted_points(tracks)
        yield Case(
            f"Vessel map, 655 × 1185, {frames:,} frames",
            "API",
            lambda tracks=tracks: reconstruct_vessels(tracks, tree.grid, 100),
            "full-width dilated DBlink",
            lambda p=points, n=frames: list(run_network(thesis, p, strip, 100, [n], quiet)),
            ratio=100,
            peer_share=PEER_ROWS / tree.grid.shape[0],
            repeats=2,
        )
    yield Case(
        "The same by dblink-dilated-velocity",
        "API",
        lambda: reconstruct_vessels(tree.tracks, tree.grid, 100, "dblink-dilated-velocity"),
    )
    for frames in (1500, 30_000):
        noisy = simulate_tree(frames=frames, localisation_error=0.01, wander=0.02).tracks
        yield Case(
            f"Vessel map, 655 × 1185, {frames:,} frames of noisy tracks",
            "API",
            lambda noisy=noisy: reconstruct_vessels(noisy, tree.grid, 100),
            limit=1.0 if frames == 1500 else None,
        )
    write_points(tree.tracks, folder / "tree.csv")
    command = cli("reconstruct", folder / "tree.csv", folder / "vessels.tif", "--overwrite")
    yield Case("Vessel map from a CSV of 1,500 frames", "CLI", command, repeats=1)
