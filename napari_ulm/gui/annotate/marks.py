"""The Points layer that shows the current frame's labels, and passes napari's own edits on."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from napari.utils.colormaps.standardize_color import transform_color
from qtpy.QtCore import QTimer

from napari_ulm.annotation.regions import Region, reviewed
from napari_ulm.annotation.schema import STATES
from napari_ulm.annotation.tracks import place_label
from napari_ulm.data.grid import Array
from napari_ulm.data.table import positions
from napari_ulm.gui.annotate.session import Session
from napari_ulm.gui.annotate.style import BOX, COLOURS, REVIEWED, TRAIL
from napari_ulm.gui.layers import placement, show

TRAIL_FRAMES = 30
DOTS_A_SIDE = 16

_KINDS = [*STATES, TRAIL, REVIEWED, BOX]
_RGBA = transform_color([COLOURS[kind] for kind in _KINDS])
_SIZES = np.array(
    [{"rejected": 0.5, "faint": 0.7}.get(k, 1.0 if k in STATES else 0.16) for k in _KINDS]
)


class Marks:
    """The layer's rows are `labels`, then dots: the selected track's path and region outlines."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.layer: Any = None
        self.labels = pd.DataFrame()
        self.box: Array | None = None
        """Two corners, in mm, of the box that the user drew."""
        self.regions: list[Region] = []
        self._drawn = np.empty((0, 2))
        self._kinds = np.empty(0, int)
        self._drawing = False
        session.switched.connect(self._on_switch)
        session.edited.connect(self._on_edit)
        session.moved.connect(self.draw)
        session.picked.connect(self.draw)
        session.dock.listen(session.viewer.layers.events.removed, self._on_removed)
        session.dock.on_close(self._remove)

    def draw(self) -> None:
        """Make the layer agree with the file."""
        if self.layer is None or self._drawing:
            return
        self._drawing = True
        try:
            with self.session.dock.guarded():
                self._draw()
        finally:
            self._drawing = False

    def index(self) -> Array:
        """Return the voxel positions of `labels`."""
        return self._drawn[: len(self.labels)]

    def _draw(self) -> None:
        session, notes = self.session, self.session.notes
        frame = session.frame
        labels = notes.table(frame, frame + 1, states=STATES, details=["id", "track", "state"])
        self.labels = labels
        parts = [notes.grid.to_index(positions(labels))]
        kinds = [_KINDS.index(state) for state in labels["state"].tolist()]
        for kind, dots in self._dots():
            parts.append(dots)
            kinds += [_KINDS.index(kind)] * len(dots)
        # A point beyond the outermost voxel's centre would shift the viewer's slider steps.
        data = np.clip(np.concatenate(parts), 0, np.array(notes.grid.shape) - 1)
        ids, tracks = labels["id"].to_numpy(), labels["track"].to_numpy()
        rows = np.flatnonzero(np.isin(ids, session.ids))
        rows = rows if len(rows) else np.flatnonzero(tracks == session.track)
        if not (np.array_equal(data, self.layer.data) and np.array_equal(kinds, self._kinds)):
            self._drawn, self._kinds = data, np.array(kinds, int)
            self._fill()
        if set(rows.tolist()) != set(self.layer.selected_data):
            self.layer.selected_data = rows.tolist()
        self._select(rows)

    def _fill(self) -> None:
        layer, kinds = self.layer, self._kinds
        layer.selected_data.clear()
        layer.data = self._drawn.copy()
        if len(kinds):
            layer.size[:] = _SIZES[kinds] * self._size
            layer.border_color[:] = _RGBA[kinds]
            layer.face_color[:] = _RGBA[kinds] * (kinds >= len(STATES))[:, None]
            layer.symbol = np.where(kinds == STATES.index("rejected"), "x", "disc")

    def _dots(self) -> list[tuple[str, Array]]:
        session, notes = self.session, self.session.notes
        frame, dots = session.frame, []
        if session.track is not None:
            span = max(frame - TRAIL_FRAMES, 0), frame + TRAIL_FRAMES
            path = notes.table(*span, tracks=session.track, details=[])
            elsewhere = positions(path)[path["frame"].to_numpy() != frame]
            dots.append((TRAIL, notes.grid.to_index(elsewhere)))
        boxes = [(REVIEWED, np.array(r[2:])) for r in self.regions if r.start <= frame < r.stop]
        boxes += [] if self.box is None else [(BOX, self.box)]
        return dots + [(kind, self._outline(corners)) for kind, corners in boxes]

    def _outline(self, corners: Array) -> Array:
        """Return dots around a box, on the slice that is on screen."""
        grid, dims = self.session.notes.grid, self.session.viewer.dims
        low, high = np.sort(grid.to_index(corners), axis=0)
        across, down = self.session.axes(dims.order[-2:])
        if min(across, down) < 0:
            return np.empty((0, grid.ndim))
        along, ends = np.linspace(0, 1, DOTS_A_SIDE), np.repeat([0, 1], DOTS_A_SIDE)
        dots = np.tile(
            np.clip(grid.to_index(dims.point[-grid.ndim :]), low, high), (len(ends) * 2, 1)
        )
        for axis, share in ((across, np.r_[along, along, ends]), (down, np.r_[ends, along, along])):
            dots[:, axis] = low[axis] + share * (high[axis] - low[axis])
        return dots

    def _select(self, rows: Array) -> None:
        session = self.session
        track = int(self.labels["track"].iloc[rows[0]]) if len(rows) else session.track
        session.select(self.labels["id"].to_numpy()[rows].tolist(), track)

    def _on_switch(self) -> None:
        self._remove()
        self.box, self.regions, self._kinds = None, [], np.empty(0, int)
        if not self.session.is_open:
            return
        grid = self.session.notes.grid
        self._size = max(5.0, max(grid.shape) / 45)
        options = {
            **placement(grid),
            "name": "labels",
            "ndim": grid.ndim,
            "size": self._size,
            "face_color": "transparent",
            "border_width": 0.1,
            "projection_mode": "all",
            "blending": "translucent_no_depth",
            "metadata": {},
        }
        self.layer = show(self.session.viewer, (None, options, "points"))
        self.layer.events.data.connect(self._on_napari_edit)
        self.layer.selected_data.events.items_changed.connect(self._on_napari_selection)

    def _on_edit(self) -> None:
        if self.layer is not None:
            self.regions = reviewed(self.session.notes)
            self.draw()

    def _on_removed(self) -> None:
        if self.layer is not None and self.layer not in self.session.viewer.layers:
            self.session.stop()
            self.session.dock.say(
                "The labels are safe in their file; Open labels shows them again."
            )

    def _remove(self) -> None:
        layer, self.layer = self.layer, None
        if layer is not None and layer in self.session.viewer.layers:
            self.session.viewer.layers.remove(layer)

    def _on_napari_selection(self) -> None:
        if not self._drawing and self.layer is not None:
            QTimer.singleShot(0, self._adopt_selection)

    def _adopt_selection(self) -> None:
        if self.layer is not None and np.array_equal(self.layer.data, self._drawn):
            rows = sorted(row for row in self.layer.selected_data if row < len(self.labels))
            if rows:
                self._select(np.array(rows))
            elif self.session.ids:
                self.session.select([], None)

    def _on_napari_edit(self, event: Any) -> None:
        if self._drawing or self.layer is None or not str(event.action).endswith("ed"):
            return
        with self.session.dock.guarded():
            self._store(np.array(self.layer.data))
            self.session.dock.say("")
        # napari's tool is still at work on the layer's rows.
        QTimer.singleShot(0, lambda: self.session.changed(None))

    def _store(self, data: Array) -> None:
        """Save the difference between what was drawn and what the layer now holds."""
        notes, ids, drawn = self.session.notes, self.labels["id"].tolist(), self._drawn
        before, after = (Counter(map(tuple, rows.tolist())) for rows in (drawn, data))
        with notes.edit("Edit with napari's tools"):
            if len(data) == len(drawn):
                for row in np.flatnonzero((data != drawn).any(axis=1)[: len(ids)]):
                    notes.move(ids[row], notes.grid.to_mm(data[row]))
                return
            gone = before - after
            notes.reject([id for id, row in zip(ids, drawn, strict=False) if tuple(row) in gone])
            for row in after - before:
                self.session.ids = [place_label(notes, self.session.frame, notes.grid.to_mm(row))]
