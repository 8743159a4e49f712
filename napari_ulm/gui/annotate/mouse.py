"""Clicks and drags on the label layer, while none of napari's own tools is chosen."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_ulm.annotation.schema import ACCEPTED, REJECTED
from napari_ulm.annotation.snapping import find_peak
from napari_ulm.annotation.tracks import follow_bubble, place_label
from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Array
from napari_ulm.gui.annotate.marks import Marks

HELP = {
    "Click": "select or add",
    "Shift+click": "follow a bubble",
    "Drag": "move",
    "Right-click": "reject",
    "Ctrl": "do not snap",
}
DRAG_PIXELS = 4


@dataclass(frozen=True)
class Pointer:
    """A voxel position, and the range of each axis off screen that the canvas shows with it."""

    index: Array
    through: dict[int, tuple[float, float]]


class Mouse:
    def __init__(self, marks: Marks) -> None:
        self._marks, self._session = marks, marks.session
        self._follower = self._session.previewer()
        self._boxing = False
        self._session.switched.connect(self._on_switch)

    def draw_box(self) -> None:
        """Let the next drag draw a box."""
        self._boxing = bool(self._session.notes)
        self._marks.layer.mode = "pan_zoom"
        self._session.dock.say("Drag a box on the image. A click takes the box away.")

    def _on_switch(self) -> None:
        self._boxing = False
        self._follower.cancel()
        if self._marks.layer is not None:
            self._marks.layer.mouse_drag_callbacks.append(self._on_press)

    def _on_press(self, layer: Any, event: Any) -> Iterator[None]:
        if layer.mode != "pan_zoom" or not layer.visible:
            return
        session, pixel, button = self._session, np.array(event.pos), event.button
        modifiers, frame = {key.name for key in event.modifiers}, session.frame
        with session.dock.guarded():
            start = self._pointer(event)
            row = self._label_at(start)
            label = None if row is None else self._marks.labels.iloc[row]
            flat = session.viewer.dims.ndisplay == 2
            grabbing = flat and button == 1 and (self._boxing or row is not None)
            dragged = False
            layer.mouse_pan = not grabbing
            try:
                yield
                while True:
                    # A quick drag may arrive as a press and a release alone.
                    dragged |= bool(np.abs(event.pos - pixel).max() > DRAG_PIXELS)
                    if dragged and grabbing and session.frame == frame:
                        self._drag(row, start, self._pointer(event))
                    if event.type != "mouse_move":
                        break
                    yield
            finally:
                layer.mouse_pan = True
            if self._boxing:
                self._boxing, self._marks.box = False, self._marks.box if dragged else None
                session.changed()
            elif not dragged and session.frame == frame:
                self._click(label, start, button, modifiers)
            elif grabbing and label is not None and session.frame == frame:
                end = self._pointer(event)
                held = {axis: self._marks.index()[row][axis] for axis in end.through}
                end.index[list(held)] = list(held.values())
                try:
                    session.notes.move(label["id"], self._snapped(end, modifiers))
                finally:
                    session.select_label(label)
                    session.changed()

    def _drag(self, row: int | None, start: Pointer, now: Pointer) -> None:
        marks, grid = self._marks, self._session.notes.grid
        if self._boxing:
            corners = np.array([start.index, now.index])
            for axis in start.through:
                corners[:, axis] = -0.5, grid.shape[axis] - 0.5
            marks.box = grid.to_mm(corners)
            marks.draw()
        else:
            shown = [axis for axis in range(grid.ndim) if axis not in now.through]
            marks.layer.data[row, shown] = now.index[shown]
            marks.layer.refresh(extent=False, thumbnail=False)

    def _click(self, label: Any, pointer: Pointer, button: int, modifiers: set[str]) -> None:
        session, notes = self._session, self._session.notes
        if button == 2 and label is not None:
            notes.decide(label["id"], ACCEPTED if label["state"] == REJECTED else REJECTED)
            session.changed()
        elif button != 1:
            return
        elif "Shift" in modifiers:
            self._follow(self._snapped(pointer, modifiers))
        elif label is not None:
            session.select_label(label)
            session.dock.say("")
        elif notes.grid.contains(notes.grid.to_mm(pointer.index)):
            session.ids = [place_label(notes, session.frame, self._snapped(pointer, modifiers))]
            session.changed()
            session.picked.emit()
        else:
            session.select([], None)

    def _follow(self, position: Array) -> None:
        session = self._session
        if self._follower.busy:
            raise UlmError("The last bubble is still being followed; click again in a moment.")
        rec, frame, reach = session.guide(), session.frame, session.reach

        def done(track: int) -> None:
            session.select([], track)
            session.changed(f"Followed through {len(session.notes.table(tracks=track))} frames.")

        session.dock.say("Following…")
        work = session.work(lambda notes, p: follow_bubble(notes, rec, frame, position, reach, p))
        self._follower.start("Following", work, done)

    def _snapped(self, pointer: Pointer, modifiers: set[str]) -> Array:
        session = self._session
        rec, peak = session.guide(), None
        if not modifiers & {"Control", "Meta"}:
            frame = rec.read(session.frame, session.frame + 1)[0]
            peak = find_peak(frame, pointer.index, session.reach.radius, pointer.through)
        return rec.grid.to_mm(pointer.index if peak is None else peak.place)

    def _label_at(self, pointer: Pointer) -> int | None:
        """Return the row of the nearest label whose ring holds the pointer."""
        index = self._marks.index()
        offset = index - pointer.index
        for axis, (low, high) in pointer.through.items():
            offset[:, axis] = np.where(
                (low <= index[:, axis]) & (index[:, axis] <= high), 0, np.inf
            )
        distance = np.linalg.norm(offset, axis=1)
        rows = np.flatnonzero(distance <= self._marks.layer.size[: len(index)] / 2)
        return int(rows[distance[rows].argmin()]) if len(rows) else None

    def _pointer(self, event: Any) -> Pointer:
        session, dims = self._session, self._session.viewer.dims
        grid = session.notes.grid
        shown = session.axes(dims.displayed)
        if min(shown) < 0:
            cure = "go back to the 2D view" if len(shown) > grid.ndim else "roll the axes back"
            raise UlmError(f"Time is one of the axes on screen; {cure} to label with the mouse.")
        index = grid.to_index(event.position[-grid.ndim :])
        if dims.ndisplay == 3:
            return Pointer(self._brightest_on_ray(index, event.view_direction[-3:]), {})
        margin = np.array(dims.margin_left[-grid.ndim :]) / grid.spacing
        hidden = [axis for axis in range(grid.ndim) if axis not in shown]
        return Pointer(index, {a: (index[a] - margin[a], index[a] + margin[a]) for a in hidden})

    def _brightest_on_ray(self, index: Array, direction: Array) -> Array:
        """In the 3D view, a click means the label in line with it, or else the brightest voxel."""
        session = self._session
        rec = session.guide()
        step = np.divide(direction, rec.spacing)
        step /= np.linalg.norm(step)
        labels = self._marks.index()
        miss = np.linalg.norm(np.cross(labels - index, step), axis=1)
        if len(miss) and miss.min() <= 2:
            return np.array(labels[miss.argmin()])
        size = np.array(rec.grid.shape)
        span = np.linalg.norm(size) / 2
        ray = index + (np.arange(-span, span, 0.5) + (size / 2 - index) @ step)[:, None] * step
        ray = ray[rec.grid.contains(rec.grid.to_mm(ray))]
        if not len(ray):
            return np.full(3, -1.0)
        frame = rec.read(session.frame, session.frame + 1)[0]
        return np.array(ray[np.abs(frame[tuple(np.rint(ray).astype(int).T)]).argmax()])
