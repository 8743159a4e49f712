"""The Points layer that shows the current frame's labels."""

from typing import Any

import numpy as np
import pandas as pd
from napari.utils.colormaps.standardize_color import transform_color

from napari_ulm.annotation.regions import Region, reviewed
from napari_ulm.annotation.schema import REJECTED, STATES
from napari_ulm.data.grid import Array
from napari_ulm.gui.annotate.inputs import OWN
from napari_ulm.gui.annotate.session import Session
from napari_ulm.gui.annotate.style import BOX, COLOURS, REVIEWED, SIZES, TRAIL
from napari_ulm.gui.items import Table
from napari_ulm.gui.layers import LayerData, layer_data, placement, show
from napari_ulm.gui.rows import SAVED
from napari_ulm.gui.stage import WINDOW

TRAIL_FRAMES = 30
DOTS_A_SIDE = 16

_KINDS = [*STATES, TRAIL, REVIEWED, BOX]
_RGBA = transform_color([COLOURS[kind] for kind in _KINDS])
_SIZES = np.array([SIZES.get(kind, 0.11) for kind in _KINDS])


class Marks:
    """The layer's rows are `labels`, then dots: the selected track's path and region outlines."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.layer: Any = None
        self._labels: dict[str, Array] = {"id": np.empty(0, int)}
        self.box: Array | None = None
        """Two corners, in mm, of the box that the user drew."""
        self.regions: list[Region] = []
        self.drawn = np.empty(0)
        """The layer's data as the file last had it."""
        self.ids: dict[int, int] = {}
        """The id of each row of `drawn` that is a label."""
        self._kinds = np.empty(0, int)
        self._selected: set[int] = set()
        self.drawing = False
        session.switched.connect(self._on_switch)
        session.edited.connect(self._on_edit)
        session.moved.connect(self.draw)
        session.picked.connect(self.draw)
        session.dock.listen(session.viewer.layers.events.removed, self._on_removed)
        session.dock.on_close(self._remove)

    @property
    def labels(self) -> pd.DataFrame:
        """The labels of the frame on screen, rejected and faint ones too."""
        return self.session.notes.get(self._labels["id"])

    def draw(self) -> None:
        """Make the layer agree with the file."""
        if self.layer is None or self.drawing:
            return
        self.drawing = True
        try:
            with self.session.dock.guarded():
                self._draw()
        finally:
            self.drawing = False

    def index(self) -> Array:
        """Return the voxel positions of `labels`."""
        return self.drawn[: len(self._labels["id"])]

    def _draw(self) -> None:
        session, notes = self.session, self.session.notes
        source, details = "labels WHERE frame = ? ORDER BY +id", ["id", "track", "state"]
        labels = self._labels = notes.arrays(source, session.frame, details=details)
        ids, tracks = labels["id"], labels["track"]
        rows = np.flatnonzero(np.isin(ids, session.ids))
        rows = rows if len(rows) else np.flatnonzero(tracks == session.track)
        self.ids = dict(enumerate(ids.tolist()))
        self.select_rows(rows)
        parts = [notes.grid.to_index(labels["position"])]
        kinds = [_KINDS.index(state) for state in labels["state"]]
        for kind, dots in self._dots():
            parts.append(dots)
            kinds += [_KINDS.index(kind)] * len(dots)
        self._fill(np.concatenate(parts), np.array(kinds, int), set(rows.tolist()))

    def _fill(self, points: Array, kinds: Array, selected: set[int]) -> None:
        """Write into the layer's arrays, whose spare rows are hidden.

        Giving a layer new data makes napari measure every layer again, which doubles a step's time.
        """
        layer, count, last = self.layer, len(points), np.array(self.session.notes.grid.shape) - 1
        data = np.tile(
            last / np.pi, (len(layer.data) if len(layer.data) >= count else 2 * count, 1)
        )
        # A point beyond the outermost voxel's centre would shift the viewer's slider steps.
        data[:count] = np.clip(points, 0, last)
        same = np.array_equal(data, layer.data) and np.array_equal(kinds, self._kinds)
        same &= np.array_equal(data, self.drawn)
        if same and selected == self._selected == set(layer.selected_data):
            return
        ringed = selected != set(layer.selected_data) or not np.array_equal(data, layer.data)
        self.drawn, self._kinds, self._selected = data, kinds, selected
        if len(data) > len(layer.data):
            layer.data = data.copy()
        layer.data[:] = data
        layer.shown[:] = np.arange(len(data)) < count
        # napari ignores `shown` when all of a layer's axes are on screen.
        layer.border_color[count:] = layer.face_color[count:] = 0
        if count:
            layer.size[:count] = _SIZES[kinds] * self._size
            layer.border_color[:count] = _RGBA[kinds]
            layer.face_color[:count] = _RGBA[kinds] * (kinds >= len(STATES))[:, None]
        layer.border_width[:] = 0.06
        layer.border_width[list(selected)] = 0.18
        layer.selected_data.replace_selection(selected)
        layer.refresh(extent=False, thumbnail=False, highlight=ringed)

    def _dots(self) -> list[tuple[str, Array]]:
        session, notes = self.session, self.session.notes
        frame, dots = session.frame, []
        if session.track is not None:
            source = f"labels WHERE track = ? AND abs(frame - ?) BETWEEN 1 AND {TRAIL_FRAMES}"
            path = notes.arrays(f"{source} AND state != ?", session.track, frame, REJECTED)
            dots.append((TRAIL, notes.grid.to_index(path["position"])))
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

    def select_rows(self, rows: Array) -> None:
        session = self.session
        track = int(self._labels["track"][rows[0]]) if len(rows) else session.track
        session.select(self._labels["id"][rows].tolist(), track)

    def _on_switch(self) -> None:
        self._remove()
        self.box, self.regions, self._kinds = None, [], np.empty(0, int)
        if not self.session.is_open:
            return
        grid = self.session.notes.grid
        self._size = max(4.5, max(grid.shape) / 45)
        options = {
            **placement(grid),
            "name": "labels",
            "ndim": grid.ndim,
            "size": self._size,
            "face_color": "transparent",
            "projection_mode": "all",
            "blending": "translucent_no_depth",
            "metadata": {OWN: True},
        }
        self.layer = show(self.session.viewer, (None, options, "points"))
        self.layer.as_layer_data_tuple = self._all_labels

    def _all_labels(self) -> LayerData:
        """Give writers, and Duplicate Layer, the labels of every frame and none of the dots."""
        notes = self.session.notes
        table = Table(notes.table().drop(columns="track"), notes.subject.frame_rate, notes.grid)
        _, options, kind = layer_data(table, self.layer.name)
        data = options["metadata"][WINDOW].coordinates(table.rows)
        return data, {name: options[name] for name in SAVED}, kind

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
