"""The whole chain on one recording: filter, localise, link, smooth and map."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from napari_ulm.data.progress import Progress, part, quiet
from napari_ulm.data.recording import Recording
from napari_ulm.io.maps import Map
from napari_ulm.pipeline.parts import Chain, Part
from napari_ulm.pipeline.settings import Settings
from napari_ulm.processing.doppler import power_map
from napari_ulm.processing.link import link
from napari_ulm.processing.maps import MapSums, Saturation, map_grid
from napari_ulm.processing.smoothing import smooth_tracks

POINTS_AT_ONCE = 2**18

Keep = Callable[[pd.DataFrame], object]


@dataclass(frozen=True)
class Result:
    """`maps` has `density`, `speed`, `axial_velocity`, `direction` and `power_doppler`."""

    points: pd.DataFrame
    tracks: pd.DataFrame
    maps: dict[str, Map]
    saturation: pd.DataFrame


def process(rec: Recording, settings: Settings | None = None, progress: Progress = quiet) -> Result:
    """Run the chain and return its results in memory; `batch.run_batch` streams them to files."""
    chain = Chain(rec, settings or Settings())
    parts = (
        chain.part(span, part(progress, *(0.95 * frame / len(rec) for frame in span)))
        for span in chain.spans()
    )
    points: list[pd.DataFrame] = []
    tracks: list[pd.DataFrame] = []
    maps, saturation = assemble(chain, parts, points.append, tracks.append)
    progress(1.0)
    return Result(_joined(points), _joined(tracks), maps, saturation)


def assemble(
    chain: Chain, parts: Iterable[Part], keep_points: Keep, keep_tracks: Keep
) -> tuple[dict[str, Map], pd.DataFrame]:
    """Turn parts, in order, into maps and a saturation curve; hand over the tables as they come."""
    rec, settings = chain.filtered, chain.settings
    grid = map_grid(rec.grid, **settings["maps"])
    sums, saturation = MapSums(grid, rec.frame_rate), Saturation(grid, rec.frame_rate, len(rec))
    power = np.zeros(rec.grid.shape)

    def noted() -> Iterator[Part]:
        for found in parts:
            np.add(power, found.power, out=power)
            keep_points(found.points)
            yield found

    for linked in _finished_tracks(noted(), rec, settings):
        tracks = smooth_tracks(linked, rec.frame_rate, **settings["smooth"])
        keep_tracks(tracks)
        sums.add(tracks)
        saturation.add(tracks)
    return sums.maps() | {"power_doppler": power_map(power, rec)}, saturation.curve()


def _finished_tracks(
    parts: Iterable[Part], rec: Recording, settings: Settings
) -> Iterator[pd.DataFrame]:
    """Yield the tracks that linking everything at once would give, holding only the open ones.

    Taking whole tracks out of an optimal assignment leaves the rest optimal, so the points of open
    tracks are simply linked again with those that follow.
    """
    options = settings["link"]
    min_length = options.pop("min_length")
    # Each pass of gap closing depends on the shorter ones, a few frames further on.
    unsettled = (options["max_gap"] + 1) ** 2
    waiting: list[pd.DataFrame] = []
    carried = numbered = 0
    for found in parts:
        waiting.append(found.points)
        last = found.stop == len(rec)
        # Waiting for twice what is carried keeps time linear when a bubble never leaves.
        if not last and sum(map(len, waiting)) < max(POINTS_AT_ONCE, 2 * carried):
            continue
        tracks = link(_joined(waiting), rec.frame_rate, min_length=1, **options)
        options["max_speed"] = tracks.attrs["history"][-1]["max_speed"]  # Measured only once.
        tracks.attrs["history"][-1]["min_length"] = min_length
        track = tracks["track"].to_numpy()
        length = np.bincount(track)
        ended = last | (tracks["frame"].to_numpy()[length.cumsum() - 1] < found.stop - unsettled)
        waiting = [tracks[~ended[track]].drop(columns="track")]
        carried = len(waiting[0])
        kept = ended & (length >= min_length)
        number = numbered + kept.cumsum() - 1
        numbered += int(kept.sum())
        yield tracks.assign(track=number[track])[kept[track]]


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    joined = pd.concat(tables, ignore_index=True)
    joined.attrs = tables[-1].attrs
    return joined
