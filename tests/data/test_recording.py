import pickle

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_ulm as ulm
from napari_ulm.data.frames import Blocks, Frames, as_dask

FRAMES = np.arange(23 * 4 * 5, dtype=np.float32).reshape(23, 4, 5)
EDGES = [0, 1, 8, 16, 23]


def block(index):
    return FRAMES[EDGES[index] : EDGES[index + 1]]


@given(st.lists(st.slices(23) | st.integers(-23, 22), min_size=1, max_size=5))
def test_frames_in_blocks_slice_like_numpy(keys):
    lazy = pickle.loads(pickle.dumps(Frames(Blocks(block, EDGES), FRAMES.shape, FRAMES.dtype)))
    for key in keys:
        np.testing.assert_array_equal(lazy[key], FRAMES[key])
        np.testing.assert_array_equal(lazy[key, 1:3, 2], FRAMES[key, 1:3, 2])


def test_a_slice_of_a_huge_dask_view_reads_one_frame_through_a_small_graph():
    asked = []

    def read(start, stop):
        asked.append((start, stop))
        return np.full((stop - start, 8, 8, 8), start, np.float32)

    plane = as_dask(Frames(read, (165_000, 8, 8, 8), np.float32))[90_000, :, 3]
    assert asked == []
    assert (plane.compute() == 90_000).all()
    assert asked == [(90_000, 90_001)]


def test_data_is_a_dask_array_with_the_stored_values():
    rec = ulm.Recording(FRAMES * 1j, spacing=(0.1, 0.2), frame_rate=50)
    assert isinstance(rec.data, da.Array)
    np.testing.assert_array_equal(rec.data.compute(), FRAMES * 1j)


@pytest.mark.parametrize(
    ("array", "spacing", "rate", "words"),
    [
        (FRAMES[0], 0.1, 50, "axes"),
        (FRAMES[:0], 0.1, 50, "empty"),
        (FRAMES, (0.1, 0.1, 0.1), 50, "spacing"),
        (FRAMES, (0.1, -1), 50, "above 0"),
        (FRAMES, None, 50, "spacing"),
        (FRAMES, 0.1, None, "frame rate"),
        (FRAMES, 0.1, np.nan, "frame rate"),
        (FRAMES.astype(str), 0.1, 50, "numbers"),
    ],
)
def test_what_is_no_recording_is_refused(array, spacing, rate, words):
    with pytest.raises(ulm.UlmError, match=words):
        ulm.Recording(array, spacing, rate)


def test_reading_names_the_frame_with_nan_but_passes_huge_values():
    frames = np.full(FRAMES.shape, 3e38, np.float32)
    frames[17, 1, 1] = np.nan
    rec = ulm.Recording(frames, 0.1, 50)
    assert rec.read(0, 17).shape == (17, 4, 5)
    with pytest.raises(ulm.UlmError, match="Frame 17 holds NaN"):
        rec.read(10, 20)


def test_chunks_cover_the_frames_and_never_span_a_break():
    rec = ulm.Recording(FRAMES, 0.1, 50, breaks=[7, 20])
    assert rec.chunks(5) == [(0, 5), (5, 7), (7, 12), (12, 17), (17, 20), (20, 23)]


def test_identity_follows_the_values_and_survives_filtering():
    rec = ulm.Recording(FRAMES, 0.1, 50)
    assert ulm.Recording(FRAMES.astype(">i4"), 0.3, 10).identity == rec.identity
    assert ulm.highpass_filter(rec).identity == rec.identity
    assert rec.replace(array=FRAMES + 1).identity != rec.identity


def test_a_refined_grid_covers_the_same_field():
    grid = ulm.Grid((3, 4), (0.2, 0.5), (1, -1))
    fine = grid.refined(5)
    for index, fine_index in (([-0.5, -0.5], [-0.5, -0.5]), ([2.5, 3.5], [14.5, 19.5])):
        np.testing.assert_allclose(grid.to_mm(index), fine.to_mm(fine_index))


def test_an_absurd_grid_is_refused():
    with pytest.raises(ulm.UlmError, match="over the limit"):
        ulm.Grid.around(np.array([[0, 0], [9e3, 9e3]]), 0.001)


def test_values_as_matlab_files_give_them_are_taken():
    rec = ulm.Recording(list(FRAMES), np.array([[0.1, 0.2]]), np.array([[500]], np.uint16))
    assert (rec.shape, rec.spacing, rec.frame_rate) == (FRAMES.shape, (0.1, 0.2), 500)
    assert ulm.highpass_filter(rec, window=np.array([[5]])).history[-1]["window"] == 5
    with pytest.raises(ulm.UlmError, match=r"must be a ulm\.Recording"):
        ulm.svd_filter(FRAMES)
