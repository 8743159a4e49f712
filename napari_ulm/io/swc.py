"""SWC files of measured vessel trees: a node a line, as id, type, x, y, z, radius, parent in µm."""

import warnings
from pathlib import Path

import numpy as np

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array


def read_swc(path: Path) -> tuple[Array, Array, Array]:
    """Return positions (z, y, x) and radii in mm, and the row of each parent, or -1 for a root.

    Every node comes after its parent.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order

    path = Path(path).expanduser()
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = np.loadtxt(path, usecols=range(7), ndmin=2, encoding="utf-8-sig")
    except ValueError:
        nodes = np.empty((0, 7))
    if not np.isfinite(nodes).all() or not (nodes[:, 6] >= 0).any():
        raise UlmError(
            f"{path.name} holds no SWC tree; each line needs id, type, x, y, z, radius and parent."
        )
    if (nodes[:, 5] <= 0).any():
        raise UlmError(f"{path.name} has a node with no radius; give each one above 0 µm.")
    n, row = len(nodes), {node: i for i, node in enumerate(nodes[:, 0])}
    # Row n stands above all the roots, and an unknown parent leaves its node unreached.
    parent = np.array([n if up < 0 else row.get(up, i) for i, up in enumerate(nodes[:, 6])])
    graph = csr_array((np.ones(n), (parent, np.arange(n))), shape=(n + 1, n + 1))
    order = breadth_first_order(graph, n, return_predecessors=False)[1:]
    if len(order) < n or len(row) < n:
        raise UlmError(f"{path.name} has a loop, a repeated id or a missing parent; repair it.")
    new_row = np.full(n + 1, -1)
    new_row[order] = np.arange(n)
    return nodes[order, 4:1:-1] / 1000, nodes[order, 5] / 1000, new_row[parent[order]]
