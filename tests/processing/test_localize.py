import numpy as np
import pandas as pd
import pytest

import napari_ulm as ulm
from napari_ulm.data import recording
from napari_ulm.data.errors import Cancelled
from napari_ulm.data.provenance import step
from napari_ulm.data.table import between, positions
from napari_ulm.io.recordings import write_recording
from tests.processing.spots import as_table, cluttered, drifting, noise, render, score


def rec(frames, **options):
    return ulm.Recording(frames, 1.0, 1000, **options)


def apart(shape, width, frames=12, seed=0):
    """Return the paths of bubbles that jitter about a lattice, so that none overlap."""
    width = np.broadcast_to(width, len(shape))
    lines = [np.arange(2 * w, n - 2 * w, 4 * w) for n, w in zip(shape, width, strict=True)]
    sites = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, len(shape))
    return sites + np.random.default_rng(seed).uniform(-0.4, 0.4, (frames, *sites.shape)) * width


def depth_ramp(shape):
    return np.linspace(0.1, 1, shape[1], dtype="f4").reshape(-1, *[1] * (len(shape) - 2))


KINDS = {
    "noise-free": lambda s: s,
    "signed": lambda s: s + noise(s.shape) / 12,
    "dark": lambda s: noise(s.shape) / 12 - s,
    "faint complex": lambda s: (1j * s + noise(s.shape, kind=complex) / 12) * 1e-12,
    "strong magnitude": lambda s: (
        np.abs(s + noise(s.shape, kind=complex) / 12).astype(float) * 1e12
    ),
    "8-bit": lambda s: (30 + 150 * s + 8 * noise(s.shape)).clip(0, 255).astype(np.uint8),
    "attenuated": lambda s: np.abs(s + noise(s.shape) / 15) * depth_ramp(s.shape)[::-1],
    "thresholded": lambda s: np.where((v := s + noise(s.shape) / 25) > 0.2, v, 0),
    "saturated": lambda s: np.minimum(s, 0.6),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("shape", "width"),
    [
        ((70, 90), 3),
        ((150, 150), 12),
        ((70, 130), (3, 9)),
        ((30, 30, 30), 3),
        ((36, 44, 44), (4, 7, 7)),
    ],
)
def test_defaults_find_every_bubble_once(shape, width, kind):
    paths = apart(shape, width, frames=12 if len(shape) == 2 else 4)
    found = ulm.localize(rec(KINDS[kind](render(paths, shape, width))))
    counts, error = score(found, as_table(paths), np.asarray(width) / 3)
    assert counts.jaccard > 0.97
    assert error < 0.08 * np.max(width)


@pytest.mark.parametrize("shape", [(40, 78, 118), (6, 40, 40, 40)])
def test_noise_alone_gives_next_to_nothing(shape):
    white, sector = noise(shape, kind=complex), np.arange(shape[-1]) < 0.4 * shape[-1]
    speckle = sum(np.roll(white, (i, j), (1, -1)) for i in range(3) for j in range(3))
    for frames in (
        *(white, white.real, np.abs(white), np.abs(white.real), 100 + white.real),
        *(speckle, speckle.real, np.abs(speckle), speckle * depth_ramp(shape)),
        *(np.abs(white) * sector, np.zeros(shape), np.full(shape, 7, np.uint8)),
    ):
        assert len(ulm.localize(rec(frames))) < 5e-5 * np.prod(shape)


@pytest.mark.parametrize("shape", [(50, 60), (30, 28, 32)])
@pytest.mark.parametrize(
    ("method", "most"), [("radial", 0.05), ("gaussian", 0.01), ("centroid", 0.2), ("trackpy", 0.25)]
)
def test_each_method_is_subpixel_in_mm(shape, method, most):
    paths, spacing = apart(shape, 3, frames=3), np.array([0.1, 0.3, 0.2])[: len(shape)]
    source = ulm.Recording(render(paths, shape, 3), spacing, 500, origin=4.0)
    found = ulm.localize(source, method)
    axes = list(source.grid.axes)
    found[axes] = (found[axes] - 4.0) / spacing
    counts, error = score(found, as_table(paths))
    assert counts.jaccard == 1
    assert error < most
    assert ulm.localize(source, method, max_bubbles=2)["frame"].tolist() == [0, 0, 1, 1, 2, 2]


def test_side_lobes_ghosts_and_carriers_are_not_bubbles():
    paths = apart((60, 60), 7)
    z, x = (np.arange(60) - paths[..., axis, None] for axis in (0, 1))
    lobed = np.einsum("tbz,tbx->tzx", np.exp(-(z**2) / 4), np.sinc(x / 3)) + 0j
    radio = np.einsum("tbz,tbx->tzx", np.exp(-(z**2) / 18) * np.cos(1.4 * z), np.exp(-(x**2) / 8))
    for frames in (lobed, radio):
        found = ulm.localize(rec(frames + noise(frames.shape) / 50))
        assert score(found, as_table(paths))[0].jaccard > 0.95
    paths = drifting((80, 80), 60, 4, margin=5, speed=1.0, seed=3)
    filtered = ulm.highpass_filter(rec(render(paths, (80, 80), 3) + noise((60, 80, 80)) / 50))
    assert score(ulm.localize(filtered), as_table(paths))[0].jaccard > 0.9


def test_default_filter_and_threshold_find_bubbles_under_tissue():
    frames, _, paths = cluttered((50, 60), 150, 8, rank=6)
    assert score(ulm.localize(ulm.svd_filter(rec(frames))), as_table(paths))[0].jaccard > 0.9


def test_a_network_output_is_cut_at_one_half_even_after_saving(tmp_path):
    frames = render(np.array([[[10, 10], [10, 30], [30.3, 20.6]]]), (50, 50), 3, [0.45, 0.55, 0.9])
    frames[0, 40:45, 36:44] = 1
    enhanced = rec(frames, history=(step("highpass_filter"), step("enhance_bubbles")))
    write_recording(enhanced, tmp_path / "enhanced.tif")
    for source in (enhanced, ulm.open_recording(tmp_path / "enhanced.tif")):
        found = ulm.localize(source)
        np.testing.assert_allclose(
            positions(found), [[10, 30], [30.3, 20.6], [42, 39.5]], atol=0.05
        )
        np.testing.assert_allclose(found["score"], [0.55, frames[0, 30, 21], 1], atol=1e-6)
    assert len(ulm.localize(enhanced, threshold=0.3)) == 4


def test_threshold_and_count_pick_the_brightest():
    paths, heights = apart((40, 40), 3, frames=1).round(), np.array([5, 9, 4, 8, 6, 3, 7, 10, 2])
    source = rec(render(paths, (40, 40), 3, heights))
    for options in ({"threshold": 6.5}, {"max_bubbles": 4}):
        np.testing.assert_allclose(np.sort(ulm.localize(source, **options)["score"]), [7, 8, 9, 10])


def test_any_range_and_any_chunking_give_the_same_rows(monkeypatch):
    frames = render(drifting((30, 34), 600, 3, 3), (30, 34), 3) + noise((600, 30, 34)) / 8
    source = ulm.highpass_filter(rec(frames, breaks=[290]))
    whole = ulm.localize(source)
    assert whole.attrs["breaks"] == (290,)
    monkeypatch.setattr(recording, "CHUNK_VOXELS", 7 * 30 * 34)
    for start, stop in ((0, 600), (255, 256), (280, 300), (599, 600), (10, 10)):
        expected = between(whole, start, stop).reset_index(drop=True)
        pd.testing.assert_frame_equal(ulm.localize(source, start=start, stop=stop), expected)


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 2, 9), (1, 9, 1), (3, 9, 1, 9), (2, 2, 2, 2)])
def test_tiny_frames_are_no_fault(shape):
    source = rec(noise(shape))
    found = ulm.localize(source, threshold=-9)
    assert source.grid.contains(positions(found)).all()


def test_bad_input_and_cancel():
    frames = noise((20, 9, 9))
    with pytest.raises(ulm.UlmError, match="width needs"):
        ulm.localize(rec(frames), width=(3, 3, 3))

    def cancel(fraction):
        raise Cancelled

    with pytest.raises(Cancelled):
        ulm.localize(rec(frames), progress=cancel)
    frames[13, 4, 4] = np.nan
    with pytest.raises(ulm.UlmError, match="Frame 13 holds NaN"):
        ulm.localize(rec(frames))


def test_real_kidney_clip_has_a_point_in_its_bright_spots_and_none_between(real_data):
    from scipy import ndimage

    path = real_data / "rat_kidney" / "normal_rat_kidney_frame50.mat"
    clip = ulm.open_recording(path, 1.0, 100, "zxt")
    frame = clip.read(40, 41)[0]
    found = ulm.localize(clip, start=40, stop=41)
    spots = ndimage.label(frame > 0)[0]
    hit = spots[tuple(positions(found).round().astype(int).T)]
    assert (hit > 0).mean() > 0.97
    assert np.isin(np.unique(spots[frame > 0.3]), hit).mean() > 0.95


SPECKLE = noise((60, 78, 118), kind=complex) / 2**0.5
DECIBELS = 20 * np.log10(np.abs(SPECKLE))
FRAME, DEPTH, LATERAL = np.indices(SPECKLE.shape, sparse=True)
SECTOR = np.abs(LATERAL - 59) < 0.7 * DEPTH


@pytest.mark.parametrize(
    "frames",
    [
        pytest.param(SPECKLE * (np.abs(FRAME - 30) > 2), id="five blank frames"),
        pytest.param(SPECKLE * (FRAME < 20), id="padded with zeros"),
        pytest.param(SPECKLE * (LATERAL < 20), id="a narrow field"),
        pytest.param(np.where(SECTOR, 16 + 30 * np.abs(SPECKLE), 16), id="a grey surround"),
        pytest.param(np.where(SECTOR, DECIBELS, -60), id="a surround at the floor"),
        pytest.param(((DECIBELS - 5) * 6).clip(0).astype("u1"), id="cut off at black"),
    ],
)
def test_blank_parts_do_not_pass_for_a_low_noise(frames):
    assert len(ulm.localize(rec(frames))) < 30


def test_bubbles_are_found_among_the_specks_of_a_picture_cut_off_at_black():
    paths = apart((78, 118), 4, frames=60)
    level = 20 * np.log10(np.abs(SPECKLE + 10 * render(paths, (78, 118), 4)))
    found = ulm.localize(rec(((level - 5) * 6).clip(0).astype("u1")))
    assert score(found, as_table(paths))[0].f1 > 0.98
