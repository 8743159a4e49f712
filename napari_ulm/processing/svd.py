"""The singular value decomposition of one block of frames, (t, pixel), and its tissue cutoff."""

from dataclasses import dataclass

import numpy as np

from napari_ulm.data.grid import Array

PIXELS_AT_ONCE = 2048


@dataclass(frozen=True)
class Spectrum:
    """Singular values, largest first, and how many of them the automatic cutoff removes."""

    values: Array
    cutoff: int

    @property
    def decibels(self) -> Array:
        """The values relative to the first, down to the precision of the frames."""
        return np.asarray(20 * np.log10(np.maximum(self.values / (self.values[0] or 1), 1e-7)))


def spectrum(block: Array) -> Spectrum:
    """Return the block's singular values and automatic cutoff."""
    values, vectors = _decompose(block, len(block))
    return Spectrum(values, _cutoff(block, values, vectors))


def remove_tissue(block: Array, remove: int | None, first: int, last: int) -> Array:
    """Return frames `first:last` without the `remove` strongest components (None: automatic)."""
    if remove == 0:
        return block[first:last]
    values, vectors = _decompose(block, remove or len(block))
    basis = vectors[:, : remove or _cutoff(block, values, vectors)].astype(block.dtype)
    tissue = basis[first:last] @ (basis.conj().T @ block)
    return np.asarray(np.subtract(block[first:last], tissue, out=tissue))


def _decompose(block: Array, count: int) -> tuple[Array, Array]:
    """Return the `count` largest singular values and their temporal vectors, as columns."""
    from scipy.linalg import eigh

    n = len(block)
    wanted = {"subset_by_index": (n - count, n - 1)} if count < n else {"driver": "evd"}
    power, vectors = eigh(_gram(block), overwrite_a=True, check_finite=False, **wanted)
    return np.sqrt(np.maximum(power[::-1], 0)), vectors[:, ::-1]


def _gram(block: Array) -> Array:
    """Return block @ block^H in double precision: single would lose bubbles 60 dB under tissue."""
    square, cross, product = np.zeros((3, len(block), len(block)))
    buffers = np.empty((2, len(block), PIXELS_AT_ONCE))
    for left in range(0, block.shape[1], PIXELS_AT_ONCE):
        part = block[:, left : left + PIXELS_AT_ONCE]
        a, b = buffers[:, :, : part.shape[1]]
        a[...] = part.real
        if block.dtype.kind == "c":
            # As in Gauss's product of complex numbers, three real products do the work of four.
            b[...] = part.imag
            cross += np.matmul(b, a.T, out=product)
            a += b
        square += np.matmul(a, a.T, out=product)
    if block.dtype.kind != "c":
        return np.asarray(square)
    return np.asarray(square - cross - cross.T + 1j * (cross - cross.T))


def _cutoff(block: Array, values: Array, vectors: Array) -> int:
    """Count the tissue components, from magnitudes alone since the vectors' phase is arbitrary.

    Tissue ends at the knee of the spectrum. But a few bubbles form a shelf of their own before
    the knee, so it ends earlier where the spectrum is level and the component's image is sparse.
    """
    level = Spectrum(values, 0).decibels[: max(min(block.shape) // 2 + 1, 2)]
    sag = np.linspace(level[0], level[-1], len(level)) - level
    if sag.max() < 3:
        return 0
    knee = int(sag.argmax())
    pixels = np.ascontiguousarray(block[:, :: block.shape[1] // 2**15 | 1])
    power = np.abs(vectors[:, :knee].conj().T.astype(block.dtype) @ pixels).astype(float) ** 2
    # Speckle and noise have a kurtosis of 2 (complex) or 3 (real).
    sparse = (power**2).mean(axis=1) > 5 * power.mean(axis=1) ** 2
    ahead = level[np.minimum(np.arange(knee) + 4, len(level) - 1)]
    shelf = np.flatnonzero(sparse & (level[:knee] - ahead < 6))
    return int(shelf[0]) if len(shelf) else knee
