"""Delay and sum, with frames innermost so that one delay serves a whole batch of them."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from napari_ulm.data.grid import Array
from napari_ulm.processing.compiled import inner, kernel

BATCH = 32


@inner
def turn(cycles: float) -> tuple[float, float]:
    """Return the cosine and sine of 2 pi `cycles` to 1e-5, in a form that vectorises."""
    f = np.float32
    x = f(cycles - np.rint(cycles)) * f(np.pi)
    y = x * x
    sine = x * (f(1) + y * (f(-1 / 6) + y * (f(1 / 120) + y * (f(-1 / 5040) + y * f(2.68e-6)))))
    cosine = f(1) + y * (f(-0.5) + y * (f(1 / 24) + y * (f(-1 / 720) + y * f(2.41e-5))))
    return float(cosine * cosine - sine * sine), float(f(2) * sine * cosine)


@intrinsic  # type: ignore[untyped-decorator]
def _sum_aperture(typing: Any, iq: Any, rows: Any, weights: Any, sums: Any) -> Any:
    """Interpolate, rotate and add each element's frames, which start at `iq.flat[rows[e]]`.

    `weights` is the fraction of a sample, a cosine and a sine; `sums` gets the real part, the
    imaginary part and the power. A row below 0 is skipped. It is written with explicit vectors
    because the compiler leaves the plain loop scalar, which is ten times slower.
    """

    def generate(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        iq, rows, weights, sums = (
            context.make_array(kind)(context, b, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        vector, whole = ir.VectorType(ir.FloatType(), BATCH), ir.IntType(64)
        zeros, first = vector(None), ir.VectorType(ir.IntType(32), BATCH)(None)

        def frames(pointer: Any, n: int) -> Any:
            return b.bitcast(b.gep(pointer, [whole(n * BATCH)]), vector.as_pointer())

        def fma(x: Any, y: Any, total: Any) -> Any:
            return b.fadd(b.fmul(x, y, flags=["fast"]), total, flags=["fast"])

        totals = [cgutils.alloca_once_value(b, zeros) for _ in range(3)]
        with cgutils.for_range(b, rows.nitems) as loop:
            row = b.load(b.gep(rows.data, [loop.index]))
            with b.if_then(b.icmp_signed(">=", row, whole(0))):
                places = (b.add(b.mul(rows.nitems, whole(n)), loop.index) for n in range(3))
                scalars = (b.load(b.gep(weights.data, [place])) for place in places)
                part, cosine, sine = (
                    b.shuffle_vector(b.insert_element(zeros, value, whole(0)), zeros, first)
                    for value in scalars
                )
                raw = [b.load(frames(b.gep(iq.data, [row]), n), align=4) for n in range(4)]
                x, y = (fma(b.fsub(raw[n + 2], raw[n]), part, raw[n]) for n in range(2))
                terms = ((x, cosine, y, b.fneg(sine)), (x, sine, y, cosine), (x, x, y, y))
                for total, (p, q, r, s) in zip(totals, terms, strict=True):
                    b.store(fma(p, q, fma(r, s, b.load(total))), total)
        for n, total in enumerate(totals):
            b.store(b.load(total), frames(sums.data, n), align=4)

    return numba.void(iq, rows, weights, sums), generate


@kernel
def sum_channels(
    iq: Array,
    elements: Array,
    voxels: Array,
    timing: tuple[float, float, float, float],
    das: Array,
    energy: Array,
) -> None:
    """Fill `das` and `energy`, (frame, voxel), as `beamform.delay_and_sum` describes them.

    `iq` is (element, sample, 2, BATCH) and ends with a sample of zeros. `elements` is (2, n) as
    y and x, and `voxels` is (voxel, 4) as z, y, x and the outward path.
    `timing` is samples per mm, the first sample's number, cycles per mm and the f-number.
    """
    rate, start, wavenumber, f_number = timing
    count, samples = iq.shape[:2]
    rows, weights = np.empty(count, np.int64), np.empty((3, count), np.float32)
    sums = np.empty((3, BATCH), np.float32)
    for v in range(len(voxels)):
        z, y, x, outward = voxels[v, 0], voxels[v, 1], voxels[v, 2], voxels[v, 3]
        heard = 0
        for e in range(count):
            dy, dx = abs(elements[0, e] - y), abs(elements[1, e] - x)
            path = outward + np.sqrt(z * z + dy * dy + dx * dx)
            at = path * rate - start
            hears = (at >= 0) & (at <= samples - 2) & (2 * f_number * max(dy, dx) <= z)
            rows[e] = (e * samples + np.int64(at)) * 2 * BATCH if hears else -1
            weights[0, e] = at - np.floor(at)
            weights[1, e], weights[2, e] = turn(path * wavenumber)
            heard += hears
        _sum_aperture(iq, rows, weights, sums)
        for t in range(len(das)):
            das[t, v] = complex(sums[0, t] / count, sums[1, t] / count)
            energy[t, v] = sums[2, t] * (heard / count**2)
