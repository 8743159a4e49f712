"""Kills a process that is editing labels, and checks the file: python -m tests.annotation.kills 200

The writer prints a digest of the file before it acknowledges each edit and again after. Whenever it
dies, the file must hold the last acknowledged state, or else the whole of the edit under way.
"""

import hashlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from napari_ulm.annotation import Annotations
from napari_ulm.annotation.masks import masks, seed_mask
from napari_ulm.annotation.regions import mark_reviewed, region
from napari_ulm.annotation.schema import VERSIONED
from napari_ulm.annotation.seeding import seed
from napari_ulm.annotation.tracks import decide_track
from tests.annotation.scenes import line, noise_recording


def digest(notes):
    tables = [sorted(map(repr, notes.database.run(f"SELECT * FROM {name}"))) for name in VERSIONED]
    head = notes.database.value("SELECT head FROM file")
    return hashlib.sha1(repr([head, tables]).encode()).hexdigest()


def random_edit(notes, rng):
    frame, place = int(rng.integers(20)), rng.uniform(0, 3, 2)
    label = notes.table().sample(random_state=rng).iloc[0]
    tracks = [line(rng.uniform(0, 20, 2), (0.5, 1), range(20), track) for track in range(5)]
    edits = [
        lambda: notes.add(frame, place),
        lambda: notes.move(label["id"], place),
        lambda: notes.reject(label["id"]),
        lambda: decide_track(notes, label["track"], "unsure"),
        lambda: seed(notes, pd.concat(tracks), "lines"),
        lambda: mark_reviewed(notes, region(notes, frame, frame + 1, [place, place + 0.5])),
        lambda: masks(notes)["bubbles"].paint(frame, tuple(rng.integers(40, size=(2, 30)))),
        lambda: notes.database.value("SELECT head FROM file") > 2 and notes.undo(),
        notes.redo,
    ]
    return edits[rng.integers(len(edits))]


def write_for_ever(path, rec, rng, pipe):
    with Annotations(path, rec) as notes:
        while True:
            edit = random_edit(notes, rng)
            with notes.database.transaction():
                edit()
                os.write(pipe, f"begun {digest(notes)}\n".encode())
            os.write(pipe, b"acknowledged -\n")


def main(folder, kills):
    rec, path, report = noise_recording(), folder / "killed.sqlite", Counter(lost=0)
    with Annotations(path, rec) as notes:
        seed(notes, line((5, 5), (1, 1), range(20)), "line")
        seed_mask(notes, "bubbles", rec, cut=0.9)
        notes.reject(notes.table()["id"].iloc[0])
        seed(notes, line((9, 5), (1, 1), range(20)), "line")
        safe = digest(notes)
    for kill in range(kills):
        rng = np.random.default_rng(kill)
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                write_for_ever(path, rec, rng, writing)
            finally:
                os._exit(1)
        os.close(writing)
        with os.fdopen(reading) as pipe:
            lines = [pipe.readline()]
            # Every other kill comes within 3 ms of the start of a commit.
            time.sleep(rng.uniform(0, 0.15 if kill % 2 else 0.003))
            os.kill(child, signal.SIGKILL)
            assert os.WIFSIGNALED(os.waitpid(child, 0)[1]), "the writer failed by itself"
            lines += pipe.readlines()
        under_way = None
        for event, state in map(str.split, lines):
            if event == "acknowledged":
                safe, under_way = under_way, None
                report["acknowledged"] += 1
            else:
                under_way = state
        report["killed in a transaction"] += Path(f"{path}-journal").exists()
        with Annotations(path, rec) as notes:
            whole = notes.database.value("PRAGMA integrity_check") == "ok"
            report["lost"] += not whole or digest(notes) not in (safe, under_way)
            safe = digest(notes)
    return dict(report)


def kill_writers(folder, kills):
    """Run the check in a new process, since forking one that has threads is unsafe."""
    command = [sys.executable, "-m", __name__, str(kills), str(folder)]
    root = Path(__file__).parents[2]
    return json.loads(subprocess.run(command, cwd=root, check=True, stdout=subprocess.PIPE).stdout)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[2] if sys.argv[2:] else None) as scratch:
        print(json.dumps(main(Path(scratch), int(sys.argv[1]))))
