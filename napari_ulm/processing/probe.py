"""A flat probe, and how it samples the echoes of one plane wave."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array
from napari_ulm.data.settings import CheckedFields, Setting


@dataclass(frozen=True)
class Probe(CheckedFields):
    """Elements lie at z = 0, centred on y = x = 0, and are numbered along x first.

    Time 0 is when the wave leaves the probe's centre.
    """

    columns: Annotated[int, Setting("Elements along x", ge=1)]
    pitch: Annotated[float, Setting("Distance between elements", "mm", gt=0)]
    frequency: Annotated[float, Setting("Centre frequency, and that of IQ data", "MHz", gt=0)]
    sample_rate: Annotated[float, Setting("Sampling rate of the channels", "MHz", gt=0)]
    rows: Annotated[int, Setting("Elements along y; 1 for a linear array", ge=1)] = 1
    start: Annotated[float, Setting("Time of the first sample", "µs")] = 0.0
    sound_speed: Annotated[float, Setting("Speed of sound", "m/s", ge=100)] = 1540.0
    tilt: Annotated[float, Setting("Angle of the wave towards x", "degrees", ge=-60, le=60)] = 0.0
    f_number: Annotated[float, Setting("Depth over aperture; 0 uses every element", ge=0)] = 0.0
    bandwidth: Annotated[
        float | None, Setting("Band kept of RF data; automatic is the widest", "%", ge=1, le=200)
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frequency > 1000 or self.sample_rate > 10000:
            raise UlmError("The probe's frequency and sample rate are in MHz; divide Hz by 1e6.")

    @property
    def wavelength(self) -> float:
        """In mm."""
        return self.sound_speed / 1000 / self.frequency

    @property
    def elements(self) -> Array:
        """The centres (element, 2) as (y, x) in mm."""
        index = np.indices((self.rows, self.columns)).reshape(2, -1).T
        return np.asarray((index - (np.array([self.rows, self.columns]) - 1) / 2) * self.pitch)

    def outward(self, points: Array) -> Array:
        """Return how far the wave travels, in mm, to `points` (..., 3) given as (z, y, x)."""
        tilt = np.radians(self.tilt)
        return np.asarray(points[..., 0] * np.cos(tilt) + points[..., 2] * np.sin(tilt))


def in_space(positions: Array) -> Array:
    """Put positions (z, x) in the plane y = 0; leave (z, y, x) as they are."""
    return positions if positions.shape[-1] == 3 else np.insert(positions, 1, 0, axis=-1)
