"""Makes data whose truth is known."""

from collections.abc import Callable
from typing import Any

from napari_ulm.gui.dock import Dock
from napari_ulm.gui.forms import Form, note
from napari_ulm.gui.layers import OWNER, LayerData, find, show
from napari_ulm.gui.process.lineage import made_from
from napari_ulm.gui.samples import recording_layers, tree_layers
from napari_ulm.simulation.recording import simulate_recording
from napari_ulm.simulation.tree import simulate_tree


class SimulateDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.tree, self.recording = Form(simulate_tree), Form(simulate_recording)
        self.body.addWidget(note("Generate one of these, then go on in the Process dock."))
        fold = self.section("Vessel tree with tracks", is_open=True)
        fold.body.addWidget(self.tree)
        tip = "Add bubbles, their tracks and the true vessels"
        fold.body.addWidget(self.button("Generate tree", tip, self._generate_tree))
        fold = self.section("Recording of bubbles in clutter", is_open=True)
        fold.body.addWidget(self.recording)
        tip = "Add a recording and the true positions of its bubbles"
        fold.body.addWidget(self.button("Generate recording", tip, self._generate_recording))

    def _generate_tree(self) -> None:
        self._generate(simulate_tree, self.tree.values(), tree_layers, "Tree")

    def _generate_recording(self) -> None:
        self._generate(simulate_recording, self.recording.values(), recording_layers, "Recording")

    def _set_aside(self, last: list[Any]) -> None:
        """Keep the last simulation, hidden, if results were made from it; else it is replaced."""
        last = [layer for layer in last if layer is not None]
        if results := [result for layer in last for result in made_from(self.viewer, layer)]:
            for layer in last:
                layer.metadata[OWNER] = ""
            for layer in [*last, *results]:
                layer.visible = False

    def _generate(
        self,
        simulate: Callable[..., Any],
        settings: dict[str, Any],
        describe: Callable[[Any], list[LayerData]],
        selected: str,
    ) -> None:
        def add(layers: list[LayerData]) -> None:
            self._set_aside([find(self.viewer, described[1]["name"]) for described in layers])
            shown = {d[1]["name"]: show(self.viewer, d, key=d[1]["name"]) for d in layers}
            self.viewer.layers.selection.active = shown[selected]

        self.run(
            "Simulating", lambda progress: describe(simulate(**settings, progress=progress)), add
        )
