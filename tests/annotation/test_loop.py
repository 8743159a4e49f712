"""The whole loop, with a scripted reviewer."""

import numpy as np
import pandas as pd
import pytest

import napari_ulm as ulm
from napari_ulm.annotation import Annotations, learning
from napari_ulm.annotation.places import label_path
from napari_ulm.annotation.predictions import seed_from_output
from napari_ulm.annotation.regions import mark_reviewed, region
from napari_ulm.annotation.seeding import seed
from napari_ulm.cli.main import main
from napari_ulm.data.table import between
from napari_ulm.evaluation.detections import detection_counts
from napari_ulm.io.recordings import write_recording
from tests.annotation.scenes import blob_recording, line
from tests.annotation.scripted import Reviewer, in_memory, point_by_point, with_echo


def test_a_scripted_reviewer_needs_a_tenth_of_the_actions(tmp_path):
    rng = np.random.default_rng(0)
    truth = pd.concat(line((z, 5), (0.05, 0.6), range(60), z) for z in range(5, 50, 8))
    rec = blob_recording(truth, shape=(60, 56, 50))
    clutter = [line((z, 46), (0, 0), range(50), score=0.6) for z in (10, 30)]
    found = pd.concat([truth[rng.random(len(truth)) > 0.25], *clutter]).drop(columns="track")
    with Annotations(tmp_path / "a.sqlite", rec, author="script") as notes:
        seed(notes, found, "scripted")
        actions = Reviewer(notes, rec, truth).review()
        assert detection_counts(notes.table(), truth, rec.grid).f1 >= 0.98
    assert actions.total() <= point_by_point(found, truth, rec.grid) / 10


def test_a_scripted_review_teaches_the_model_an_unfamiliar_spread(tmp_path, capsys):
    scene = ulm.simulate_recording(7, "linear", size=48, frames=64, bubbles=6, mixing=8)
    write_recording(rec := with_echo(scene.recording), tmp_path / "scan.zarr")
    enhanced, later = (
        in_memory(ulm.enhance_bubbles(ulm.highpass_filter(rec))),
        between(scene.truth, 48),
    )
    with Annotations(label_path(rec), rec, author="script") as notes:
        seed_from_output(notes, enhanced)
        before = detection_counts(notes.table(48), later, rec.grid)
        Reviewer(notes, enhanced, scene.truth).perfect(44)
        work = notes.table(0, 44)
        words = ["train", "labels", tmp_path / "scan.zarr", tmp_path / "new", "--steps", 100]
        assert main([*map(str, words), "--seed-again"]) == 0
        pd.testing.assert_frame_equal(notes.table(0, 44), work)
        assert set(notes.table(48)["origin"]) == {"new/model.safetensors"}
        assert detection_counts(notes.table(48), later, rec.grid).f1 > before.f1
    first, second = (float(x.split("F1 ")[1][:5]) for x in capsys.readouterr().out.splitlines()[:2])
    assert second > first


def test_training_sees_only_accepted_labels_and_no_frame_in_doubt(notes, rec, monkeypatch):
    monkeypatch.setattr(learning, "fine_tune", lambda rec, *given, **_: given[:2])
    seed(notes, line((5, 5), (1, 1), range(10)), "model")
    notes.decide(notes.table(2, 3)["id"], "unsure")
    mark_reviewed(notes, region(notes, 0, 5))
    points, boxes = learning.learn_from_labels(notes, rec)
    assert points["frame"].tolist() == [0, 1, 3, 4]
    assert [box[:2] for box in boxes] == [(0, 2), (3, 5)]
    with pytest.raises(ulm.UlmError, match="not from the recording"):
        learning.learn_from_labels(notes, rec.replace(array=rec.read() + 1))


def test_the_networks_input_is_rebuilt_from_its_history(rec):
    filtered = ulm.highpass_filter(rec, window=5)
    history = (*filtered.history, {"step": "enhance_bubbles"})
    np.testing.assert_array_equal(learning.filtered_like(rec, history).read(), filtered.read())
    assert learning.filtered_like(ulm.highpass_filter(rec, window=7), history) is None
