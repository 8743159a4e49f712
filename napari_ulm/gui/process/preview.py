"""Filters, localises and links just the frames up to the one on screen, as settings change."""

from dataclasses import replace

from napari_ulm.data.progress import Progress
from napari_ulm.data.recording import Recording
from napari_ulm.data.table import between
from napari_ulm.gui.items import Table
from napari_ulm.gui.process.lineage import Input
from napari_ulm.gui.process.steps import Results, linked
from napari_ulm.pipeline.parts import Chain
from napari_ulm.pipeline.settings import Settings
from napari_ulm.processing.localize import localize

FRAMES = 12
KEYS = ("preview frames", "preview bubbles", "preview tracks")


class Preview:
    """Keeps the last lazy recording, whose computed blocks then serve the next preview too."""

    def __init__(self) -> None:
        self._last: tuple[object, Recording] | None = None

    def work(self, source: Input, settings: Settings, frame: int, progress: Progress) -> Results:
        start = max(frame + 1 - max(FRAMES, settings["link"]["min_length"] + 2), 0)
        if isinstance(source.item, Table):
            points = replace(source.points, rows=between(source.points.rows, start, frame + 1))
        else:
            rec = source.recording
            recipe = source.root, rec.history, [(n, settings[n]) for n in settings.filters]
            if self._last is None or self._last[0] != recipe:
                chain = Chain(rec, settings)
                lazy = chain.enhanced(chain.filtered)
                yield from self._show(source, lazy, KEYS[0], frame)
                self._last = recipe, lazy
            options = settings["localize"]
            found = localize(
                self._last[1], **options, start=start, stop=frame + 1, progress=progress
            )
            points = Table(found, rec.frame_rate, rec.grid)
            yield from self._show(source, points, KEYS[1], frame)
            yield f"Preview: {int((found['frame'] == frame).sum())} bubbles in this frame."
        tracks = linked(points, settings, progress) if len(points.rows) else points
        yield from self._show(source, tracks, KEYS[2], frame)

    def _show(self, source: Input, item: Recording | Table, key: str, frame: int) -> Results:
        # As the last step of all, so that every stage works on its source and not on it.
        result = replace(source, step="preview").result(item, key, frame)
        result.layer[1]["name"] = key
        yield replace(result, key=key, select=False)
