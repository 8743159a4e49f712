"""A regular grid in mm, with axes (z, x) or (z, y, x)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_ulm.data.errors import UlmError

Array = NDArray[Any]

SPACE_AXES = {2: ("z", "x"), 3: ("z", "y", "x")}
MAX_CELLS = 2**30


@dataclass(frozen=True, init=False)
class Grid:
    """Index i lies at `origin + i * spacing`, in mm. One number serves for all axes."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    origin: tuple[float, ...]

    def __init__(self, shape: Sequence[int], spacing: ArrayLike, origin: ArrayLike = 0.0) -> None:
        if len(shape) not in SPACE_AXES or min(shape) < 1:
            raise UlmError(f"A grid needs 2 or 3 axes of 1 pixel or more, not {tuple(shape)}.")
        object.__setattr__(self, "shape", tuple(int(n) for n in shape))
        if self.size > MAX_CELLS:
            raise UlmError(
                f"A grid of {self.shape} pixels is over the limit of {MAX_CELLS:,}; "
                "check the units or use larger pixels."
            )
        object.__setattr__(self, "spacing", _spacing(spacing, self.ndim))
        object.__setattr__(self, "origin", _per_axis("origin", origin, self.ndim))

    @classmethod
    def around(cls, positions: Array, spacing: ArrayLike) -> "Grid":
        """Return the smallest grid on multiples of `spacing` that holds `positions`, (n, ndim)."""
        size = np.array(_spacing(spacing, positions.shape[1]))
        low = np.floor(positions.min(axis=0) / size)
        high = np.ceil(positions.max(axis=0) / size)
        return cls([int(n) + 1 for n in high - low], size, low * size)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axes(self) -> tuple[str, ...]:
        return SPACE_AXES[self.ndim]

    @property
    def bounds(self) -> Array:
        """The outer edges in mm: the low corner, then the high one."""
        return self.to_mm([np.full(self.ndim, -0.5), np.array(self.shape) - 0.5])

    @property
    def plane(self) -> "Grid":
        """The (z, x) grid of this one seen along y."""
        z_x = slice(None, None, self.ndim - 1)
        return Grid(self.shape[z_x], self.spacing[z_x], self.origin[z_x])

    def to_index(self, positions: ArrayLike) -> Array:
        """Convert mm to fractional indices, along the last axis."""
        return np.asarray(np.subtract(positions, self.origin) / self.spacing)

    def to_mm(self, indices: ArrayLike) -> Array:
        """Convert fractional indices to mm, along the last axis."""
        return np.asarray(np.multiply(indices, self.spacing) + self.origin)

    def contains(self, positions: ArrayLike) -> Array:
        """Say for each position in mm whether it falls in a pixel."""
        index = self.to_index(positions)
        return np.asarray(((index >= -0.5) & (index < np.array(self.shape) - 0.5)).all(axis=-1))

    def refined(self, factor: int) -> "Grid":
        """Return the grid that cuts each pixel into `factor` parts along every axis."""
        origin = self.to_mm(np.full(self.ndim, 0.5 / factor - 0.5))
        return Grid([n * factor for n in self.shape], np.array(self.spacing) / factor, origin)


def _per_axis(name: str, value: ArrayLike, ndim: int) -> tuple[float, ...]:
    axes = ", ".join(SPACE_AXES[ndim])
    try:
        values = np.broadcast_to(np.asarray(value, float).ravel(), ndim)
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if not np.isfinite(values).all():
        raise UlmError(f"The {name} needs one number in mm for each of {axes}, not {value!r}.")
    return tuple(values.tolist())


def _spacing(value: ArrayLike, ndim: int) -> tuple[float, ...]:
    spacing = _per_axis("spacing", value, ndim)
    if min(spacing) <= 0:
        raise UlmError(f"The spacing must be above 0 mm on every axis, not {spacing}.")
    return spacing
