"""Masks: a Labels layer holds one frame, and each stroke of napari's tools goes to the file."""

from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from napari_ulm.annotation import Annotations
from napari_ulm.annotation.exchange import export_mask
from napari_ulm.annotation.masks import Mask, masks, seed_mask
from napari_ulm.data.errors import UlmError
from napari_ulm.data.progress import Progress
from napari_ulm.data.recording import Recording
from napari_ulm.gui.annotate.inputs import OWN, frames_of, is_network_output
from napari_ulm.gui.annotate.session import Session
from napari_ulm.gui.dock import row
from napari_ulm.gui.forms import Form, column, narrow_combo, note
from napari_ulm.gui.layers import placement, show
from napari_ulm.gui.picker import LayerPicker


class Painting(QWidget):
    """`prepare(layer)` gives a new mask layer its keys."""

    def __init__(self, session: Session, prepare: Callable[[Any], object]) -> None:
        super().__init__()
        self._session, self._prepare, dock = session, prepare, session.dock
        self.layer: Any = None
        self._offered: Any = None
        self._shown: tuple[Mask, int, np.ndarray] | None = None
        tip = "The bubble network's output, a vessel map, or a mask that was exported"
        self.source = LayerPicker(dock, "Seed from", tip, frames_of)
        self.form = Form(seed_mask)
        self.which = narrow_combo("The mask to paint or export")
        self.which.activated.connect(lambda: dock.attempt(self._paint))
        buttons = [
            dock.button(
                "Seed mask",
                "Set the mask where the image is above the cut; painted voxels stay as they are",
                self._seed,
                self._source,
            ),
            dock.button("Paint", "Show the mask and take up the brush", self._paint, self._mask),
            dock.button("Export mask…", "Save as OME-Zarr or TIFF", self._export, self._mask),
        ]
        hint = note("On the mask layer: P brush, E eraser, F fill, [ and ] size, Ctrl+Z undo.")
        layout = column(self)
        for widget in (self.source, self.form, self.which, row(*buttons), hint):
            layout.addWidget(widget)
        self.which.hide()
        self._after = QTimer(self, singleShot=True, interval=0)
        self._after.timeout.connect(self._save_and_show)
        session.switched.connect(self._remove)
        session.edited.connect(self._on_edit)
        session.moved.connect(self._on_move)
        dock.refreshed.connect(self._offer_newest_output)
        dock.on_close(self._remove)

    def _offer_newest_output(self) -> None:
        newest = next(filter(is_network_output, self.source.choices), None)
        if newest is not self._offered:
            self._offered = newest
            self.source.choose(newest)

    def _source(self) -> Recording:
        if not self._session.notes or self.source.layer is None:
            raise UlmError("There is no image to seed a mask from; make one in Process first.")
        return frames_of(self.source.layer)

    def _mask(self) -> Mask:
        mask = masks(self._session.notes).get(self.which.currentText())
        if mask is None:
            raise UlmError("There is no mask yet; seed one first.")
        return mask

    def _seed(self) -> None:
        session, source, settings = self._session, self._source(), self.form.values()
        name = "vessels" if len(source) == 1 else "bubbles"

        def task(notes: Annotations, progress: Progress) -> None:
            seed_mask(notes, name, source, **settings, progress=progress)

        def done(_: None) -> None:
            session.changed()
            self.which.setCurrentText(name)
            self._paint()

        session.dock.run("Seeding the mask", session.work(task), done)

    def _export(self) -> None:
        session, name = self._session, self._mask().name
        kinds = "OME-Zarr (*.zarr);;TIFF (*.tif)"
        if path := session.dock.ask_save_path("Export the mask", f"{name}.ome.zarr", kinds):
            session.run(
                "Exporting the mask",
                lambda notes, progress: export_mask(masks(notes)[name], path, progress),
                lambda _: f"Saved {path.name}.",
            )

    def _paint(self) -> None:
        mask = self._mask()
        self._remove()
        options = {**placement(mask.grid), "name": f"{mask.name} mask", "opacity": 0.55}
        options |= {"metadata": {OWN: True}, "colormap": {None: "#ff9f1c", 0: "transparent"}}
        data = np.zeros(mask.grid.shape, np.uint8)
        self.layer = show(self._session.viewer, (data, options, "labels"))
        self.layer.brush_size, self.layer.mode = 3, "paint"
        self.layer.n_edit_dimensions = mask.grid.ndim
        self.layer.events.paint.connect(self._on_stroke)
        self._prepare(self.layer)
        # The brush works on the slice, so the image should show that slice.
        self._session.dock.stage.project(False)
        self._draw(mask)

    def _draw(self, mask: Mask) -> None:
        frame = self._session.frame if mask.frames > 1 else 0
        self._shown = mask, frame, mask.read(frame)
        if not np.array_equal(self.layer.data, self._shown[2]):
            self.layer.data[...] = self._shown[2]
            self.layer.refresh(extent=False)

    def _save(self) -> bool:
        """Store what has been painted since the frame was drawn; say whether there was any."""
        if self._shown is None:
            return False
        mask, frame, stored = self._shown
        painted = np.asarray(self.layer.data) != 0
        if (changed := np.nonzero(painted != stored))[0].size:
            self._shown = mask, frame, painted
            with self._session.dock.guarded():
                mask.paint(frame, changed, painted[changed])
        return bool(changed[0].size)

    def _on_stroke(self) -> None:
        # napari announces a stroke after it, but a single dab before it.
        self._save_and_show()
        self._after.start()

    def _save_and_show(self) -> None:
        if self._save():
            self._session.changed(None)

    def _on_move(self) -> None:
        if self._shown is not None and self._shown[0].frames > 1:
            self._save()
            with self._session.dock.guarded():
                self._draw(self._shown[0])

    def _on_edit(self) -> None:
        if not self._session.is_open:
            return
        names = list(found := masks(self._session.notes))
        if names != [self.which.itemText(i) for i in range(self.which.count())]:
            self.which.clear()
            self.which.addItems(names)
            self.which.setVisible(len(names) > 1)
        if self._shown is not None:
            if self._shown[0].name in found and self.layer in self._session.viewer.layers:
                self._save()
                self._draw(self._shown[0])
            else:
                self._remove()

    def _remove(self) -> None:
        layer, self.layer, self._shown = self.layer, None, None
        if layer is not None and layer in self._session.viewer.layers:
            self._session.viewer.layers.remove(layer)
