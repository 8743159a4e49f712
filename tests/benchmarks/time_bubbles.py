"""Bubble enhancement against the paper's method, and beamforming against PyMUST."""

from functools import cache, partial

import numpy as np
import torch
import torch.nn.functional as F

import napari_ulm as ulm
from napari_ulm.io.recordings import write_recording
from napari_ulm.networks.bubbles.models import load_model
from napari_ulm.networks.bubbles.patches import Standard, blend_patches
from napari_ulm.networks.bubbles.unet4d import Conv4d
from napari_ulm.processing.probe import in_space
from tests.benchmarks.harness import Case, cli
from tests.processing.spots import drifting, noise, render


def tap_by_tap(layer, x):
    """The paper's equation 5: a conv3d for each frame and time tap."""
    frames, taps = x.unbind(1), [tap.contiguous() for tap in layer.weight.unbind(2)]
    outputs = [F.conv3d(frame, taps[1], layer.bias, padding=1) for frame in frames]
    for t in range(1, len(frames)):
        outputs[t] += F.conv3d(frames[t - 1], taps[0], padding=1)
        outputs[t - 1] += F.conv3d(frames[t], taps[2], padding=1)
    return torch.stack(outputs, 1)


def papers_method(frames, coherence):
    """Eight frames in batches of 8 patches, which is enough for conv3d to take its fast path."""
    network = load_model("unet4d", 3).network
    for layer in network.modules():
        if isinstance(layer, Conv4d):
            layer.forward = partial(tap_by_tap, layer)
    with torch.no_grad():
        return blend_patches(
            network, Standard.of(frames, coherence).channels(frames, coherence), [0]
        )


def recording(shape, frames):
    bubbles = render(drifting(shape, frames, 40, margin=2, speed=1), shape, 4, 5)
    return ulm.Recording(bubbles + noise(bubbles.shape, kind=complex), 0.385, 1000)


def enhancing(folder):
    rec = recording((64, 64, 64), 128)
    first = rec.read(0, 8)
    paper = partial(papers_method, first, abs(first) ** 2 / 100)
    for frames in (16, 128):
        part = rec.replace(array=rec.read(0, frames))
        ours = partial(lambda part: ulm.enhance_bubbles(part).read(), part)
        work = f"Enhance {frames} volumes of 64³"
        yield Case(work, "API", ours, "paper's method", paper, 6, peer_share=8 / frames, repeats=2)
    flat = recording((78, 118), 800)
    yield Case(
        "Enhance 800 frames of 78 × 118", "API", lambda: ulm.enhance_bubbles(flat).read(), repeats=1
    )
    write_recording(flat, folder / "scan.zarr")
    outputs = (folder / f"{n}.zarr" for n in range(99))
    yield Case(
        "High-pass, enhance and store 800 frames of 78 × 118",
        "CLI",
        lambda: cli("enhance", folder / "scan.zarr", next(outputs))(),
        repeats=1,
    )


def pymust_matrix(probe, grid, samples):
    import pymust

    param = pymust.utils.Param()
    param.fc, param.fs, param.c = probe.frequency * 1e6, probe.sample_rate * 1e6, probe.sound_speed
    param.t0, param.pitch = np.array([probe.start * 1e-6]), probe.pitch / 1000
    param.width = param.height = param.pitch * 0.9
    count = param.Nelements = probe.rows * probe.columns
    z, y, x = (
        in_space(grid.to_mm(np.indices(grid.shape).reshape(grid.ndim, -1).T)).T[..., None] / 1000
    )
    shape, delays = 1j * np.array([samples, count]), np.zeros((1, count))
    if grid.ndim == 2:
        param.fnumber = probe.f_number
        return pymust.dasmtx(shape, x, z, delays, param).tocsr()
    param.elements, param.fnumber = probe.elements.T[::-1] / 1000, np.zeros(2)
    return pymust.dasmtx3(shape, x, y, z, delays, param).tocsr()


def beamforming():
    matrix = (
        ulm.Probe(32, 0.77, 2, 3, rows=32, start=36),
        ulm.Grid((8, 32, 32), 0.385, (32, -6, -6)),
    )
    linear = ulm.Probe(128, 0.1, 15, 15, f_number=1.2), ulm.Grid((156, 236), 0.05, (2, -5.9))
    for (probe, grid), samples, frames, ratio in ((matrix, 60, 64, 5), (linear, 220, 256, 2.5)):
        iq = noise((frames, probe.rows * probe.columns, samples), kind=complex)
        columns = np.ascontiguousarray(iq.reshape(frames, -1).T)
        # PyMUST's matrix is built in the warm-up run, and it computes no coherence factor.
        built = cache(partial(pymust_matrix, probe, grid, samples))
        yield Case(
            f"Beamform {frames} frames of {' × '.join(map(str, grid.shape))}, with coherence",
            "API",
            partial(lambda *given: ulm.beamform(*given, 1000).read(), iq, probe, grid),
            "PyMUST, matrix built",
            partial(lambda built, columns: built() @ columns, built, columns),
            ratio,
            repeats=2,
        )


def cases(folder):
    yield from enhancing(folder)
    yield from beamforming()
