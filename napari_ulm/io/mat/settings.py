"""Opens a MAT-file of any version, and finds the geometry that ULM toolboxes save in it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from napari_ulm.io.arrays.stored import positive
from napari_ulm.io.failures import reading
from napari_ulm.io.mat.v5 import Mat5
from napari_ulm.io.mat.variable import MatFile, leaves
from napari_ulm.io.units import mm_per_unit_of_pixel

_SOUND_MM_PER_US = 1.54
_NAMES = {"UF", "PData", "P", "Trans", "PxSet", "x_res", "z_res", "frame_rate"}
_RATES = ("UF.FrameRateUF", "P.FrameRate", "frame_rate")
_FREQUENCIES = ("UF.TwFreq", "UF.TxFreq", "Trans.frequency")


@dataclass(frozen=True)
class Geometry:
    """In mm and Hz. `spacing` and `origin` go by axis; what the file leaves unsaid is empty."""

    frame_rate: float | None = None
    wavelength: float | None = None
    spacing: dict[str, float] = field(default_factory=dict)
    origin: dict[str, float] = field(default_factory=dict)
    size: tuple[int, ...] = ()
    """PData.Size: the pixels along z, x and y that `spacing` is meant for."""


def open_mat(path: Path) -> MatFile:
    with path.open("rb") as file:
        start = file.read(516)
    # The header's text may name any version, so the HDF5 signature decides.
    if b"\x89HDF" in (start[:4], start[512:]):
        from napari_ulm.io.mat.v73 import Mat73

        return Mat73(path)
    return Mat5(path)


def geometry(file: MatFile) -> Geometry:
    """Return what `file` says, or for one of PALA's simulated blocks, what its sequence says."""
    values = _values(file, _NAMES)
    if "PData" not in file.variables and {"IQ", "ListPos"} & set(file.variables):
        stem = file.path.stem
        for sequence in file.path.parent.parent.glob("*_sequence.mat"):
            if stem.startswith(sequence.stem.removesuffix("_sequence")):
                with reading(sequence):
                    values = _values(open_mat(sequence), _NAMES) | values
    rate, frequency = (_first(values, names) for names in (_RATES, _FREQUENCIES))
    wavelength = frequency and _SOUND_MM_PER_US / frequency
    if wavelength and np.size(values.get("PData.PDelta", ())) == 3:
        delta, origin = (
            _by_axis(values.get(f"PData.{n}"), wavelength) for n in ("PDelta", "Origin")
        )
        size = tuple(int(n) for n in np.ravel(values.get("PData.Size", ())))
        return Geometry(rate, wavelength, {a: d for a, d in delta.items() if d > 0}, origin, size)
    spacing = {}
    for axis in "zx":
        if metres := positive(values.get(f"PxSet.d{axis}")):
            spacing[axis] = metres * 1000
        elif pixel := positive(values.get(f"{axis}_res")):
            spacing[axis] = pixel * mm_per_unit_of_pixel(pixel)
    return Geometry(rate, wavelength, spacing)


def _values(file: MatFile, names: Collection[str]) -> dict[str, Any]:
    small = [n for n, v in file.variables.items() if n in names and np.prod(v.shape) == 1]
    return dict(leaf for name in small for leaf in leaves(name, file.load(name)))


def _first(values: dict[str, Any], names: Collection[str]) -> float | None:
    return next(filter(None, (positive(values.get(name)) for name in names)), None)


def _by_axis(xyz: Any, wavelength: float) -> dict[str, float]:
    if np.size(xyz) != 3:
        return {}
    return {
        axis: float(value) * wavelength for axis, value in zip("xyz", np.ravel(xyz), strict=True)
    }
