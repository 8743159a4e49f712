"""Training data of the paper's kind: labelled bubbles, and clutter to mix them into."""

from dataclasses import dataclass

import numpy as np

from napari_ulm.data.errors import UlmError
from napari_ulm.data.progress import Progress, part, quiet, tracked
from napari_ulm.data.recording import Recording
from napari_ulm.networks.feed import ahead
from napari_ulm.processing.clutter import highpass_filter
from napari_ulm.processing.mixture import WINDOW, Mixture
from napari_ulm.processing.tank_labels import Labels, label_bubbles
from napari_ulm.simulation.bubble_scene import BubbleScene
from napari_ulm.simulation.phantom import make_phantom

FIRST_SEED = 1_000_000  # evaluation takes small seeds
STRIDES = (1, 2, 3)
PIECE = 32  # frames
MAX_VOXELS = 2**27  # about 5 GB


@dataclass(frozen=True)
class Pair:
    """At λ = 1 the median bubble's peak equals the clutter's root mean square."""

    mixture: Mixture
    labels: Labels

    @classmethod
    def of(cls, mixture: Mixture, progress: Progress = quiet) -> "Pair":
        labels = label_bubbles(mixture.bubbles, progress)
        peak = np.median(np.abs(mixture.bubbles[labels.target == 1]))
        if not mixture.clutter.any():
            raise UlmError("Nothing is left of the clutter after the high-pass; choose another.")
        return cls(mixture.scaled(float(mixture.clutter.std() / peak)), labels)


def random_mixing(rng: np.random.Generator) -> float:
    """Draw λ, mostly where detection is hard."""
    return float(np.exp(rng.uniform(np.log(1.5), np.log(6 if rng.random() < 0.7 else 40))))


def simulated_pairs(count: int, workers: int = 0, progress: Progress = quiet) -> list[Pair]:
    """Simulate a water tank and a head for each of `count` varied recordings."""
    seeds = range(FIRST_SEED, FIRST_SEED + count)
    pairs = ahead(_simulated_pair, seeds, workers)
    return [next(pairs) for _ in tracked(seeds, progress)]


def _simulated_pair(seed: int) -> Pair:
    rng = np.random.default_rng(seed)
    scene = BubbleScene(
        frames=PIECE,
        bubbles=int(rng.integers(6, 17)),
        tissue_motion=rng.uniform(0.3, 1.8),
        noise=rng.uniform(-5, 6),
        aberration=rng.uniform(0, 0.12),
    )
    made = make_phantom(seed, scene)
    return Pair.of(Mixture.of_channels(made.bubbles, made.clutter, made.probe, made.grid))


def recorded_pairs(tank: Recording, clutter: Recording, progress: Progress = quiet) -> list[Pair]:
    """Cut two unfiltered, beamformed recordings into pieces that share no frame.

    The pieces take every frame of the tank, every second or every third, in turn: that spreads
    speeds of about 1 voxel a frame over 1 to 3.
    """
    pairs: list[Pair] = []
    start, pieces = 0, list[tuple[slice, slice]]()
    for begin, end in clutter.chunks(PIECE):
        stride = STRIDES[len(pieces) % len(STRIDES)]
        stop = start + PIECE * stride
        if stop > len(tank) or (
            len(pieces) > 1 and len(pieces) * PIECE * tank.grid.size > MAX_VOXELS
        ):
            break
        if end - begin == PIECE:
            pieces.append((slice(start, stop, stride), slice(begin, end)))
            start = stop
    if len(pieces) < 2:
        raise UlmError(
            f"Training needs {3 * PIECE} frames of bubbles and {2 * PIECE} of clutter, and these "
            f"are {len(tank)} and {len(clutter)}; record for longer."
        )
    for n, (of_tank, of_clutter) in enumerate(pieces):
        mixture = Mixture.of_images(_filtered(tank, of_tank), _filtered(clutter, of_clutter))
        pairs.append(Pair.of(mixture, part(progress, n / len(pieces), (n + 1) / len(pieces))))
    return pairs


def _filtered(rec: Recording, frames: slice) -> Recording:
    coherence = None if rec.coherence_source is None else np.asarray(rec.coherence_source[frames])
    piece = rec.replace(array=np.asarray(rec.source[frames]), coherence=coherence, breaks=())
    return highpass_filter(piece, WINDOW)
