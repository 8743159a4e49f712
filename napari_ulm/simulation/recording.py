"""A contrast recording simulated from its channel signals, with the bubbles' true tracks."""

from dataclasses import asdict, dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from napari_ulm.data.frames import Blocks, Frames
from napari_ulm.data.grid import Array
from napari_ulm.data.progress import Progress, quiet, tracked
from napari_ulm.data.provenance import step
from napari_ulm.data.recording import Recording
from napari_ulm.data.settings import Setting, checked
from napari_ulm.simulation import bubble_scene as kinds
from napari_ulm.simulation.bubble_scene import BubbleScene

Mixing = Annotated[
    float,
    Setting(
        "A bubble's peak over the clutter left by the high-pass", ge=0, le=1e6, label="mixing λ"
    ),
]


@dataclass(frozen=True)
class SimulatedRecording:
    """Unfiltered complex frames, whose coherence is that of the high-passed channels; tracks."""

    recording: Recording
    truth: pd.DataFrame


@checked
def simulate_recording(
    seed: Annotated[int, Setting("The same seed gives the same recording", ge=0)] = 0,
    probe: kinds.ProbeKind = BubbleScene.probe,
    size: kinds.Size = BubbleScene.size,
    frames: kinds.Length = BubbleScene.frames,
    bubbles: kinds.Count = BubbleScene.bubbles,
    vessels: kinds.Vessels = BubbleScene.vessels,
    mixing: Mixing = 4.0,
    slowest: kinds.Slowest = BubbleScene.slowest,
    fastest: kinds.Fastest = BubbleScene.fastest,
    tissue_motion: kinds.Motion = BubbleScene.tissue_motion,
    noise: kinds.Noise = BubbleScene.noise,
    aberration: kinds.Aberration = BubbleScene.aberration,
    attenuation: kinds.Attenuation = BubbleScene.attenuation,
    progress: Progress = quiet,
) -> SimulatedRecording:
    """Simulate bubbles in moving tissue behind a skull, mixed before beamforming."""
    scene = BubbleScene(
        *(probe, size, frames, bubbles, vessels, slowest, fastest),
        *(tissue_motion, noise, aberration, attenuation),
    )
    progress(0.0)
    from napari_ulm.processing.beamform import beamform, delay_and_sum
    from napari_ulm.processing.mixture import WINDOW
    from napari_ulm.simulation.phantom import FRAME_RATE, make_phantom

    phantom = make_phantom(seed, scene)
    grid, edges = phantom.grid, [*range(0, frames, 32), frames]

    def mix(block: int) -> Array:
        span = slice(edges[block], edges[block + 1])
        return np.asarray(mixing * phantom.bubbles[span] + phantom.clutter[span])

    channels = Frames(Blocks(mix, edges, keep=3), phantom.clutter.shape, np.complex64)
    filtered = beamform(channels, phantom.probe, grid, FRAME_RATE, WINDOW).coherence_source
    assert filtered is not None
    images = np.empty((frames, *grid.shape), np.complex64)
    coherence = np.empty(images.shape, np.float32)
    for start in tracked(edges[:-1], progress):
        span = slice(start, start + 32)
        images[span] = delay_and_sum(channels[span], phantom.probe, grid)[0]
        coherence[span] = filtered[span]
    history = (step("simulate_recording", seed=seed, mixing=mixing, **asdict(scene)),)
    phantom.truth.attrs["history"] = history
    rec = Recording(
        images, grid.spacing, FRAME_RATE, coherence, origin=grid.origin, history=history
    )
    return SimulatedRecording(rec, phantom.truth)
