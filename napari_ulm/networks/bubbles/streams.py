"""A recording streamed through a bubble network in blocks, with the result of one pass."""

import weakref
from collections.abc import Callable
from copy import deepcopy
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from napari_ulm.data.errors import UlmError
from napari_ulm.data.frames import Blocks
from napari_ulm.data.grid import Array
from napari_ulm.data.recording import Recording
from napari_ulm.networks.bubbles.cellnet import HALO_CELLS, HALO_FRAMES, CellNet
from napari_ulm.networks.bubbles.features import front_end
from napari_ulm.networks.bubbles.models import Loaded
from napari_ulm.networks.bubbles.patches import CUT, PATCH, Standard, blend_patches, patch_starts
from napari_ulm.networks.bubbles.profile import Profile, measure_profile
from napari_ulm.networks.bubbles.stages import Stage
from napari_ulm.networks.bubbles.votes import CROWD_FRAMES, draw_votes
from napari_ulm.networks.memory import Runner

BLOCK_VOXELS = 2**24
BLOCK_FRAMES = (8, 128)
SAMPLE_VOXELS = 2**20  # in each of three stretches


def sample_spans(rec: Recording) -> list[tuple[int, int]]:
    """Return up to three stretches, spread over the recording, in which to measure it."""
    length = int(np.clip(SAMPLE_VOXELS // rec.grid.size, 3, 32))
    if len(rec) <= 3 * length:
        return [(0, len(rec))]
    starts = (len(rec) * sixth // 6 - length // 2 for sixth in (1, 3, 5))
    return [(start, start + length) for start in starts]


def recording_profile(rec: Recording) -> Profile:
    return measure_profile(np.concatenate([rec.read(*span) for span in sample_spans(rec)]))


def feature_reader(rec: Recording, model: Loaded, kept: int = 0) -> Callable[[int, int], Array]:
    """Return the `read` of a default model's features, for spans that cross no break.

    The next read may write over them.
    """
    assert isinstance(model.network, CellNet)
    # A copy, since the network may move to a GPU or be trained.
    profile, judge = recording_profile(rec), deepcopy(model.network.trails).cpu()

    @lru_cache(1)
    def run(begin: int, end: int) -> Stage:
        shape = end - begin, *rec.grid.shape
        return front_end(lambda a, b: rec.read(begin + a, begin + b), shape, profile, judge, kept)

    def read(start: int, stop: int) -> Array:
        begin, end = rec.run_at(start)
        return run(begin, end).read("features", start - begin, stop - begin)

    return read


def recording_standard(rec: Recording) -> Standard:
    parts = [complex_and_coherence(rec, *span) for span in sample_spans(rec)]
    return Standard.of(*(np.concatenate(part) for part in zip(*parts, strict=True)))


def complex_and_coherence(rec: Recording, start: int, stop: int) -> tuple[Array, Array]:
    if rec.coherence_source is None or rec.dtype.kind != "c":
        raise UlmError(
            "The 4D U-Net needs complex volumes with their coherence factor; use the default model."
        )
    return rec.read(start, stop), rec.replace(array=rec.coherence_source).read(start, stop)


def context(rec: Recording, start: int, stop: int, halo: int) -> tuple[int, int, slice]:
    """Widen frames `start:stop` by `halo`, but not across a break; say where they are in that."""
    begin, end = rec.run_at(start)
    first = max(start - halo, begin)
    return first, min(stop + halo, end), slice(start - first, stop - first)


class Enhancer:
    """The `read` of an enhanced recording."""

    def __init__(self, rec: Recording, model: Loaded) -> None:
        self._rec, self._model = rec, model
        size = int(np.clip(BLOCK_VOXELS // rec.grid.size, *BLOCK_FRAMES))
        if model.info["model"] == "unet4d":
            complex_and_coherence(rec, 0, 0)  # refuse at once what cannot be read later
            size, block = max(size // 4, PATCH[0]), Enhancer._from_patches
            self._run = Runner(model.network, range(1), 0)
        else:
            block = Enhancer._from_votes
            self._run = Runner(model.network, range(2, 2 + rec.grid.ndim), HALO_CELLS)
        self._edges = [0, *(stop for _, stop in rec.chunks(size))]
        # With no cycle, the front end's gigabyte is freed as soon as the recording is.
        weak_self: Any = weakref.proxy(self)
        self._blocks = Blocks(partial(block, weak_self), self._edges)
        # The end of the last block's votes, which is the start of the next one's.
        self._carried: tuple[int, Tensor] | None = None

    def __call__(self, start: int, stop: int) -> Array:
        return self._blocks(start, stop)

    def __reduce__(self) -> tuple[Any, ...]:
        return Enhancer, (self._rec, self._model)

    @cached_property
    def _features(self) -> Callable[[int, int], Array]:
        return feature_reader(self._rec, self._model, 2 * HALO_FRAMES)

    @cached_property
    def _standard(self) -> Standard:
        return recording_standard(self._rec)

    def _from_votes(self, index: int) -> Array:
        start, stop = self._edges[index : index + 2]
        first, last, own = context(self._rec, start, stop, CROWD_FRAMES)
        parts = [self._carried[1]] if self._carried and self._carried[0] == index else []
        if (missing := first + sum(map(len, parts))) < last:
            low, high, wanted = context(self._rec, missing, last, HALO_FRAMES)
            parts.append(self._run(torch.from_numpy(self._features(low, high)), wanted))
        votes = torch.cat(parts)
        shared = votes[max(own.stop - CROWD_FRAMES, 0) :].clone()
        self._carried = (index + 1, shared) if last > stop else None
        return draw_votes(votes, self._rec.grid.shape, own)

    def _from_patches(self, index: int) -> Array:
        start, stop = self._edges[index : index + 2]
        begin, end = self._rec.run_at(start)
        starts = (begin + t for t in patch_starts(end - begin, 0))
        times = [t for t in starts if start - PATCH[0] < t < stop]
        first = max(times[0] - 1, begin)  # one more frame, for the first phase step
        read = complex_and_coherence(self._rec, first, min(times[-1] + PATCH[0], end))
        channels = self._standard.channels(*read)
        blended = blend_patches(self._run, channels, [t - first for t in times])
        own = blended[start - first : stop - first]
        return np.asarray(own / (own + (1 - own) * (CUT / (1 - CUT))))  # moves CUT to 0.5
