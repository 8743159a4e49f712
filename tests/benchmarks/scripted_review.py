"""What a scripted reviewer achieves: python -m tests.benchmarks.scripted_review [actions] [loop]

The review tools were tuned on seed 100 alone.
"""

import sys
import tempfile
from pathlib import Path

import napari_ulm as ulm
from napari_ulm.annotation.learning import learn_from_labels
from napari_ulm.annotation.predictions import seed_from_output
from napari_ulm.data.table import between
from napari_ulm.evaluation.detections import detection_counts
from tests.annotation.scripted import Reviewer, in_memory, point_by_point, with_echo

SEEDS = (201, 202, 203)
SCENE = {"probe": "linear", "frames": 200, "bubbles": 15}


def actions(folder):
    print("| Frames | Mixing λ | Seed | F1 as seeded | Point by point | Reviewer | Share |")
    print("|---" * 7 + "|")
    for frames, mixing in ((200, 5.0), (200, 3.5), (200, 2.5), (1000, 3.5)):
        for seed in SEEDS:
            scene = ulm.simulate_recording(seed, mixing=mixing, **SCENE | {"frames": frames})
            enhanced = in_memory(ulm.enhance_bubbles(ulm.highpass_filter(scene.recording)))
            with ulm.Annotations(
                folder / f"{frames}-{mixing}-{seed}", enhanced, author="script"
            ) as notes:
                seed_from_output(notes, enhanced)
                found, grid = notes.table(), notes.grid
                ours = Reviewer(notes, enhanced, scene.truth).review().total()
            f1 = detection_counts(found, scene.truth, grid).f1
            plain = point_by_point(found, scene.truth, grid)
            share = f"{ours / plain:.0%}" if plain else ""
            print(
                "", frames, mixing, seed, f"{f1:.3f}", plain, ours, share, "", sep=" | ", flush=True
            )


def loop(folder):
    scene = ulm.simulate_recording(SEEDS[0], mixing=5.0, **SCENE)
    filtered = in_memory(ulm.highpass_filter(with_echo(scene.recording)))
    enhanced, later = in_memory(ulm.enhance_bubbles(filtered)), between(scene.truth, 120)
    with ulm.Annotations(folder / "loop", filtered, author="script") as notes:
        seed_from_output(notes, enhanced)
        before = detection_counts(notes.table(120), later, notes.grid)
        notes.undo()
        seed_from_output(notes, enhanced, 0, 80)
        Reviewer(notes, enhanced, scene.truth).perfect(80)
        tuned = learn_from_labels(notes, filtered, folder / "model")
        seed_from_output(notes, ulm.enhance_bubbles(filtered, str(tuned.path)))
        after = detection_counts(notes.table(120), later, notes.grid)
    print("| Frames | F1 before | F1 after |\n|---|---|---|")
    print(f"| 60 to 79, held out | {tuned.before.f1:.3f} | {tuned.after.f1:.3f} |")
    print(f"| 120 to 199, against the truth | {before.f1:.3f} | {after.f1:.3f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for study in (actions, loop):
            if study.__name__ in (sys.argv[1:] or [study.__name__]):
                study(Path(scratch))
