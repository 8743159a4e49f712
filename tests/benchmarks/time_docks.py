"""Start-up, the viewer, and each stage through the real docks."""

import os
import subprocess
import sys
from itertools import cycle

import numpy as np
import zarr

import napari_ulm as ulm
from napari_ulm.data.table import make_points
from tests.benchmarks.harness import Case, cli

OPEN_DOCK = """
import time, napari
from qtpy.QtWidgets import QApplication
viewer = napari.Viewer()
QApplication.processEvents()
start = time.perf_counter()
viewer.window.add_plugin_dock_widget("napari-ulm", {name!r})
QApplication.processEvents()
print(time.perf_counter() - start)
viewer.close()
"""


def first_opening(name):
    script = OPEN_DOCK.format(name=name)
    return lambda: float(subprocess.check_output([sys.executable, "-c", script]))


def stepping(ui, frames, only=None):
    """Return a call that takes 20 steps, each drawn, with just one layer visible if it is given."""
    from qtpy.QtWidgets import QApplication

    frames = cycle(frames)

    def steps():
        for layer in ui.viewer.layers if only else ():
            if layer.visible != (layer is only):
                layer.visible = layer is only
        for _ in range(20):
            ui.viewer.dims.set_current_step(0, next(frames))
            QApplication.processEvents()

    return steps


def huge_store(path):
    """Write a 165,000 x 64³ complex store with 40 frames of noise in it."""
    ulm.write_recording(ulm.Recording(np.zeros((1, 64, 64, 64), "c8"), 0.3, 1000), path)
    array = zarr.open_array(path / "0", mode="r+")
    array.resize((165_000, 64, 64, 64))
    noise = np.random.default_rng(0).normal(size=(40, 64, 64, 128)).astype("f4")
    array[90_000:90_040] = noise.view("c8")
    return array


def cases(folder):
    import napari

    from napari_ulm.gui.items import Table
    from napari_ulm.gui.launch import DOCKS
    from tests.driver import Driver, show_item

    os.environ["NAPARI_ULM_HOME"] = str(folder)
    yield Case("--help", "CLI", cli("--help"), limit=0.5)
    for name in DOCKS:
        work = f"Open the {name} dock, as the first"
        yield Case(work, "dock", first_opening(name), limit=0.5, repeats=1, self_timed=True)
    demo = [sys.executable, "-m", "napari_ulm.cli.main", "demo", "--pictures"]
    for state, cache in (
        ("first run", lambda: folder / os.urandom(4).hex()),
        ("later runs", lambda: folder / "warm"),
    ):

        def run(cache=cache):
            env = os.environ | {"NUMBA_CACHE_DIR": str(cache())}
            subprocess.run(demo, cwd=folder, env=env, check=True, capture_output=True)

        yield Case(f"Demo, {state}", "CLI", run, limit=45, repeats=1)

    path = folder / "huge.zarr"
    stored = huge_store(path)
    ui = Driver(napari.Viewer(show=False))

    def open_huge():
        ui.viewer.layers.clear()
        ui.viewer.open(path, plugin="napari-ulm")

    yield Case("Open 165,000 × 64³ complex", "API", lambda: ulm.open_recording(path), limit=1)
    yield Case("Open 165,000 × 64³ complex", "dock", open_huge, limit=1)
    # napari cannot show complex values, so its raw array is the magnitude: half the bytes.
    plain = zarr.create_array(
        folder / "raw.zarr", shape=stored.shape, chunks=stored.chunks, dtype="f4"
    )
    plain[90_000:90_040] = np.abs(stored[90_000:90_040])
    open_huge()
    ours = ui.viewer.layers[0]
    placed = {name: getattr(ours, name) for name in ("scale", "units")}
    raw = ui.viewer.add_image(plain, contrast_limits=(0, 4), projection_mode="none", **placed)
    ui.select(ours.name)
    view, frames = ui.dock("View"), range(90_000, 90_040)
    for look, field, value in (
        ("magnitude", view.look.fields["scale"], "magnitude"),
        ("dB", view.look.fields["scale"], "dB"),
        ("dB, cropped", view.look.fields["depth"], "3, 12"),
        ("dB, cropped, projected", view.volume.fields["show"], "maximum projection"),
    ):
        ui.fill(field, value)
        work = f"20 steps through it: {look}"
        mine, theirs = (stepping(ui, frames, only) for only in (ours, raw))
        yield Case(work, "dock", mine, "raw Zarr", theirs, 1 / 1.5)

    ui.viewer.layers.clear()
    n, rng = 10_000_000, np.random.default_rng(0)
    rows = make_points(np.arange(n) // 100, rng.random((n, 2)) * 10)
    show_item(ui.viewer, Table(rows, 1000), "many")
    yield Case("20 steps through 10 million points", "dock", stepping(ui, range(5000, 6000)))
    yield Case("20 jumps through 10 million points", "dock", stepping(ui, range(0, 10**5, 4999)))

    ui.viewer.layers.clear()
    simulate, process, compare = (ui.dock(name) for name in ("Simulate", "Process", "Compare"))

    def press(dock, button, layer=None):
        def call():
            if layer:
                ui.select(layer)
            ui.click(dock.buttons[button], wait=False)
            ui.until(lambda: not dock.runner.busy)

        return call

    def front(name):
        ui.settle()
        ui.dock(name)

    front("Simulate")
    tree = press(simulate, "Generate tree")
    tree()
    yield Case("Simulate the thesis's tree", "dock", tree)
    front("Process")
    ui.fill(process.forms["vessels"].fields["time_steps"], 1)
    vessels = press(process, "Reconstruct", "Tree")
    vessels()
    yield Case("Vessel map, 655 × 1185, default", "dock", vessels, limit=1)
    front("Compare")
    yield Case("Compare it with the truth", "dock", press(compare, "Compare"))

    front("Process")
    for size, options in (
        ("800 × 96²", {"probe": "linear", "frames": 800, "bubbles": 60, "mixing": 8}),
        ("48 × 32³", {"mixing": 8}),
    ):
        ui.viewer.layers.clear()
        rec = ulm.simulate_recording(seed=5, **options).recording
        show_item(ui.viewer, rec, "scan")
        for stage, layer in (
            ("Filter", "scan"),
            ("Localise", "scan filtered"),
            ("Link", "scan bubbles"),
            ("Draw maps", "scan tracks"),
            ("Run all", "scan"),
        ):
            call = press(process, stage, layer)
            call()
            yield Case(f"{stage}, {size}", "dock", call)

        def enhance():
            os.environ["NAPARI_ULM_HOME"] = str(folder / os.urandom(4).hex())
            press(process, "Enhance", "scan filtered")()

        yield Case(f"Enhance, {size}", "dock", enhance, repeats=1)
    ui.viewer.close()
