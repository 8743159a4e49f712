import numpy as np
import pytest

from napari_ulm import UlmError
from napari_ulm.processing.tank_labels import elbow, label_bubbles
from tests.processing.spots import as_table, noise, render, score

PATHS = np.array([[5.2, 6, 5], [14, 17.4, 22]]) + np.arange(8)[:, None, None] * [
    [0, 1, 1],
    [1, 0, -1.5],
]
SHAPE = (28, 24, 28)


@pytest.fixture(scope="module")
def labels():
    frames = render(PATHS, SHAPE, 3, [1.0, 0.6]) + noise((8, *SHAPE), kind=complex) * 0.03
    frames[3] += render(np.array([[[22, 4, 22]]]), SHAPE, 3)[0]  # seen in one frame only
    return label_bubbles(frames * 1e-5)


def test_lasting_bubbles_are_found_and_nothing_else(labels):
    counts, error = score(labels.tracks, as_table(PATHS))
    assert (counts.tp, counts.fp, counts.fn) == (16, 0, 0)
    assert error < 0.4
    assert labels.tracks["track"].nunique() == 2


def test_each_bubble_peaks_at_one_and_the_rest_is_zero(labels):
    assert (labels.target == 1).sum() == 16
    near = render(PATHS, SHAPE, 3) > 0.05
    assert not labels.target[~near].any()


def test_a_patch_leaves_out_the_bubbles_that_it_cuts(labels):
    patch = labels.patch(np.s_[0:8, 0:10, 0:16, 0:11])
    assert patch.max((1, 2, 3)).tolist() == [1] * 4 + [0] * 4  # x runs from 5 to 12
    assert labels.target[4, :10, :16, :11].max() == 1


def test_the_elbow_parts_noise_from_bubbles():
    rng = np.random.default_rng(0)
    faint, bright = rng.rayleigh(1, 2000), rng.normal(30, 5, 200)
    cut = elbow(np.r_[faint, bright, 1e4])
    assert (faint > cut).mean() < 0.02
    assert (bright > cut).all()
    assert (bright >= elbow(bright)).mean() > 0.9


def test_an_empty_tank_is_refused():
    with pytest.raises(UlmError, match="No bubble"):
        label_bubbles(np.zeros((3, 16, 16)))
