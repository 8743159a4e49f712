"""Checks a reconstruction with no truth: the first part of the tracks against the rest."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QWidget

from napari_ulm.data.errors import UlmError
from napari_ulm.data.progress import Progress
from napari_ulm.data.settings import CheckedFields
from napari_ulm.gui.dock import why_not
from napari_ulm.gui.forms import Form, column, note
from napari_ulm.gui.items import ITEM, Table
from napari_ulm.gui.layers import show
from napari_ulm.gui.process.lineage import Input, Result
from napari_ulm.gui.process.steps import VesselOptions, reconstruct
from napari_ulm.gui.sources import item_of, table_of
from napari_ulm.gui.stage import go_to_frame
from napari_ulm.pipeline.settings import Settings
from napari_ulm.processing.projection import project_tracks
from napari_ulm.studies.hold_out import CAVEAT, FirstPart, split_frames

if TYPE_CHECKING:
    from napari_ulm.gui.compare.dock import CompareDock


@dataclass(frozen=True)
class Split(CheckedFields):
    first_part: FirstPart = 0.25


class HoldOutPanel(QWidget):
    def __init__(self, dock: "CompareDock") -> None:
        super().__init__()
        self._dock = dock
        self.split, self.options = Form(Split), Form(VesselOptions, skip=("frames",))
        tip = "Reconstruct from the first part of the tracks, and overlay that on the rest"
        button = dock.button("Hold out", tip, self._run, self._source)
        layout = column(self)
        for widget in (dock.hint(self._source), self.split, self.options, button, note(CAVEAT)):
            layout.addWidget(widget)

    def _source(self) -> Input:
        """Return the tracks chosen as the result, or behind it."""
        layer = self._dock.result.layer
        if layer is None or why_not(lambda: table_of(layer, linked=True)):
            raise UlmError("Choose tracks, or vessels made from them, as the Result.")
        return replace(Input.of(layer, "map"), item=table_of(layer))

    def _run(self) -> None:
        source, settings = self._source(), self.options.values()
        first_part, slab = Split(**self.split.values()).first_part, settings.pop("slab")
        table = source.tracks
        shown = next((x for x in self._dock.reference.choices if item_of(x) is table), None)

        def work(progress: Progress) -> tuple[Result, Result | None]:
            rows = project_tracks(table.rows, slab)
            flat = table if rows is table.rows else Table(rows, table.frame_rate)
            options = VesselOptions(frames=split_frames(rows, first_part), **settings)
            made = list(reconstruct(replace(source, item=flat), Settings(), options, 0, progress))
            assert isinstance(made[0], Result)
            held = source.result(made[0].layer[1]["metadata"][ITEM], "held-out vessels", 0)
            # The overlay's reference is a layer, and another plugin's is read anew each time.
            own = flat is table and shown is not None
            return held, None if own else source.result(flat, "reference tracks", 0)

        def done(results: tuple[Result, Result | None]) -> None:
            dock, (held, tracks) = self._dock, results
            reference = shown if tracks is None else show(dock.viewer, tracks.layer, key=tracks.key)
            layer = show(dock.viewer, held.layer, key=held.key)
            go_to_frame(dock.viewer, len(layer.metadata[ITEM]) - 1, table.frame_rate, 2)
            dock.options.set(reference_frames=None)
            dock.compare_layers(layer, reference)

        self._dock.run("Holding out", work, done)
