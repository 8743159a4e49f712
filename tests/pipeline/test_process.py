import tracemalloc

import numpy as np
import pandas as pd
import pytest

import napari_ulm as ulm
from napari_ulm.data.frames import Frames
from napari_ulm.data.provenance import step
from napari_ulm.pipeline import parts
from napari_ulm.pipeline import process as module
from napari_ulm.pipeline.parts import Chain
from napari_ulm.pipeline.presets import PRESETS
from napari_ulm.pipeline.process import assemble, process
from napari_ulm.pipeline.settings import Settings
from napari_ulm.processing.doppler import power_doppler
from napari_ulm.processing.maps import map_grid, saturation_curve, track_maps
from napari_ulm.processing.smoothing import smooth_tracks
from tests.processing.spots import as_table, cluttered, drifting, noise, render, score


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(parts, "PART_VOXELS", 1)
    monkeypatch.setattr(module, "POINTS_AT_ONCE", 1)


def by_start(tracks):
    """Return the tracks in an order that does not depend on their numbers."""
    first = tracks.groupby("track")[["frame", "x"]].transform("first").add_suffix("0")
    ordered = tracks.join(first).sort_values(["frame0", "x0", "frame"])
    return ordered.drop(columns="track").reset_index(drop=True)


@pytest.mark.parametrize("shape", [(30, 36), (14, 12, 16)])
def test_the_chain_in_parts_equals_the_functions_called_in_turn(shape, small_parts):
    blinking = np.random.default_rng(0).random((300, 12)) > 0.25
    frames = render(drifting(shape, 300, 12, 1, speed=0.5), shape, 2.5, blinking)
    rec = ulm.Recording(frames + noise(frames.shape) / 30 + 5, 0.1, 100, breaks=[130])
    linking = {"max_speed": 20, "max_gap": 2, "min_length": 4}
    seen = []
    result = process(rec, Settings(svd={"remove": 1, "block": 20}, link=linking), seen.append)

    filtered = ulm.svd_filter(rec, 1, 20)
    points = ulm.localize(filtered)
    tracks = smooth_tracks(ulm.link(points, 100, **linking), 100)
    assert tracks["track"].nunique() > 30
    pd.testing.assert_frame_equal(result.points, points)
    pd.testing.assert_frame_equal(by_start(result.tracks), by_start(tracks))
    assert result.tracks.attrs == tracks.attrs
    grid = map_grid(rec.grid)
    maps = track_maps(tracks, grid, 100) | {"power_doppler": power_doppler(filtered)}
    for name in ("density", "speed", "axial_velocity", "power_doppler"):
        np.testing.assert_allclose(result.maps[name].array, maps[name].array, atol=1e-4)
    pd.testing.assert_frame_equal(result.saturation, saturation_curve(tracks, grid, 100))
    assert seen == sorted(seen)
    assert seen[-1] == 1


def test_the_pala_preset_recovers_positions_and_speeds():
    frames, _, paths = cluttered((78, 118), 120, 90, rank=4, width=2.2)
    result = process(ulm.Recording(frames, 0.09856, 1000), PRESETS["pala-rat-brain"])
    assert result.points.groupby("frame").size().max() == 90
    assert result.tracks.groupby("track").size().min() >= 16
    assert score(result.tracks, as_table(paths * 0.09856), 0.15)[0].precision > 0.9
    true_speed = np.linalg.norm(np.diff(paths, axis=0), axis=-1) * 98.56
    speed = np.hypot(result.tracks["vz"], result.tracks["vx"])
    assert np.median(speed) == pytest.approx(np.median(true_speed), rel=0.15)
    assert result.maps["density"].array.shape == (780, 1180)


def test_the_network_runs_in_the_chain_and_its_output_is_not_filtered_again():
    rec = ulm.Recording(cluttered((32, 32), 24, 3, rank=1)[0], 0.1, 1000)
    enhanced = ulm.enhance_bubbles(ulm.highpass_filter(rec))
    found = process(rec, PRESETS["network"]).points
    assert [made["step"] for made in found.attrs["history"]][1] == "enhance_bubbles"
    pd.testing.assert_frame_equal(found, ulm.localize(enhanced))
    still = render(np.full((5, 1, 2), 9.0), (20, 20), 3)
    assert len(process(ulm.Recording(still, 1, 1, history=(step("enhance_bubbles"),))).tracks) == 5


def test_a_recording_without_bubbles_gives_empty_results():
    result = process(ulm.Recording(np.zeros((20, 8, 8)), 0.1, 100))
    assert result.tracks.empty
    assert not result.maps["density"].array.any()
    assert not result.saturation["fraction"].any()


def test_memory_is_flat_at_ten_times_the_length(small_parts):
    blinking = (np.arange(256)[:, None] + np.arange(30)) % 16 > 0
    loop = render(drifting((40, 40), 256, 30, 2), (40, 40), 2.5, blinking)

    def peak(count):
        frames = Frames(lambda a, b: loop[np.arange(a, b) % 256], (count, 40, 40), "f4")
        chain = Chain(ulm.Recording(frames, 0.1, 1000), Settings(svd={"remove": 1}))
        tracemalloc.start()
        assemble(chain, map(chain.part, chain.spans()), len, len)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(256)
    assert peak(7680) < 1.2 * peak(768)
