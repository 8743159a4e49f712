"""The first half of the chain, frames to points, in parts that can run anywhere in any order."""

from dataclasses import dataclass

import pandas as pd

from napari_ulm.data.grid import Array
from napari_ulm.data.progress import Progress, quiet
from napari_ulm.data.recording import Recording
from napari_ulm.pipeline.settings import FILTERS, Settings
from napari_ulm.processing.doppler import PowerMeter
from napari_ulm.processing.localize import STRETCH, localize

# A part is what a killed run loses: seconds of work.
PART_VOXELS = 2**25

Span = tuple[int, int]


@dataclass(frozen=True)
class Part:
    """The bubbles of the frames up to `stop`, and the sum of those frames' filtered power."""

    stop: int
    points: pd.DataFrame
    power: Array


def without_clutter(rec: Recording, settings: Settings) -> Recording:
    """Apply the clutter filters of `settings`, lazily. A network's output has none left."""
    for name in () if rec.is_enhanced else settings.filters:
        if name != "enhance":
            rec = FILTERS[name](rec, **settings[name])
    return rec


class Chain:
    """A recording with its settings. A network's output is not filtered again."""

    def __init__(self, rec: Recording, settings: Settings) -> None:
        self.settings = settings
        self._filters = () if rec.is_enhanced else settings.filters
        self.filtered = without_clutter(rec, settings)
        self.history = self.enhanced(self.filtered).history

    def spans(self) -> list[Span]:
        """Return the frames of each part, cut between SVD blocks so that none is done twice."""
        rec = self.filtered
        block = self.settings["svd"]["block"] if "svd" in self._filters else STRETCH
        spans: list[Span] = []
        for start, stop in rec.chunks(block):
            if spans and (stop - spans[-1][0]) * rec.grid.size <= PART_VOXELS:
                start = spans.pop()[0]
            spans.append((start, stop))
        return spans

    def part(self, span: Span, progress: Progress = quiet) -> Part:
        """Filter and localise the frames of `span`."""
        meter = PowerMeter(self.filtered, *span)
        rec, options = self.enhanced(meter.recording()), self.settings["localize"]
        points = localize(rec, **options, start=span[0], stop=span[1], progress=progress)
        return Part(span[1], points, meter.total())

    def enhanced(self, rec: Recording) -> Recording:
        """Return filtered frames as they are localised: through the network, if it is on."""
        wanted = "enhance" in self._filters
        return FILTERS["enhance"](rec, **self.settings["enhance"]) if wanted else rec
