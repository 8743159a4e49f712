import numpy as np
import pandas as pd
import pytest

import napari_ulm as ulm
from napari_ulm.evaluation.detections import detection_counts
from napari_ulm.evaluation.peaks import best_counts, detector_counts, detector_images
from napari_ulm.studies.bubble_scores import needed_decibels
from napari_ulm.studies.bubble_views import accumulate, line_across_vessel, line_profiles
from tests.processing.spots import as_table, drifting, noise, render


def test_accumulation_sums_blocks_then_takes_the_deviation():
    frames = noise((27, 3, 4, 5), kind=complex)
    wanted = abs(frames[:24]).reshape(3, 8, 3, 4, 5).sum(0).std(0)
    np.testing.assert_allclose(accumulate(ulm.Recording(frames, 1, 1), block=8), wanted, 1e-4)


def test_the_profile_crosses_a_slanted_vessel_at_its_true_width():
    grid = ulm.Grid((50, 60), 0.1, (4, -3))
    z, x = np.indices(grid.shape)
    image = np.exp(-0.5 * ((0.6 * z + 0.8 * x - 40) / 2) ** 2)
    distance, values = line_profiles({"a": image}, grid, line_across_vessel(image, grid))["a"]
    assert np.ptp(distance[values >= 0.5]) == pytest.approx(0.2 * 2.355, abs=0.05)


def test_the_level_needed_is_interpolated_in_decibels():
    scores = pd.DataFrame({"mixing": [0, 1, 10] * 2, "f1": [0, 0.5, 0.9, 0, 0.1, 0.6]})
    needed = needed_decibels(scores.assign(method=list("aaabbb")))
    assert needed["a"] == pytest.approx(10)
    assert np.isnan(needed["b"])


def test_the_baseline_is_no_worse_than_the_packages_own_detector():
    paths = drifting((64, 64), 20, 6, margin=4, speed=1)
    frames = render(paths, (64, 64), 4, 2.5) + noise((20, 64, 64), kind=complex)
    rec, truth = ulm.Recording(frames, 1, 1), as_table(paths)
    best = best_counts([detector_counts(detector_images(frames), truth, rec.grid)])
    assert best.f1 >= detection_counts(ulm.localize(rec), truth, rec.grid).f1
    assert best.f1 > 0.8
