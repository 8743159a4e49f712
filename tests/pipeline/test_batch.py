import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import napari_ulm as ulm
from napari_ulm.cli.main import main
from napari_ulm.data.errors import Cancelled
from napari_ulm.io.maps import read_map
from napari_ulm.pipeline import parts
from napari_ulm.pipeline.batch import run_batch
from napari_ulm.pipeline.job import read_record
from napari_ulm.pipeline.process import process
from napari_ulm.pipeline.settings import Settings
from napari_ulm.pipeline.settings_file import read_settings, write_settings
from tests.processing.spots import cluttered

SETTINGS = Settings(
    recording={"spacing": 0.1, "frame_rate": 1000, "axes": "tzx"},
    svd={"remove": 2, "block": 32},
    maps={"refine": 2},
)
FIXTURE = Path(__file__).parents[1] / "fixtures" / "results-1"
RESULTS = ["points.csv", "tracks.csv", "density.tif", "direction.tif", "power_doppler.tif"]

# The command, with small parts, killed outright once it has saved three of them.
KILLED_RUN = """
import os, sys
from napari_ulm.cli.main import main
from napari_ulm.pipeline import job, parts
parts.PART_VOXELS, save = 1, job.Job.save
job.Job.save = lambda self, span, part: os._exit(9) if span[0] == 96 else save(self, span, part)
main(sys.argv[1:])
"""


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(parts, "PART_VOXELS", 1)


@pytest.fixture
def computed(monkeypatch):
    """The first frame of each part that this process computes."""
    starts, original = [], parts.Chain.part

    def part(self, span, *rest):
        starts.append(span[0])
        return original(self, span, *rest)

    monkeypatch.setattr(parts.Chain, "part", part)
    return starts


def saved(path, frames=160, seed=0):
    path.parent.mkdir(exist_ok=True)
    np.save(path, cluttered((24, 28), frames, 4, rank=2, seed=seed)[0])
    return path


def contents(folder):
    return {name: (folder / name).read_bytes() for name in RESULTS}


def test_the_command_writes_what_process_returns_and_carries_on_past_bad_files(tmp_path, capsys):
    good = [saved(tmp_path / day / "rat é.npy", seed=i) for i, day in enumerate(["day 1", "day 2"])]
    cut, holed = saved(tmp_path / "cut.npy"), saved(tmp_path / "holed.npy")
    cut.write_bytes(cut.read_bytes()[:5000])
    np.load(holed, mmap_mode="r+")[70, 3, 3] = np.nan
    write_settings(SETTINGS, tmp_path / "s.toml")
    files = [cut, good[0], tmp_path / "absent.npy", holed, good[1]]
    out = tmp_path / "out"
    words = ["run", *files, "--settings", tmp_path / "s.toml", "--frame-rate", 500, "-o", out]
    assert main(list(map(str, words))) == 1
    said = capsys.readouterr()
    assert "3 of 5 recordings failed" in said.err
    assert "holed.npy: failed: Frame 70 holds NaN" in said.out
    report = json.loads((out / "report.json").read_text())["recordings"]
    assert [row["status"] for row in report] == ["failed", "done", "failed", "failed", "done"]
    assert not (out / "holed").exists()

    folder = Path(report[4]["folder"])
    used = read_settings(folder / "settings.toml")
    assert used == SETTINGS.updated(recording={"frame_rate": 500})
    expected = process(ulm.open_recording(good[1], **used["recording"]), used)
    tracks = ulm.read_points(folder / "tracks.csv")
    assert tracks.equals(expected.tracks)
    assert tracks.attrs["frame_rate"] == 500
    assert report[4]["tracks"] == tracks["track"].nunique() > 0
    for name, image in expected.maps.items():
        written = read_map(folder / f"{name}.tif")
        np.testing.assert_array_equal(written.array, image.array)
        assert (written.grid, written.unit) == (image.grid, image.unit)


def test_a_killed_run_resumes_with_the_same_result(tmp_path, computed):
    path = saved(tmp_path / "a.npy")
    write_settings(SETTINGS, tmp_path / "s.toml")
    words = ["run", path, "-s", tmp_path / "s.toml", "-o", tmp_path / "out"]
    assert subprocess.run([sys.executable, "-c", KILLED_RUN, *words]).returncode == 9
    assert not (tmp_path / "out" / "a").exists()
    assert run_batch([path], tmp_path / "out", SETTINGS)[0].status == "done"
    assert run_batch([path], tmp_path / "out", SETTINGS)[0].status == "kept"
    assert computed == [96, 128]
    assert not list((tmp_path / "out").rglob("*.npz"))
    run_batch([path], tmp_path / "whole", SETTINGS)
    assert contents(tmp_path / "out" / "a") == contents(tmp_path / "whole" / "a")


@pytest.mark.parametrize("change", ["settings", "input"])
def test_parts_of_other_settings_or_input_are_not_used(change, tmp_path, computed):
    def cancel(fraction):
        if fraction > 0.5:
            raise Cancelled

    path = saved(tmp_path / "a.npy")
    with pytest.raises(Cancelled):
        run_batch([path], tmp_path / "out", SETTINGS, progress=cancel)
    assert list((tmp_path / "out").rglob("*.npz"))
    computed.clear()
    if change == "input":
        saved(path, seed=1)
    settings = SETTINGS.updated(svd={"remove": 3}) if change == "settings" else SETTINGS
    run_batch([path], tmp_path / "out", settings)
    assert computed == [0, 32, 64, 96, 128]


def test_finished_results_and_inputs_are_never_written_over(tmp_path):
    path, out = saved(tmp_path / "a.npy", 40), tmp_path / "out"

    def second_run(outcome):
        with pytest.raises(ulm.UlmError, match="Another run"):
            run_batch([path], out, SETTINGS)

    run_batch([path], out, SETTINGS, report=second_run)
    before = contents(out / "a")
    with pytest.raises(ulm.UlmError, match="other settings for link"):
        run_batch([saved(tmp_path / "b.npy", 40)], out, SETTINGS.updated(link={"max_gap": 1}))
    (out / "b").mkdir()
    others = [saved(tmp_path / "other" / "a.npy", 40, seed=1), tmp_path / "b.npy"]
    outcomes = run_batch(others, out, SETTINGS)
    outcomes += run_batch([path], out, SETTINGS.updated(recording={"spacing": 0.2}))
    assert all("holds something other" in outcome.error for outcome in outcomes)
    assert contents(out / "a") == before
    with pytest.raises(ulm.UlmError, match="inside the input"):
        run_batch([tmp_path], out, SETTINGS)
    (out / "report.json").write_text('{"mine": 1}')
    with pytest.raises(ulm.UlmError, match="of something else"):
        run_batch([path], out, SETTINGS)


def test_results_of_another_version_are_not_added_to(tmp_path):
    shutil.copytree(FIXTURE, tmp_path / "out" / "rat")
    record = read_record(FIXTURE)
    assert record["tracks"] == 7
    settings = Settings(**record["method"], recording=SETTINGS["recording"])
    (outcome,) = run_batch([saved(tmp_path / "a.npy", 40)], tmp_path / "out", settings)
    assert "another version" in outcome.error


def test_a_cluster_that_loses_a_worker_gives_the_local_result(tmp_path, computed):
    import psutil
    from distributed import Client, LocalCluster

    paths = [saved(tmp_path / "a.npy", 640), tmp_path / "absent.npy", saved(tmp_path / "b.npy")]
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=0, local_directory=tmp_path, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads", "1"]
        command += ["--host", "127.0.0.1", "--no-nanny", "--no-dashboard", "--name"]
        workers = [subprocess.Popen([*command, name], stderr=subprocess.DEVNULL) for name in "01"]

        def listening():
            sockets = psutil.Process().net_connections()
            return {socket.laddr for socket in sockets if socket.status == "LISTEN"}

        def kill_one_at_work(fraction):
            assert listening() == before
            busy = [worker for worker, tasks in client.processing().items() if tasks]
            # At the first chance: later parts are so quick that no worker may be seen at work.
            if busy and not lost:
                lost.append(int(cluster.scheduler.workers[busy[0]].name))
                workers[lost[0]].kill()
                workers[lost[0]].wait()

        try:
            client.wait_for_workers(2, timeout=120)
            before, lost = listening(), []
            outcomes = run_batch(paths, tmp_path / "cluster", SETTINGS, address, kill_one_at_work)
            assert lost
            assert sorted(worker.poll() is None for worker in workers) == [False, True]
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert [outcome.status for outcome in outcomes] == ["done", "failed", "done"]
    assert not computed
    run_batch(paths, tmp_path / "local", SETTINGS)
    for name in "ab":
        assert contents(tmp_path / "cluster" / name) == contents(tmp_path / "local" / name)
