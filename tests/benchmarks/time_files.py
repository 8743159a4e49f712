"""Reading and writing, beside the library call that a lab's script would make."""

import os
import shutil

import h5py
import numpy as np
import pandas as pd
import scipy.io
import zarr

from napari_ulm import Recording, open_recording, read_points, write_points, write_recording
from tests.benchmarks.harness import Case, cli
from tests.io.matfiles import pala_settings, save, speckle


def cases(folder):
    yield from _recordings(folder)
    yield from _tables(folder)


def _recordings(folder):
    iq = speckle((78, 118, 800))
    variables = {"IQ": iq, **pala_settings(78, 118)}
    for version in ("6", "7"):
        path = save(folder / f"v{version}.mat", variables, version)
        yield Case(
            f"Read a MATLAB v{version} block, 800 × 78 × 118 complex",
            "API",
            lambda path=path: open_recording(path).read(),
            "scipy loadmat",
            lambda path=path: np.ascontiguousarray(scipy.io.loadmat(path)["IQ"].transpose(2, 0, 1)),
            ratio=2,
        )
    (folder / "IQ").mkdir()
    for number in range(240):
        os.link(folder / "v7.mat", folder / f"IQ/block_{number + 1:03}.mat")
    yield Case(
        "Open a folder of 240 such blocks", "API", lambda: open_recording(folder / "IQ"), limit=1
    )

    whole = folder / "whole.zarr"
    zarr.create_array(whole, shape=(165_000, 64, 64, 64), dtype="c8", chunks=(1, 64, 64, 64))
    yield Case(
        "Open 165,000 × 64³ complex, sparse Zarr, and read a volume",
        "API",
        lambda: open_recording(whole, 0.4, 500, "tzyx").data[100_000].compute(),
        limit=1,
    )
    rec = Recording(np.ascontiguousarray(iq.transpose(2, 0, 1)), 0.1, 1000)

    def plain_zarr():
        shutil.rmtree(folder / "peer.zarr", ignore_errors=True)
        zarr.save_array(folder / "peer.zarr", rec.source)

    yield Case(
        "Write that block as OME-Zarr",
        "API",
        lambda: write_recording(rec, folder / "out.zarr"),
        "zarr's defaults",
        plain_zarr,
        ratio=2,
    )
    yield Case(
        "Convert that block to TIFF",
        "CLI",
        cli("convert", folder / "v7.mat", folder / "out.tif", "--overwrite"),
    )


def _tables(folder):
    rng = np.random.default_rng(0)
    for rows in (10_000, 1_000_000):
        table = pd.DataFrame({"frame": np.arange(rows) // 90, "track": np.arange(rows) // 20})
        table = table.assign(z=rng.random(rows) * 8, x=rng.random(rows) * 12)
        path = folder / f"{rows}.csv"
        write_points(table, path)
        share = min(1, 100_000 / rows)
        yield Case(
            f"Write {rows:,} points as CSV",
            "API",
            lambda table=table: write_points(table, folder / "out.csv"),
            "pandas",
            lambda part=table[: int(rows * share)]: part.to_csv(folder / "peer.csv", index=False),
            ratio=2,
            peer_share=share,
        )
        yield Case(
            f"Read {rows:,} points from CSV",
            "API",
            lambda path=path: read_points(path),
            "pandas",
            lambda path=path: pd.read_csv(path),
            ratio=2,
        )
    yield Case(
        "Convert those to MATLAB", "CLI", cli("convert", path, folder / "out.mat", "--overwrite")
    )

    cell = save(
        folder / "cell.mat", {"tracks": list(1 + rng.random((10_000, 20, 5)).round())}, "7.3"
    )

    def each_reference():
        with h5py.File(cell) as file:
            return np.concatenate([file[reference][()].T for reference in file["tracks"][0]])

    yield Case(
        "Read 10,000 tracks from a MATLAB v7.3 cell",
        "API",
        lambda: read_points(cell, 0.1),
        "h5py loop",
        each_reference,
        ratio=2,
    )
