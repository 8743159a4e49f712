"""The singular value decomposition of one block of frames, (t, pixel), and its tissue cutoff."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_ulm.data.grid import Array
from napari_ulm.processing.threads import in_threads, one_blas_thread

PIXELS_AT_ONCE = 2560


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
    with one_blas_thread():
        values, vectors = _decompose(block, None)
        return Spectrum(values, _cutoff(block, values, vectors))


def remove_tissue(block: Array, remove: int | None, first: int, last: int) -> Array:
    """Return frames `first:last` without the `remove` strongest components (None: automatic)."""
    if remove == 0:
        return block[first:last]
    out = np.empty((last - first, block.shape[1]), block.dtype)

    def subtract(tile: slice) -> None:
        tissue = basis[first:last] @ (basis.conj().T @ block[:, tile])
        np.subtract(block[first:last, tile], tissue, out=out[:, tile])

    with one_blas_thread():
        values, vectors = _decompose(block, remove)
        basis = vectors[:, : remove or _cutoff(block, values, vectors)].astype(block.dtype)
        list(in_threads(partial(subtract, tile) for tile in _tiles(block)))
    return out


def _decompose(block: Array, count: int | None) -> tuple[Array, Array]:
    """Return the `count` largest singular values, or all, and their temporal vectors as columns."""
    n = len(block)
    sums = np.zeros((2 if block.dtype.kind == "c" else 1, n, n))
    for products in in_threads(partial(_products, block[:, tile]) for tile in _tiles(block)):
        sums += products
    gram = sums[0]
    if block.dtype.kind == "c":
        gram = gram - sums[1] - sums[1].T + 1j * (sums[1] - sums[1].T)
    if count is None:
        power, vectors = np.linalg.eigh(gram)
    else:
        from scipy.linalg import eigh

        power, vectors = eigh(gram, subset_by_index=(n - count, n - 1), check_finite=False)
    return np.sqrt(np.maximum(power[::-1], 0)), vectors[:, ::-1]


def _products(tile: Array) -> Array:
    """Return the real products that make up tile @ tile^H: by Gauss's trick, 3/4 of the work.

    Squaring doubles the range in dB, so single precision would lose bubbles 60 dB under tissue.
    """
    a = tile.real.astype(float)
    products = np.empty((2 if tile.dtype.kind == "c" else 1, len(a), len(a)))
    if tile.dtype.kind == "c":
        b = tile.imag.astype(float)
        np.matmul(b, a.T, out=products[1])
        a += b
    np.matmul(a, a.T, out=products[0])
    return products


def _tiles(block: Array) -> list[slice]:
    """Cut the pixels the same way on every machine, so that the sums round the same way."""
    count = 4 * math.ceil(block.shape[1] / (4 * PIXELS_AT_ONCE))
    size = math.ceil(block.shape[1] / count)
    return [slice(left, left + size) for left in range(0, block.shape[1], size)]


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
