"""Clutter filters along time. Each returns a lazy recording, in single precision."""

import math
from functools import partial
from typing import Annotated, Any

import numpy as np

from napari_ulm.data.errors import UlmError
from napari_ulm.data.frames import Blocks
from napari_ulm.data.grid import Array
from napari_ulm.data.provenance import step
from napari_ulm.data.recording import Recording
from napari_ulm.data.settings import Setting, checked
from napari_ulm.processing import svd

MAX_BLOCK_VOXELS = 2**29
# Of tissue's bend in time, what the high-pass takes off at the ends of a run. This leaves less
# there than in the middle; more would add ghosts of bubbles.
BEND_SHARE = 0.4

Block = Annotated[int, Setting("Frames decomposed together", "frames", ge=2, le=8192)]
Span = tuple[int, int]


@checked
def highpass_filter(
    rec: Recording,
    window: Annotated[int, Setting("Frames whose mean is subtracted", "frames", ge=2)] = 11,
) -> Recording:
    """Subtract from each frame the mean of the `window` nearest frames, never across a break."""
    if len(rec) < window:
        raise UlmError(
            f"The recording has {len(rec)} frames, too few for a window of {window}; "
            "use a smaller window or a longer recording."
        )
    _check_memory(rec, window, "use a smaller window")
    made = step("highpass_filter", window=window)
    return rec.derive(partial(_highpass, rec, window), _single(rec), made, keep_coherence=True)


@checked
def svd_filter(
    rec: Recording,
    remove: Annotated[
        int | None, Setting("Strongest components removed; automatic finds the tissue", ge=0)
    ] = None,
    block: Block = 256,
) -> Recording:
    """Remove the strongest singular components from each block of frames."""
    if min(len(rec), block) <= (1 if remove is None else remove):
        raise UlmError(
            f"Blocks of {min(len(rec), block)} frames are too few to remove {remove or 'any'} "
            "components; remove fewer, or use more frames."
        )
    _check_memory(rec, min(block, len(rec)), "use smaller blocks")
    spans = rec.chunks(block)
    read = _blocks(partial(_svd_block, rec, remove, block, spans), spans)
    made = step("svd_filter", remove=remove, block=block)
    return rec.derive(read, _single(rec), made, keep_coherence=True)


@checked
def singular_values(rec: Recording, frame: int = 0, block: Block = 256) -> svd.Spectrum:
    """Return the spectrum that `svd_filter` sees in the block that holds `frame`."""
    svd_filter(rec, block=block)  # The same refusals.
    span = next((s for s in rec.chunks(block) if frame < s[1]), (len(rec) - 1, len(rec)))
    return svd.spectrum(_matrix(rec, *_svd_window(rec, span, block, None)))


@checked
def bandpass_filter(
    rec: Recording,
    low: Annotated[float, Setting("Lowest frequency kept", "Hz", gt=0)] = 50.0,
    high: Annotated[
        float | None, Setting("Highest frequency kept; automatic keeps all", "Hz", gt=0)
    ] = None,
    order: Annotated[int, Setting("Butterworth order", ge=1, le=8, advanced=True)] = 2,
    zero_phase: Annotated[
        bool, Setting("Filter forwards and backwards, so that bubbles do not lag", advanced=True)
    ] = True,
) -> Recording:
    """Apply a Butterworth filter along time, starting afresh after each break."""
    from scipy.signal import butter

    nyquist = rec.frame_rate / 2
    if not low < (high or math.inf) or max(low, high or 0) >= nyquist:
        raise UlmError(
            f"The band must run upwards and end below half the frame rate, {nyquist:g} Hz; "
            "change low or high."
        )
    if len(rec) <= 4 * order:
        raise UlmError(f"{len(rec)} frames are too few for a filter of order {order}; use more.")
    band = ([low, high], "bandpass") if high else (low, "highpass")
    sections = butter(order, *band, fs=rec.frame_rate, output="sos")
    # After this many frames the slowest pole has forgotten where the filter was started.
    slowest = max(np.abs(np.roots(section[3:])).max() for section in sections)
    halo = math.ceil(math.log(1e-7) / math.log(np.clip(slowest, 0.1, 1 - 1e-9)))
    spans = rec.chunks(max(rec.chunk_frames, 2 * halo))
    _check_memory(rec, min(4 * halo, max(b - a for a, b in rec.runs())), "raise low")
    read = _blocks(partial(_bandpass_block, rec, sections, halo, zero_phase, spans), spans)
    made = step("bandpass_filter", low=low, high=high, order=order, zero_phase=zero_phase)
    return rec.derive(read, _single(rec), made, keep_coherence=True)


def _highpass(rec: Recording, window: int, start: int, stop: int) -> Array:
    from napari_ulm.processing.clutter_kernels import subtract_rolling_mean

    out = np.empty((stop - start, rec.grid.size), _single(rec))
    t = start
    while t < stop:
        begin, end = rec.run_at(t)
        size, until = min(window, end - begin), min(stop, end)
        first, last = (min(max(f - size // 2, begin), end - size) for f in (t, until - 1))
        frames = _matrix(rec, first, last + size).view(np.float32)
        frames.flags.writeable = False  # One compiled version serves every source.
        part = out[t - start : until - start].view("f4")
        subtract_rolling_mean(frames, size, t - first, part)
        # Near the ends of a run the window is off centre, and drifting tissue would leak through.
        centre = np.arange(t, until) - size // 2
        offset = (centre - centre.clip(begin, end - size)).astype(np.float32)
        for rows, held in ((offset < 0, frames[:size]), (offset > 0, frames[-size:])):
            if rows.any():
                slope, bend = _drift(held)
                part[rows] -= offset[rows, None] * (slope + BEND_SHARE * offset[rows, None] * bend)
        t = until
    return out.reshape(-1, *rec.grid.shape)


def _drift(frames: Array) -> Array:
    """Return the slope and the bend of each pixel's best parabola, if many follow a line.

    Otherwise there is no tissue to drift, and taking lines off would only add ghosts of bubbles.
    """
    time = np.arange(len(frames)) - (len(frames) - 1) / 2
    shapes = np.array([time, time**2 - time.var()])
    fit = shapes / np.maximum((shapes**2).sum(axis=1, keepdims=True), 1e-9)
    slope, _ = drift = fit.astype(np.float32) @ (frames - frames[0])
    some = slice(None, None, len(slope) // 4096 | 1)
    variance = frames[:, some].var(axis=0, dtype=float)
    explained = np.square(slope[some], dtype=float) * time.var()
    # A tenth of the pixels of pure noise pass this.
    following = explained > 2.7 / (len(frames) - 1) * variance
    return np.asarray(drift * (following.sum() > 0.2 * np.count_nonzero(variance)))


def _svd_block(rec: Recording, remove: int | None, block: int, spans: list[Span], i: int) -> Array:
    start, stop = spans[i]
    first, last = _svd_window(rec, spans[i], block, remove)
    kept = svd.remove_tissue(_matrix(rec, first, last), remove, start - first, stop - first)
    return kept.reshape(-1, *rec.grid.shape)


def _svd_window(rec: Recording, span: Span, block: int, remove: int | None) -> Span:
    """Return the frames decomposed for `span`: a short last block borrows earlier frames."""
    begin, end = rec.run_at(span[0])
    if end - begin <= 2 * (remove or 4):
        # Little would be left of so short a run, and the decomposition needs no order in time.
        begin, end = 0, len(rec)
    first = max(min(span[0], end - block), begin)
    return first, min(first + block, end)


def _bandpass_block(
    rec: Recording, sections: Array, halo: int, zero_phase: bool, spans: list[Span], i: int
) -> Array:
    from napari_ulm.processing.clutter_kernels import filter_sections

    start, stop = spans[i]
    begin, end = rec.run_at(start)
    first = max(start - halo, begin)
    frames = _matrix(rec, first, min(stop + halo * zero_phase, end))
    # The filter passes no constant, so this starts it settled: still tissue does not ring.
    frames = frames - frames[0]
    for backward in (False, True)[: 1 + zero_phase]:
        filter_sections(frames.view(np.float32), sections, backward)
    return np.asarray(frames[start - first : stop - first].reshape(-1, *rec.grid.shape))


def _blocks(load: Any, spans: list[Span]) -> Blocks:
    return Blocks(load, [0, *(stop for _, stop in spans)])


def _matrix(rec: Recording, start: int, stop: int) -> Array:
    return np.ascontiguousarray(rec.read(start, stop), _single(rec)).reshape(stop - start, -1)


def _single(rec: Recording) -> np.dtype[Any]:
    return np.dtype(np.complex64 if rec.dtype.kind == "c" else np.float32)


def _check_memory(rec: Recording, frames: int, cure: str) -> None:
    if frames * rec.grid.size > MAX_BLOCK_VOXELS:
        raise UlmError(
            f"This filter would hold {frames} frames of {rec.grid.shape} at once, over the limit "
            f"of {MAX_BLOCK_VOXELS:,} voxels; {cure} or crop the recording."
        )
