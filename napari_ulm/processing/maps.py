"""Maps of tracks: density, speed, flow direction, and how they fill in over time."""

from dataclasses import replace
from typing import Annotated

import numpy as np
import pandas as pd

from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.provenance import History, step
from napari_ulm.data.settings import Setting, checked
from napari_ulm.data.table import check_points
from napari_ulm.io.maps import Map
from napari_ulm.processing.raster import draw_steps, draw_tracks, sorted_points

# The automatic grid stays under this many pixels: about 1 GB for all the sums and maps.
AUTOMATIC_CELLS = 2**24
CURVE_POINTS = 200


@checked
def map_grid(
    grid: Grid,
    refine: Annotated[
        int | None,
        Setting(
            "Map pixels across one image pixel; automatic is 10 if it fits",
            ge=1,
            le=100,
            label="Pixels per image pixel",
        ),
    ] = None,
) -> Grid:
    """Return the finer grid on which to draw the tracks of a recording on `grid`."""
    fits = int((AUTOMATIC_CELLS / grid.size) ** (1 / grid.ndim) + 1e-9)
    return grid.refined(refine or max(min(fits, 10), 1))


def track_maps(tracks: pd.DataFrame, grid: Grid, frame_rate: float) -> dict[str, Map]:
    """Return the maps `density`, `speed`, `axial_velocity` and `direction`; see `MapSums`."""
    check_points(tracks, linked=True)
    sums = MapSums(grid, frame_rate)
    sums.add(tracks)
    return sums.maps()


def saturation_curve(tracks: pd.DataFrame, grid: Grid, frame_rate: float) -> pd.DataFrame:
    """Return how the area that tracks have crossed grows with time; see `Saturation`."""
    check_points(tracks, linked=True)
    saturation = Saturation(grid, frame_rate, int(tracks["frame"].max()) + 1)
    saturation.add(tracks)
    return saturation.curve()


class MapSums:
    """Adds up whole tracks, batch by batch. A track counts once in each pixel that it crosses."""

    def __init__(self, grid: Grid, frame_rate: float) -> None:
        self._grid, self._frame_rate = grid, frame_rate
        self._sums: list[Array] = []
        self._history: History = ()

    def add(self, tracks: pd.DataFrame) -> None:
        drawn = draw_tracks(tracks, self._grid, self._frame_rate)
        sums = [drawn.crossings, drawn.speed, drawn.velocity[0], drawn.velocity[-1]]
        for new, old in zip(sums, self._sums, strict=False):
            new += old
        self._sums = sums
        self._history = (*tracks.attrs.get("history", ()), step("track_maps"))

    def maps(self) -> dict[str, Map]:
        """Return the tracks in each pixel, and their mean speed and velocity (0 where none).

        Axial velocity is positive away from the probe. Direction is that of the mean velocity in
        the z-x plane: 0 along +x, 90 degrees away from the probe, NaN where there is none.
        """
        crossings, speed, vz, vx = self._sums
        count = np.maximum(crossings, 1)
        direction = np.degrees(np.arctan2(vz, vx))
        direction[(vz == 0) & (vx == 0)] = np.nan
        maps = {
            "density": (crossings.copy(), "tracks"),
            "speed": (speed / count, "mm/s"),
            "axial_velocity": (vz / count, "mm/s"),
            "direction": (direction, "degrees"),
        }
        return {
            name: Map(array, self._grid, name, unit, self._history)
            for name, (array, unit) in maps.items()
        }


class Saturation:
    """Notes when each pixel was first crossed, from whole tracks that come in any order."""

    def __init__(self, grid: Grid, frame_rate: float, frames: int) -> None:
        self._grid, self._frame_rate, self._frames = grid, frame_rate, frames
        self._interval = -(-frames // CURVE_POINTS)
        self._first = np.full(grid.shape, CURVE_POINTS, np.uint8)

    def add(self, tracks: pd.DataFrame) -> None:
        steps = sorted_points(tracks).steps(self._frame_rate)
        period = (steps.frame // self._interval).astype(np.uint8)
        order = np.argsort(period, kind="stable")
        # Drawn in order of time as if one track, each pixel keeps the value of its first visit.
        in_time = replace(
            steps,
            track=np.zeros(len(order), np.int8),
            position=steps.position.take(order, axis=0),
            move=steps.move.take(order, axis=0),
        )
        _, crossed, first = draw_steps(in_time, period[order, None], self._grid)
        visits = np.where(crossed > 0, first, CURVE_POINTS).astype(np.uint8)
        np.minimum(self._first, visits, out=self._first)

    def curve(self) -> pd.DataFrame:
        """Return `frames`, `time_s`, `area_mm2` or `volume_mm3`, and `fraction` of the last."""
        frames = np.r_[self._interval : self._frames : self._interval, self._frames]
        visits = self._first[self._first < CURVE_POINTS]
        pixels = np.bincount(visits, minlength=len(frames)).cumsum()
        size = "area_mm2" if self._grid.ndim == 2 else "volume_mm3"
        return pd.DataFrame(
            {
                "frames": frames,
                "time_s": frames / self._frame_rate,
                size: pixels * np.prod(self._grid.spacing),
                "fraction": pixels / max(pixels[-1], 1),
            }
        )
