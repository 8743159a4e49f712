"""The compiled loop of `smoothing.smooth_tracks`."""

import numpy as np

from napari_ulm.data.grid import Array
from napari_ulm.processing.compiled import kernel


@kernel
def fit_lines(edges: Array, frame: Array, value: Array, window: int, out: Array) -> None:
    """Fit a line to the `window` points nearest to each; `out` gets its value and its slope.

    Track i is rows `edges[i]:edges[i + 1]`.
    """
    for track in range(len(edges) - 1):
        first, last = edges[track], edges[track + 1]
        n = min(window, last - first)
        st = stt = sv = stv = 0.0
        stop = first
        for i in range(first, last):
            while stop < min(max(i - n // 2, first) + n, last):
                t, v = np.float64(frame[stop] - frame[first]), value[stop] - value[first]
                st, stt, sv, stv = st + t, stt + t * t, sv + v, stv + t * v
                if stop - n >= first:
                    t, v = (
                        np.float64(frame[stop - n] - frame[first]),
                        value[stop - n] - value[first],
                    )
                    st, stt, sv, stv = st - t, stt - t * t, sv - v, stv - t * v
                stop += 1
            spread = n * stt - st * st
            slope = (n * stv - st * sv) / spread if spread > 0 else np.nan
            shift = slope * (frame[i] - frame[first] - st / n) if spread > 0 else 0.0
            out[0, i], out[1, i] = value[first] + sv / n + shift, slope
