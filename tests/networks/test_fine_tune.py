import numpy as np
import pytest

import napari_ulm as ulm
from napari_ulm.networks.bubbles.fine_tune import fine_tune
from napari_ulm.networks.bubbles.reviewed import Reviewed
from tests.processing.spots import as_table, drifting, noise, render

SHAPE, EVERYWHERE = (48, 48), ((-0.5, -0.5), (47.5, 47.5))


@pytest.fixture
def ringing():
    """Bubbles that ring, so that each shows 3 pixels deeper than this user's labels put it."""
    paths = drifting((45, 48), 32, 5, margin=3, speed=1.5)
    frames = render(paths + np.array([3, 0]), SHAPE, 3, 20)
    return ulm.Recording(abs(frames + noise(frames.shape, kind=complex)), 1, 100), as_table(paths)


def test_it_learns_the_users_labels(ringing, tmp_path):
    rec, labels = ringing
    boxes = [(t, t + 1, *EVERYWHERE) for t in range(32)]
    path, before, after = fine_tune(rec, labels, boxes, tmp_path, learning_rate=2e-3)
    assert before.tp + before.fn == after.tp + after.fn == 40  # the last quarter
    assert before.f1 < 0.2
    assert after.f1 > 0.8
    assert ulm.enhance_bubbles(rec, path).history[-1]["model"] == str(path)
    with pytest.raises(ulm.UlmError, match="another set of labels"):
        fine_tune(rec, labels[1:], boxes, tmp_path, learning_rate=2e-3)


def test_only_reviewed_pixels_count_and_none_is_on_both_sides(ringing):
    boxes = [(2, 6, (0, 0), (9, 4)), (20, 24, *EVERYWHERE)]
    training, held = (part.known(0, 32) for part in Reviewed.of(*ringing, boxes).split(0.25))
    assert training.sum() == 4 * 10 * 5 + 2 * 48 * 48
    assert np.flatnonzero(held.any((1, 2))).tolist() == [22, 23]
    assert not (training & held).any()


def test_the_4d_unet_can_be_tuned_too(tmp_path):
    paths = drifting((16, 16, 16), 8, 1, margin=4)
    frames = render(paths, (16, 16, 16), 3, 9) + noise((8, 16, 16, 16), kind=complex)
    rec = ulm.Recording(frames, 1, 100, abs(frames) ** 2 / 150)
    tuned = fine_tune(rec, as_table(paths), [(0, 8, (0,) * 3, (15,) * 3)], tmp_path, "unet4d", 20)
    assert tuned.before.f1 < tuned.after.f1 == 1  # with no Doppler shift, it looked like tissue


def test_too_little_is_refused(ringing, tmp_path):
    rec, labels = ringing
    with pytest.raises(ulm.UlmError, match="two reviewed frames"):
        fine_tune(rec, labels, [(3, 4, *EVERYWHERE)], tmp_path)
    with pytest.raises(ulm.UlmError, match="no bubble"):
        fine_tune(rec, labels[:0], [(0, 9, *EVERYWHERE)], tmp_path)
