"""Plane-wave delay and sum with the coherence factor, from RF or IQ channels, in 2D and 3D."""

import math
from dataclasses import asdict
from functools import partial
from typing import Annotated

import numpy as np

from napari_ulm.data.errors import UlmError
from napari_ulm.data.frames import ArraySource, Blocks, Frames
from napari_ulm.data.grid import Array, Grid
from napari_ulm.data.provenance import step
from napari_ulm.data.recording import Recording
from napari_ulm.data.settings import Setting, checked
from napari_ulm.processing.clutter import highpass_filter
from napari_ulm.processing.probe import Probe, in_space
from napari_ulm.processing.threads import in_threads

VOXELS_A_TASK = 2048


@checked
def beamform(
    channels: ArraySource,
    probe: Probe,
    grid: Grid,
    frame_rate: float,
    highpass: Annotated[
        int | None, Setting("Frames whose mean is first subtracted, if any", "frames", ge=2)
    ] = None,
) -> Recording:
    """Return the lazy complex images of `channels` (t, element, sample), with their coherence.

    Real channels are RF and complex ones IQ.
    """
    from napari_ulm.processing.beamform_kernel import BATCH

    signals = channel_recording(channels, probe, grid, highpass)
    spans = signals.chunks(BATCH)
    both = Blocks(partial(_block, signals, probe, grid, spans), [0, *(stop for _, stop in spans)])
    shape = (len(signals), *grid.shape)
    return Recording(
        Frames(partial(_field, both, "das"), shape, np.complex64),
        grid.spacing,
        frame_rate,
        Frames(partial(_field, both, "coherence"), shape, np.float32),
        origin=grid.origin,
        history=(step("beamform", **asdict(probe), highpass=highpass),),
    )


def channel_recording(
    channels: ArraySource, probe: Probe, grid: Grid, highpass: int | None
) -> Recording:
    """Check `channels` against the probe and the grid; return them, high-passed if asked."""
    count = probe.rows * probe.columns
    if len(channels.shape) != 3 or channels.shape[1] != count:
        raise UlmError(
            f"Channels need axes (t, element, sample) with the probe's {count} elements, not shape "
            f"{tuple(channels.shape)}; transpose them or correct the probe."
        )
    if grid.ndim == 3 and probe.rows == 1:
        raise UlmError("A linear array cannot tell where in y an echo is; use a (z, x) grid.")
    # Depths from which an echo straight back is in the record; oblique ones come from less deep.
    deepest = (probe.start + channels.shape[2] / probe.sample_rate) * probe.sound_speed / 2000
    if not -grid.spacing[0] * grid.shape[0] < grid.origin[0] < deepest:
        raise UlmError(
            f"The channels end at a depth of {deepest:.3g} mm and the grid starts at "
            f"{grid.origin[0]:.3g} mm; check the grid, and the probe's start and sample rate."
        )
    signals = Recording(channels, 1.0, 1.0)
    return highpass_filter(signals, highpass) if highpass else signals


def delay_and_sum(channels: Array, probe: Probe, grid: Grid) -> tuple[Array, Array]:
    """Return the delayed channels' sum, and the power that it would have were they in phase.

    Both are (t, *grid), and are scaled as if each channel were divided by the number of elements.
    """
    from napari_ulm.processing.beamform_kernel import BATCH, sum_channels

    points = in_space(grid.to_mm(np.indices(grid.shape).reshape(grid.ndim, -1).T))
    voxels = np.column_stack([points, probe.outward(points)])
    elements = np.ascontiguousarray(probe.elements.T)
    rate = probe.sample_rate * 1000 / probe.sound_speed
    timing = (rate, probe.start * probe.sample_rate, 1 / probe.wavelength, probe.f_number)
    das = np.empty((len(channels), grid.size), np.complex64)
    energy = np.empty(das.shape, np.float32)
    iq = _aligned_zeros((channels.shape[1], channels.shape[2] + 1, 2, BATCH))

    def fill(frames: slice, first: int) -> None:
        own = slice(first, first + VOXELS_A_TASK)
        sums = [np.empty_like(whole[frames, own]) for whole in (das, energy)]
        sum_channels(iq, elements, voxels[own], timing, sums[0], sums[1])
        das[frames, own], energy[frames, own] = sums

    for frames in (slice(t, t + BATCH) for t in range(0, len(channels), BATCH)):
        batch = channels[frames]
        batch = batch if batch.dtype.kind == "c" else demodulate(batch, probe)
        for part, values in enumerate((batch.real, batch.imag)):
            iq[:, :-1, part, : len(batch)] = values.transpose(1, 2, 0)
        list(in_threads(partial(fill, frames, v) for v in range(0, grid.size, VOXELS_A_TASK)))
    return das.reshape(-1, *grid.shape), energy.reshape(-1, *grid.shape)


def coherence_factor(das: Array, energy: Array) -> Array:
    """Return the coherent share of the power across the aperture: 0..1, and 0 in silence."""
    share = np.divide(np.abs(das) ** 2, energy, np.zeros_like(energy), where=energy > 0)
    return np.asarray(np.minimum(share, 1, out=share))


def demodulate(rf: Array, probe: Probe) -> Array:
    """Return the complex envelope of RF signals (..., sample), which may be band-pass sampled."""
    from scipy import fft

    samples = rf.shape[-1]
    cycles = probe.frequency / probe.sample_rate
    # The band's mirror image lands here after mixing; the cut lies halfway to it.
    mirror = abs((2 * cycles + 0.5) % 1 - 0.5)
    if mirror < 0.02:
        raise UlmError(
            f"RF at {probe.frequency:g} MHz sampled at {probe.sample_rate:g} MHz overlaps its own "
            "alias; check both figures."
        )
    phase = cycles * np.arange(samples) + probe.frequency * probe.start
    cut = min(mirror, cycles * (probe.bandwidth or 200) / 100) / 2
    length = fft.next_fast_len(samples + int(4 / cut))
    spectra = fft.fft(rf.astype("f") * np.exp(-2j * np.pi * phase).astype("F"), length)
    spectra *= (2 / (1 + (fft.fftfreq(length) / cut) ** 10)).astype("f")
    return np.asarray(fft.ifft(spectra, overwrite_x=True)[..., :samples])


def _aligned_zeros(shape: tuple[int, ...]) -> Array:
    """Return float32 zeros that start on a cache line, so that no vector straddles two."""
    room = np.zeros(math.prod(shape) + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


def _block(
    signals: Recording, probe: Probe, grid: Grid, spans: list[tuple[int, int]], index: int
) -> Array:
    das, energy = delay_and_sum(signals.read(*spans[index]), probe, grid)
    both = np.empty(das.shape, [("das", np.complex64), ("coherence", np.float32)])
    both["das"], both["coherence"] = das, coherence_factor(das, energy)
    return both


def _field(both: Blocks, name: str, start: int, stop: int) -> Array:
    return np.ascontiguousarray(both(start, stop)[name])
