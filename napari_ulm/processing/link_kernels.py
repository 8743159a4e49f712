"""Compiled linking. Points are sorted by frame, and positions are (n, 3) as z, y, x."""

import numpy as np

from napari_ulm.data.grid import Array
from napari_ulm.processing.compiled import kernel

# Distances computed for one pair of frames before the gate is called too wide.
MAX_WORK = 2 * 10**8


@kernel
def link_frames(position: Array, pairs: Array, gate: float, after: Array, before: Array) -> bool:
    """Link the free points of each pair of frames, given as rows (start, stop, start, stop).

    Minimises the sum of squared distances, where leaving a point unlinked costs `gate` squared, by
    shortest augmenting paths (Jonker and Volgenant) over neighbours found in a grid of cells.
    `after` and `before` hold each point's successor and predecessor, or -1.
    """
    most = 1
    for p in range(len(pairs)):
        most = max(most, pairs[p, 1] - pairs[p, 0], pairs[p, 3] - pairs[p, 2])
    cells = np.zeros(8 * most + 16, np.int64)
    # Indexed by target, in order of cell.
    target, owner, via = (
        np.zeros(most, np.int64),
        np.zeros(most, np.int64),
        np.zeros(most, np.int64),
    )
    price, distance, place = np.zeros(most), np.zeros(most), np.zeros((most, 3))
    # Targets that one search has reached; the settled ones come first.
    reached, cell_of = np.zeros(most, np.int64), np.zeros(most, np.int64)
    held = np.zeros(most, np.int64)
    limit = gate * gate
    for p in range(len(pairs)):
        first, last, begin, end = pairs[p, 0], pairs[p, 1], pairs[p, 2], pairs[p, 3]
        top, bottom, left, right = np.inf, -np.inf, np.inf, -np.inf
        for j in range(begin, end):
            top, bottom = min(top, position[j, 0]), max(bottom, position[j, 0])
            left, right = min(left, position[j, 2]), max(right, position[j, 2])
        across = 2 * np.sqrt(end - begin)
        per_z = 1 / max(gate, (bottom - top) / across)
        per_x = 1 / max(gate, (right - left) / across)
        nz, nx = int((bottom - top) * per_z) + 1, int((right - left) * per_x) + 1
        for c in range(nz * nx + 2):
            cells[c] = 0
        for j in range(begin, end):
            c = int((position[j, 0] - top) * per_z) * nx + int((position[j, 2] - left) * per_x)
            cell_of[j - begin] = c
            cells[c + 2] += before[j] < 0
        for c in range(nz * nx):
            cells[c + 2] += cells[c + 1]
        for j in range(begin, end):
            if before[j] < 0:
                k = cells[cell_of[j - begin] + 1]
                cells[cell_of[j - begin] + 1] += 1
                target[k], owner[k], price[k], distance[k] = j, -1, 0.0, np.inf
                place[k, 0], place[k, 1], place[k, 2] = (
                    position[j, 0],
                    position[j, 1],
                    position[j, 2],
                )
        work = 0
        for source in range(first, last):
            if after[source] >= 0:
                continue
            # The search ends at a free target, or where it is cheaper to leave `quitter` unlinked.
            i, offset, quitter, bound = source, 0.0, source, limit
            settled = count = 0
            free = -1
            while True:
                z, y, x = position[i, 0], position[i, 1], position[i, 2]
                row = int(min(max((z - top) * per_z + 2, 0), nz + 3)) - 2
                column = int(min(max((x - left) * per_x + 2, 1), nx + 2)) - 2
                for r in range(max(row - 1, 0), min(row + 2, nz)):
                    low, high = (
                        cells[r * nx + max(column - 1, 0)],
                        cells[r * nx + min(column + 2, nx)],
                    )
                    work += high - low
                    for k in range(low, high):
                        cost = (
                            (place[k, 0] - z) ** 2 + (place[k, 1] - y) ** 2 + (place[k, 2] - x) ** 2
                        )
                        total = offset + cost + price[k]
                        # A settled target's distance is negative, so that it stays settled.
                        if cost <= limit and total <= bound and max(total, 0) < distance[k]:
                            if distance[k] == np.inf:
                                reached[count] = k
                                count += 1
                            distance[k], via[k] = max(total, 0), i
                nearest = settled
                for n in range(settled + 1, count):
                    if distance[reached[n]] < distance[reached[nearest]]:
                        nearest = n
                work += count - settled
                if settled == count or distance[reached[nearest]] > bound:
                    break
                k = reached[nearest]
                if owner[k] < 0:
                    free, bound = k, distance[k]
                    break
                reached[nearest], reached[settled] = reached[settled], k
                settled += 1
                i = owner[k]
                offset = distance[k] - price[k]
                for axis in range(3):
                    offset -= (place[k, axis] - position[i, axis]) ** 2
                distance[k] = -distance[k]
                if offset + limit < bound:
                    quitter, bound = i, offset + limit
            for n in range(count):
                if n < settled:
                    price[reached[n]] += bound + distance[reached[n]]
                distance[reached[n]] = np.inf
            if free < 0 and quitter != source:
                free = held[quitter - first]
            while free >= 0:
                i = via[free]
                owner[free], previous = i, held[i - first]
                held[i - first] = free
                free = -1 if i == source else previous
            if work > MAX_WORK:
                return False
        for k in range(cells[nz * nx]):
            if owner[k] >= 0:
                after[owner[k]], before[target[k]] = target[k], owner[k]
    return True


@kernel
def follow(after: Array, before: Array, min_length: int, rows: Array, track: Array) -> int:
    """List the rows of each long enough chain in turn, with its number; count them."""
    count = number = 0
    for head in range(len(after)):
        if before[head] < 0:
            i, end = head, count
            while i >= 0:
                rows[end], track[end] = i, number
                i, end = after[i], end + 1
            if end - count >= min_length:
                count, number = end, number + 1
    return count
