"""The whole chain, from files to maps.

`python -m tests.benchmarks.time_pipeline` prints how time and memory grow with the length.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import scipy.io

import napari_ulm as ulm
from napari_ulm.pipeline.batch import run_batch
from napari_ulm.pipeline.presets import PRESETS
from napari_ulm.pipeline.process import process
from tests.benchmarks.harness import Case, cli
from tests.processing.spots import cluttered

PALA = PRESETS["pala-rat-brain"]


def pala_blocks(folder, count):
    """Write an acquisition as PALA lays it out; the blocks are links to one file."""
    folder.mkdir()
    frames = cluttered((78, 118), 800, 80, rank=4, width=2.2)[0]
    geometry = {"Size": [78, 118, 1], "PDelta": [1.0, 0.0, 1.0], "Origin": [0.0, 0.0, 0.0]}
    timing = {"FrameRateUF": 1000.0, "TwFreq": 15.625}
    first = folder / "block_001.mat"
    scipy.io.savemat(first, {"IQ": frames.transpose(1, 2, 0), "UF": timing, "PData": geometry})
    for number in range(2, count + 1):
        (folder / f"block_{number:03}.mat").hardlink_to(first)
    return folder


def volume_blocks(folder, count):
    """Write blocks of 256 volumes of 64³."""
    folder.mkdir()
    np.save(folder / "block_001.npy", cluttered((64, 64, 64), 256, 100, rank=4)[0])
    for number in range(2, count + 1):
        (folder / f"block_{number:03}.npy").hardlink_to(folder / "block_001.npy")
    return folder


def afresh(output, call):
    return lambda: (shutil.rmtree(output, ignore_errors=True), call())


def cases(folder):
    blocks, output = pala_blocks(folder / "IQ", 10), folder / "results"
    block = blocks / "block_001.mat"
    for name in ("pala-rat-brain", "default"):
        yield Case(
            f"One 800 × 78 × 118 block, file to maps, {name} preset",
            "API",
            lambda name=name: process(ulm.open_recording(block), PRESETS[name]),
            limit=0.8,
        )
    work = "The same block to CSV and TIFF files, pala-rat-brain preset"
    yield Case(work, "API", afresh(output, lambda: run_batch([block], output, PALA)), limit=0.8)
    for title, source in ((work, block), ("Ten such blocks to files", blocks)):
        command = cli("run", source, "--preset", "pala-rat-brain", "-o", output)
        yield Case(title, "CLI", afresh(output, command), repeats=1)


def growth():
    volumes = ["--spacing", "0.3", "--frame-rate", "1000", "--axes", "tzyx", "--contiguous"]
    for title, write, counts, flags in (
        ("800 × 78 × 118", pala_blocks, (10, 100), ["--contiguous"]),
        ("256 × 64³", volume_blocks, (2, 20), volumes),
    ):
        for count in counts:
            with tempfile.TemporaryDirectory() as scratch:
                source, output = write(Path(scratch, "IQ"), count), Path(scratch, "results")
                command = [sys.executable, "-m", "napari_ulm.cli.main", "run", source, "-o", output]
                print(f"{count} blocks of {title}: {watched([*command, *flags])}", flush=True)


def watched(command):
    """Run the command; return its CPU time, and its peak resident memory sampled every 20 ms."""
    child, peak = psutil.Popen(command), 0
    while child.status() != psutil.STATUS_ZOMBIE:
        peak = max(peak, child.memory_info().rss)
        time.sleep(0.02)
    seconds = sum(child.cpu_times()[:2])
    if child.wait():
        raise RuntimeError("The run failed.")
    return f"{seconds:.1f} s of CPU, {peak / 2**30:.2f} GiB"


if __name__ == "__main__":
    growth()
