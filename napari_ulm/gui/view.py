"""Opens recordings, and sets how they are shown and played."""

import time
from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated, Any, Literal

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QFileDialog

from napari_ulm.data.errors import UlmError
from napari_ulm.data.recording import Recording
from napari_ulm.data.settings import Setting
from napari_ulm.gui.calibration import Calibration
from napari_ulm.gui.display import Look
from napari_ulm.gui.dock import Dock, row, why_not
from napari_ulm.gui.forms import Form, note
from napari_ulm.gui.items import Item, Table
from napari_ulm.gui.layers import item_grid, layer_data, placement, show, timeline
from napari_ulm.gui.opening.opener import open_path, reopen, save_as, source_of
from napari_ulm.gui.sources import item_of, recording_of
from napari_ulm.gui.stage import DISPLAY, frame_on_screen, space_ndim, time_axis
from napari_ulm.io.maps import Map

# The viewer's last three axes, from the one that is off screen to the horizontal one.
PLANES = {"z-x": (-2, -3, -1), "z-y": (-1, -3, -2), "y-x": (-3, -2, -1)}


@dataclass(frozen=True)
class _Volume:
    plane: Annotated[Literal["z-x", "z-y", "y-x"], Setting("The two axes on screen")] = "z-x"
    show: Annotated[
        Literal["slice", "maximum projection"],
        Setting("One slice, or the maximum along the axis that is off screen"),
    ] = "slice"


@dataclass(frozen=True)
class _Playback:
    speed: Annotated[float, Setting("Frames played each second", "frames/s", gt=0)] = 25.0
    scale_bar: Annotated[bool, Setting("Show a bar of known length")] = True


class ViewDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.calibration = Calibration(self)
        self.facts = note()
        self.look, self.volume, self.playback = Form(Look), Form(_Volume), Form(_Playback)
        self._player = QTimer(self, interval=15)
        self._player.timeout.connect(lambda: self.attempt(self._advance))
        self._played = 0.0
        self._speed = _Playback.speed
        play = self.button("Play", "Play or pause", self._toggle, self._timed, while_busy=True)
        for widget in (
            row(
                self.button("Open file…", "Open a recording, points, tracks or a map", self._file),
                self.button(
                    "Open folder…", "Open a Zarr store or a folder of blocks", self._folder
                ),
            ),
            self.hint(self._selected),
            self.calibration,
            self.facts,
            self.look,
            self.volume,
            self.playback,
            play,
            row(
                self.button(
                    "Save as…",
                    "Save the layer with its units",
                    partial(save_as, self),
                    self._selected,
                ),
                self.button(
                    "Open again…",
                    "Change the axes, spacing or frame rate that you gave",
                    partial(reopen, self),
                    partial(source_of, self),
                ),
            ),
        ):
            self.body.addWidget(widget)
        self.look.changed.connect(lambda: self.attempt(self._apply_look))
        self.volume.changed.connect(lambda: self.attempt(self._apply_volume))
        self.playback.changed.connect(lambda: self.attempt(self._apply_playback))
        self.refreshed.connect(self._describe)
        self.on_close(lambda: setattr(self, "_speed", 0.0))

    def _selected(self) -> Item:
        if not len(self.viewer.layers):
            raise UlmError("Open a file or drop one on the window, or make one in Simulate.")
        return item_of(self.layer)

    def _timed(self) -> None:
        if isinstance(self._selected(), Map):
            raise UlmError(f"{self.layer.name} has no time axis.")

    def _file(self) -> None:
        self._open(QFileDialog.getOpenFileName(self, "Open")[0])

    def _folder(self) -> None:
        self._open(QFileDialog.getExistingDirectory(self, "Open"))

    def _open(self, path: str) -> None:
        if path:
            open_path(self, path)

    def _describe(self) -> None:
        item = None if why_not(self._selected) else self._selected()
        self.facts.setText("" if item is None else f"{self.layer.name}: {_facts(item)}")
        self.look.setEnabled(isinstance(item, Recording))
        self.volume.setVisible(item is not None and item_grid(item).ndim == 3)
        if isinstance(item, Recording) and DISPLAY in self.layer.metadata:
            self.look.set(**asdict(self.layer.metadata[DISPLAY].look))
        self.volume.set(show="maximum projection" if self.stage.projecting else "slice")

    def _apply_look(self) -> None:
        layer, look = self.layer, Look(**self.look.values())
        self.say("")
        if DISPLAY in layer.metadata:
            _restyle(layer, look)
            return
        # Another plugin's layer keeps its data; ours shows the same frames beside it.
        rec, name = recording_of(layer), f"{layer.name} view"
        frame = frame_on_screen(self.viewer, rec.frame_rate, rec.grid.ndim)
        self.run(
            "Reading",
            lambda progress: layer_data(rec, name, frame),
            lambda described: _restyle(show(self.viewer, described, key=name), look),
        )

    def _apply_volume(self) -> None:
        values, dims = self.volume.values(), self.viewer.dims
        dims.order = (*range(dims.ndim - 3), *(dims.ndim + a for a in PLANES[values["plane"]]))
        self.stage.project(values["show"] != "slice")

    def _apply_playback(self) -> None:
        values = self.playback.values()
        self._speed = values["speed"]
        self.viewer.canvas.overlays.scale_bar.visible = values["scale_bar"]

    def _toggle(self) -> None:
        if playing := not self._player.isActive():
            self._played = time.monotonic()
            self._player.start()
        else:
            self._player.stop()
        self.buttons["Play"].setText("Pause" if playing else "Play")

    def _advance(self) -> None:
        if not self._speed or why_not(self._timed):
            self._toggle()
            return
        # By the clock, so that frames are skipped and the speed holds when drawing is slow.
        if steps := int((time.monotonic() - self._played) * self._speed):
            self._played += steps / self._speed
            dims = self.viewer.dims
            axis = time_axis(self.viewer, space_ndim(self.layer) or self.layer.ndim - 1)
            if not any(getattr(x.metadata.get(DISPLAY), "late", None) for x in self.viewer.layers):
                dims.set_current_step(axis, (dims.current_step[axis] + steps) % dims.nsteps[axis])


def _restyle(layer: Any, look: Look) -> None:
    display = layer.metadata[DISPLAY]
    if look == display.look:
        return
    display.set_look(look)
    layer.data = timeline(display.frames)
    layer.translate = placement(display.grid, display.rec.frame_rate)["translate"]
    layer.contrast_limits_range = layer.contrast_limits = display.limits


def _facts(item: Item) -> str:
    if isinstance(item, Table):
        tracks = f" in {item.rows['track'].nunique():,} tracks" if item.linked else ""
        return f"{len(item.rows):,} points{tracks} at {item.frame_rate:g} Hz"
    grid = item.grid
    pixels = (
        f"{' × '.join(map(str, grid.shape))} pixels ({', '.join(grid.axes)}) "
        f"of {' × '.join(f'{size:.3g}' for size in grid.spacing)} mm"
    )
    if not isinstance(item, Recording):
        return pixels
    kind = "complex" if item.dtype.kind == "c" else "real"
    seconds = len(item) / item.frame_rate
    return f"{len(item):,} {kind} frames at {item.frame_rate:g} Hz ({seconds:.3g} s), {pixels}"
