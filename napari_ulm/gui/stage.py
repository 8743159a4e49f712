"""Keeps a viewer's sliders and axes right for the selected layer.

napari lines layers up by their last axes, so 2D+t (t, z, x) and 3D+t (t, z, y, x) cannot be shown
together. Selecting a layer of one kind hides those of the other until one of them is selected.
"""

from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from napari.utils.notifications import show_info
from numpy.typing import ArrayLike
from qtpy.QtCore import QCoreApplication, QTimer

from napari_ulm.data.grid import SPACE_AXES

DISPLAY, WINDOW, PARKED = "ulm_display", "ulm_window", "ulm_parked"
"""Metadata keys: a layer's `Display`, its `RowWindow`, and whether it was visible when hidden."""

SLICE_VOXELS = 2.0
"""Points this near the slice on screen are drawn on it."""


def units_of(labels: Sequence[str]) -> tuple[str, ...]:
    return tuple("s" if label == "t" else "mm" for label in labels)


def space_ndim(layer: Any) -> int | None:
    """Return 2 or 3 for a layer with ULM axis labels, else None."""
    return {"zx": 2, "zyx": 3}.get("".join(layer.axis_labels).removeprefix("t"))


def time_axis(viewer: Any, ndim: int) -> int:
    """Return the viewer's time axis for data of `ndim` space axes; negative if it has none."""
    return int(viewer.dims.ndim) - ndim - 1


def frame_on_screen(viewer: Any, frame_rate: float, ndim: int) -> int:
    """Return the frame at the time slider, for data of `ndim` space axes."""
    axis = time_axis(viewer, ndim)
    return max(round(float(viewer.dims.point[axis]) * frame_rate), 0) if axis >= 0 else 0


def go_to_frame(viewer: Any, frame: int, frame_rate: float, ndim: int) -> None:
    if (axis := time_axis(viewer, ndim)) >= 0:
        viewer.dims.set_point(axis, frame / frame_rate)


def look_at(viewer: Any, low: ArrayLike, high: ArrayLike) -> None:
    """Fill the canvas with the box between two corners, in mm along the two axes on screen."""
    size = np.abs(np.subtract(high, low))
    if np.isfinite(size).all() and size.any():
        viewer.scene.camera.center = (0.0, *(np.add(low, high) / 2))
        viewer.scene.camera.zoom = 0.92 / float((size / np.array(viewer.canvas.size)).max())


class Stage:
    """Listens to one viewer, which keeps it alive."""

    @classmethod
    def attach(cls, viewer: Any) -> "Stage":
        """Return the viewer's stage, starting one if need be."""
        listeners = viewer.layers.events.inserted.callbacks
        return next((c for c in listeners if isinstance(c, cls)), None) or cls(viewer)

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self._ndim: int | None = None
        self.projecting = self._waiting = self._catching_up = False
        viewer.layers.events.inserted.connect(self, position="last")
        viewer.layers.events.removed.connect(self._on_removed, position="last")
        viewer.layers.selection.events.active.connect(self._on_selected)
        viewer.dims.events.range.connect(self._fit_sliders, position="last")
        viewer.dims.events.order.connect(self._set_thickness, position="last")
        viewer.dims.events.order.connect(self._on_turn)
        viewer.dims.events.ndisplay.connect(self._on_turn)
        self._heard = {name: getattr(viewer.dims, name) for name in ("point", "current_step")}
        for name in self._heard:
            viewer.dims.events[name].connect(self._on_step)

    def __call__(self, event: Any) -> None:
        """A layer was inserted."""
        self.adopt(event.value)

    def adopt(self, layer: Any, turn: bool = False) -> None:
        """Turn the viewer to a layer that is new, or has just been given ULM axes."""
        if DISPLAY in layer.metadata and QCoreApplication.instance() is not None:
            layer.metadata[DISPLAY].hurried = self.stepping
        if hasattr(layer.data, "declining"):
            self._guard(layer)
            layer.events.data.connect(lambda event: self._guard(event.source))
        if WINDOW in layer.metadata:
            # A duplicated layer must not share its window with the original.
            layer.metadata[WINDOW] = copy(layer.metadata[WINDOW])
            layer.as_layer_data_tuple = partial(_all_rows, layer)
        if (ndim := space_ndim(layer)) is not None:
            self._viewer.canvas.overlays.scale_bar.visible = True
            self._focus(ndim, turn=turn or ndim != self._ndim or len(self._shown()) == 1)
            self._move_windows()
            self._on_turn()

    def project(self, on: bool) -> None:
        """Show volumes as their maximum along the axis that is off screen, or as one slice."""
        self.projecting = on
        self._set_thickness()

    def _guard(self, layer: Any) -> None:
        dims, ndim = self._viewer.dims, layer.ndim
        layer.data.time_on_screen = lambda: dims.ndim - ndim in dims.displayed

    def _keep_time_off_screen(self) -> None:
        long = [x for x in self._shown() if getattr(x.data, "declining", False)]
        if long:
            self._viewer.dims.ndisplay = 2
            self._focus(self._ndim or 2, turn=True)
            show_info(f"{long[0].name} is too long to show all its frames at once.")

    def _on_turn(self) -> None:
        # Later, when every listener has heard of this change and is ready for the next.
        if QCoreApplication.instance() is not None:
            QTimer.singleShot(0, self._keep_time_off_screen)

    def _on_selected(self, event: Any) -> None:
        ndim = None if event.value is None else space_ndim(event.value)
        # A new layer is selected before the viewer has grown its axes.
        if ndim not in (None, self._ndim) and event.value.ndim <= self._viewer.dims.ndim:
            self._focus(ndim or 2, turn=True)

    def _on_removed(self) -> None:
        if self._ndim is not None and not self._shown():
            others = [n for layer in self._viewer.layers if (n := space_ndim(layer))]
            self._ndim = None
            if others:
                self._focus(others[0], turn=True)

    def _shown(self) -> list[Any]:
        return [layer for layer in self._viewer.layers if space_ndim(layer) in (None, self._ndim)]

    def _focus(self, ndim: int, turn: bool) -> None:
        self._ndim, dims = ndim, self._viewer.dims
        self.make_way(ndim)
        dims.axis_labels = _axis_labels(ndim, dims.ndim)
        self._fit_sliders()
        if turn:
            order = list(range(dims.ndim))
            if ndim == 3:
                order[-3:-1] = order[-2], order[-3]
                dims.set_point(dims.ndim - 2, (dims.range[-2].start + dims.range[-2].stop) / 2)
            dims.order = tuple(order)
            dims.last_used = max(time_axis(self._viewer, ndim), 0)
            self._fit_camera()
            if QCoreApplication.instance() is not None:
                # Again once new sliders and docks have taken their share of the canvas.
                QTimer.singleShot(0, self._fit_camera)
        self._set_thickness()

    def make_way(self, ndim: int) -> None:
        """Hide the layers that cannot be shown beside data of `ndim` space axes."""
        layers = [x for x in self._viewer.layers if space_ndim(x) is not None]
        moving = [x for x in layers if (space_ndim(x) != ndim) != (PARKED in x.metadata)]
        if moving:
            # The last two axes are lengths in either kind, so the scale bar stays valid.
            self._viewer.dims.order = tuple(range(self._viewer.dims.ndim))
        # One layer in other units would turn units off for all, so hidden ones borrow them. All
        # change before napari hears of any, or it would warn about the mixture.
        for layer in moving:
            with layer.events.units.blocker():
                layer.units = units_of(_axis_labels(ndim, layer.ndim))
        for layer in moving:
            layer.events.extent()
        for layer in moving:
            layer.events.units()
            if PARKED in layer.metadata:
                layer.visible = layer.metadata.pop(PARKED)
            else:
                layer.metadata[PARKED], layer.visible = layer.visible, False

    def _fit_sliders(self) -> None:
        dims, shown = self._viewer.dims, self._shown()
        if not shown or len(shown) == len(self._viewer.layers):
            return
        extent = self._viewer.layers.get_extent(shown)
        own = tuple(zip(*extent.world.tolist(), extent.step.tolist(), strict=True))
        dims.range = ((0.0, 0.0, 1.0),) * (dims.ndim - len(own)) + own

    def _fit_camera(self) -> None:
        if not self._shown():
            return
        if self._viewer.dims.ndisplay == 3:
            self._viewer.fit_to_view()
            return
        world = self._viewer.layers.get_extent(self._shown()).world
        look_at(
            self._viewer, *world[:, np.array(self._viewer.dims.displayed) - self._viewer.dims.ndim]
        )

    def _set_thickness(self) -> None:
        dims = self._viewer.dims
        margins = [0.0] * dims.ndim
        if self._ndim == 3 and dims.ndim >= 3:
            for axis in set(dims.order[:-2]) & set(range(dims.ndim - 3, dims.ndim)):
                start, stop, step = dims.range[axis]
                margins[axis] = stop - start if self.projecting else SLICE_VOXELS * step
        for layer in self._shown():
            if space_ndim(layer) == 3 and hasattr(layer, "interpolation2d"):
                layer.projection_mode = "max" if self.projecting else "none"
        dims.margin_left = dims.margin_right = tuple(margins)

    def _move_windows(self) -> None:
        for layer in self._shown():
            if (window := layer.metadata.get(WINDOW)) is not None:
                # An edit of some of the rows would be lost at the next step.
                layer.editable &= window.whole
                frame = frame_on_screen(self._viewer, 1 / layer.scale[0], layer.ndim - 1)
                if not window.covers(frame):
                    for name, value in window.around(frame).items():
                        setattr(layer, name, value)

    def _on_step(self, event: Any) -> None:
        self._heard[event.type] = getattr(self._viewer.dims, event.type)
        self._move_windows()
        if not self._waiting and self._late():
            self._waiting = True
            QTimer.singleShot(30, self._catch_up)

    def stepping(self) -> bool:
        """Say whether napari is slicing for a step: it does so before it tells this listener."""
        dims = self._viewer.dims
        moved = any(getattr(dims, name) != heard for name, heard in self._heard.items())
        return self._catching_up or moved

    def _late(self) -> list[Any]:
        layers = [x for x in self._shown() if x.visible and DISPLAY in x.metadata]
        return [layer for layer in layers if layer.metadata[DISPLAY].late is not None]

    def _catch_up(self) -> None:
        self._catching_up = True
        try:
            for layer in self._late():
                if layer.metadata[DISPLAY].late.done():
                    layer.refresh()
        finally:
            self._catching_up = self._waiting = False
        if self._late():
            self._viewer.status, self._waiting = "Computing this frame…", True
            QTimer.singleShot(30, self._catch_up)


def _all_rows(layer: Any) -> Any:
    window = layer.metadata[WINDOW]
    return type(layer).as_layer_data_tuple(layer) if window.whole else window.everything(layer)


def _axis_labels(ndim: int, count: int) -> tuple[str, ...]:
    """Return the labels of the last `count` axes, for data of `ndim` space axes."""
    return (("t",) * count + SPACE_AXES[ndim])[-count:]
