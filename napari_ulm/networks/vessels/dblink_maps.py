"""Running DBlink on tracks: one map of counts, and of mean velocities, for each 0.3 s."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from napari_ulm.data.grid import Grid
from napari_ulm.data.progress import Progress, part
from napari_ulm.networks.tiles import in_tiles
from napari_ulm.networks.vessels.dblink import DBlink, State
from napari_ulm.networks.vessels.dblink_sums import is_summing, read_summed, summed
from napari_ulm.processing.raster import Points, Steps, draw_steps
from napari_ulm.simulation import renal

MAP_SECONDS = renal.FRAMES_PER_MAP / renal.FRAME_RATE


def draw_map(steps: Steps, grid: Grid, frame_rate: float, channels: int) -> Tensor:
    """Return (1, channels, z, x): the counts as at 100 Hz, then mean vz and vx in cm/s."""
    sums = draw_steps(steps, steps.velocity[:, : channels - 1] / 10, grid)
    sums[2:] /= np.maximum(sums[1], 1, out=sums[1])
    np.multiply(sums[0], renal.FRAME_RATE / frame_rate, out=sums[1])
    return torch.from_numpy(sums[None, 1:])


def dblink_over_time(
    network: DBlink,
    points: Points,
    grid: Grid,
    frame_rate: float,
    stops: Sequence[int],
    progress: Progress,
) -> Iterator[Tensor]:
    """Yield the logits (z, x) for the frames before each of the rising `stops`."""
    device, channels = next(network.parameters()).device, network.onward.first.inputs
    first, length = int(points.frame.min()), max(1, round(MAP_SECONDS * frame_rate))
    steps = points.steps(frame_rate)
    by_time = np.argsort(steps.frame, kind="stable")
    frames = steps.frame[by_time]
    memory = _Sums(network) if is_summing(network) else _Recurrence(network)

    def draw(start: int, stop: int) -> Tensor:
        rows = np.sort(by_time[slice(*np.searchsorted(frames, [start, stop]))])
        # A track's first velocity looks one step ahead, which must not be past the stop.
        own = steps[rows]
        own.velocity[(np.diff(own.track, append=np.inf) != 0) & ~own.move.any(1)] = 0
        return draw_map(own, grid, frame_rate, channels).to(device)

    done, span = first, max(min(stops[-1], frames[-1] + 1) - first, 1)
    for index, wanted in enumerate(stops):
        report = part(progress, index / len(stops), (index + 1) / len(stops))
        stop = int(frames[max(int(np.searchsorted(frames, wanted)) - 1, 0)]) + 1
        # The last map takes the remainder, so it is from a half to one and a half maps long.
        while stop - done >= 1.5 * length:
            report((done - first) / span / 2)
            memory.add(draw(done, done + length))
            upcoming = int(frames[np.searchsorted(frames, done + length)])
            done = upcoming - (upcoming - first) % length  # a pause holds no maps
        yield memory.read(draw(done, min(stop, wanted)), part(report, 0.5, 1))


class _Recurrence:
    def __init__(self, network: DBlink) -> None:
        self.network = network
        self.state: State | None = None

    def add(self, new: Tensor) -> None:
        self.state = self.network.onward(new, self.state)

    def read(self, last: Tensor, progress: Progress) -> Tensor:
        past = self.network.onward(last, self.state)[1][0]
        return in_tiles(self.network.read, [past, last], self.network.reach, progress)


class _Sums:
    def __init__(self, network: DBlink) -> None:
        self.network = network
        self.total: Tensor | float = 0.0

    def add(self, new: Tensor) -> None:
        self.total = summed(new[:, None]).add_(self.total)

    def read(self, last: Tensor, progress: Progress) -> Tensor:
        inputs = [summed(last[:, None]).add_(self.total), last]
        network = self.network
        return in_tiles(lambda *x: read_summed(network, *x), inputs, network.reach, progress)
