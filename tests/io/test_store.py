import shutil
import subprocess
import sys

import numpy as np
import pytest
import zarr

from napari_ulm import Recording, ResultStore, UlmError, open_recording
from napari_ulm.data.errors import Cancelled
from napari_ulm.data.provenance import step

SHAPE = (10, 512, 512)  # A frame to a stored chunk


@pytest.fixture
def source(tmp_path):
    np.save(tmp_path / "in.npy", np.arange(10, dtype="u1")[:, None, None] * np.ones(SHAPE, "u1"))
    return open_recording(tmp_path / "in.npy", 0.1, 100, "tzx")


def scaled(rec, gain, computed):
    def read(start, stop):
        computed.extend(range(start, stop))
        return rec.read(start, stop) * gain

    return rec.derive(read, np.float32, step("scale", gain=gain))


def firsts(rec):
    return rec.read()[:, 0, 0].tolist()


def test_starts_at_the_frame_on_screen_and_resumes(tmp_path, source):
    def cancel(fraction):
        if fraction >= 0.6:
            raise Cancelled

    computed, path = [], tmp_path / "out.zarr"
    store = ResultStore(path, scaled(source, 2, computed))
    view = store.recording
    with pytest.raises(Cancelled):
        store.fill(7, cancel, frames=2)
    assert computed == [6, 7, 8, 9, 0, 1]
    assert firsts(view) == [0, 2, 0, 0, 0, 0, 12, 14, 16, 18]
    with pytest.raises(UlmError, match="unfinished"):
        open_recording(path)
    # Frame 0 is all zeros, and still counts as done.
    ResultStore(path, scaled(source, 2, computed)).fill(frames=2)
    assert computed[6:] == [2, 3, 4, 5]
    assert store.complete
    assert firsts(open_recording(path)) == list(range(0, 20, 2))
    assert open_recording(path).identity == view.identity == source.identity


def test_resumes_after_a_kill(tmp_path, source):
    script = """if True:
        import os, sys, napari_ulm as ulm
        from napari_ulm.data.provenance import step
        rec = ulm.open_recording(sys.argv[1], 0.1, 100, "tzx")
        read = lambda a, b: os._exit(9) if a == 4 else rec.read(a, b) * 2
        ulm.ResultStore(sys.argv[2], rec.derive(read, "f4", step("scale", gain=2))).fill(frames=2)
    """
    command = [sys.executable, "-c", script, source.path, tmp_path / "out.zarr"]
    assert subprocess.run(command, check=False).returncode == 9
    computed = []
    store = ResultStore(tmp_path / "out.zarr", scaled(source, 2, computed))
    store.fill()
    assert computed == [4, 5, 6, 7, 8, 9]
    assert firsts(store.recording) == list(range(0, 20, 2))


def test_a_copy_that_lost_chunks_is_refused(tmp_path, source):
    ResultStore(tmp_path / "out.zarr", source).fill()
    shutil.rmtree(tmp_path / "out.zarr/0/7")
    with pytest.raises(UlmError, match="9 of its 10 chunks"):
        open_recording(tmp_path / "out.zarr")


def test_never_mixes_settings_or_inputs(tmp_path, source):
    path = tmp_path / "out.zarr"
    ResultStore(path, scaled(source, 2, [])).fill()
    with pytest.raises(UlmError, match="other settings"):
        ResultStore(path, scaled(source, 3, []))
    np.save(source.path, np.load(source.path) * (np.arange(10) != 3)[:, None, None].astype("u1"))
    with pytest.raises(UlmError, match="another input"):
        ResultStore(path, scaled(source, 2, []))
    assert not ResultStore(path, scaled(source, 3, []), overwrite=True).recording.read().any()


def test_inputs_in_memory_are_told_apart_by_any_value(tmp_path):
    frames = np.ones((20, 4, 5), np.float32)
    changed = frames.copy()
    changed[1, 2, 3] = 0
    recs = [Recording(values, 0.1, 100) for values in (frames, frames.copy(), changed)]
    recs.append(scaled(recs[0], 2, []))  # A closure, which does not pickle
    paths = [ResultStore.inside(tmp_path, rec).path for rec in recs]
    assert paths[0] == paths[1]
    assert len(set(paths)) == 3


def test_a_whole_acquisition_opens_without_touching_a_chunk(tmp_path, monkeypatch):
    array = zarr.create_array(
        tmp_path / "a.zarr", shape=(165_000, 64, 64, 64), dtype="c8", chunks=(1, 64, 64, 64)
    )
    array[100_000] = 1j
    reads, read = [], zarr.Array.__getitem__
    monkeypatch.setattr(zarr.Array, "__getitem__", lambda a, k: reads.append(k[0]) or read(a, k))
    rec = open_recording(tmp_path / "a.zarr", 0.4, 500, "tzyx")
    assert rec.read(100_000, 100_001).mean() == 1j
    assert reads == [slice(100_000, 100_001)]
