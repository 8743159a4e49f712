"""Edits with a million labels in the file: through the API, and in the window, drawing included."""

from itertools import cycle

import numpy as np

from napari_ulm import Recording
from napari_ulm.annotation import Annotations
from napari_ulm.annotation.places import label_path
from napari_ulm.annotation.review import rank_tracks
from napari_ulm.annotation.seeding import seed
from napari_ulm.data.frames import Frames
from napari_ulm.data.table import make_points
from tests.benchmarks.harness import Case

FRAMES, BUBBLES, SIDE, TRACK = 10_000, 100, 128, 50


def million_labels(folder):
    """Return a recording, and 100 labels in each of its frames."""
    rng = np.random.default_rng(0)
    noise = rng.random((16, SIDE, SIDE), np.float32)
    frames = Frames(lambda a, b: noise[np.arange(a, b) % 16], (FRAMES, SIDE, SIDE), np.float32)
    frame = np.repeat(np.arange(FRAMES), BUBBLES)
    track = frame // TRACK * BUBBLES + np.tile(np.arange(BUBBLES), FRAMES)
    start, velocity = (rng.uniform(*span, (track[-1] + 1, 2)) for span in ((26, 100), (-0.5, 0.5)))
    place = 0.1 * (start[track] + velocity[track] * (frame % TRACK)[:, None])
    points = make_points(frame, place, track=track, score=rng.uniform(0.5, 1, len(frame)))
    return Recording(frames, 0.1, 1000, path=folder / "million"), points


def cases(folder):
    rec, points = million_labels(folder)
    path = folder / "million.labels.sqlite"
    with Annotations(path, rec) as notes:
        seed(notes, points, "benchmark")
        add = Case("Add a label to a million", "API", lambda: notes.add(5000, (1, 1)), limit=0.05)
        yield add
        yield Case(
            "Rank the tracks of a million labels", "API", lambda: rank_tracks(notes), repeats=1
        )
    assert label_path(rec) == path
    yield from window_cases(rec)


def window_cases(rec):
    import napari
    from qtpy.QtCore import Qt
    from qtpy.QtWidgets import QApplication

    from tests.driver import Driver, show_item

    ui = Driver(napari.Viewer(show=False))
    show_item(ui.viewer, rec, "million")
    dock = ui.dock("Annotate")
    ui.click(dock.buttons["Open labels"])
    session = dock.session
    session.jump(5000)
    session.select_label(dock.marks.labels.iloc[0])

    keys = cycle("ar")

    def press(*key):
        ui.key(*key)
        QApplication.processEvents()

    def edit():
        press(next(keys))

    def undo():
        press("z", Qt.KeyboardModifier.ControlModifier)

    for work, call in (("An edit", edit), ("An undo", undo), ("A step", lambda: press("."))):
        yield Case(f"{work} among a million labels", "dock", call, limit=0.05, repeats=20)
    assert session.frame == 5021 and session.notes.counts()["proposed"] == FRAMES * BUBBLES
    ui.viewer.close()
