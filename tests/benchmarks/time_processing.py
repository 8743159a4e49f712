"""Filters, localisation, linking and maps, beside numpy, PALA's method, ulmtools and trackpy.

`python -m tests.benchmarks.time_processing` prints the accuracy that goes with the timings.
"""

import numpy as np
from scipy import signal
from scipy.ndimage import uniform_filter1d

import napari_ulm as ulm
from napari_ulm.data.table import make_points
from napari_ulm.processing.clutter import bandpass_filter
from napari_ulm.processing.maps import track_maps
from napari_ulm.processing.smoothing import smooth_tracks
from tests.benchmarks.harness import Case
from tests.processing.spots import as_table, cluttered, drifting, noise, render, score

# Frames, shape, bubbles a frame, and their width in pixels; peaks are 20 times the noise.
SCENES = {"2D": (800, (78, 118), 80, 2.8), "3D": (100, (64, 64, 64), 100, 3.2)}
GATE = 2.0


def scene(name):
    count, shape, bubbles, width = SCENES[name]
    paths = drifting(shape, count, bubbles, margin=4, seed=11)
    return render(paths, shape, width) + noise((count, *shape), seed=11) / 20, as_table(paths)


def ours(frames):
    return ulm.link(ulm.localize(ulm.Recording(frames, 1.0, 1.0)), 1.0, GATE)


def with_ulmtools(frames):
    """It is told the threshold, and uses its most accurate window: 5 in 2D, 7 in 3D."""
    import ulmtools

    options = {"localization_method": "radial_symmetry", "max_n_peaks_per_frame": 1000}
    if frames.ndim == 3:
        found = [ulmtools.detect_peaks(f, threshold=0.5, **options) for f in frames]
    else:
        config = ulmtools.DetectionConfig3D(0.5, localization_window_size=7, **options)
        found = [ulmtools.detect_peaks_3d(f, config)[:2] for f in frames]
    points = [np.column_stack(pair) for pair in found]
    linker = ulmtools.link_points if frames.ndim == 3 else ulmtools.link_points_3d
    return points, linker(points, GATE)


def with_trackpy(frames):
    """It has the threshold and size of its best Jaccard, and no band-pass or characterisation."""
    import trackpy

    trackpy.quiet()
    options = {"separation": 2, "preprocess": False, "characterize": False, "processes": 1}
    bright = np.maximum(frames - np.float32(0.4), 0)
    points = trackpy.batch(bright, 3, minmass=0.2, percentile=0, **options)
    return trackpy.link(points, GATE, adaptive_stop=0.5, adaptive_step=0.8)


def numpy_svd(block, remove):
    u, s, vh = np.linalg.svd(block.reshape(len(block), -1).T, full_matrices=False)
    return (u[:, remove:] * s[remove:]) @ vh[remove:]


def gram_svd(block, remove):
    """PALA's way, in the double precision that tissue 60 dB above the bubbles needs."""
    casorati = block.reshape(len(block), -1).T.astype(complex)
    vectors = np.linalg.eigh(casorati.conj().T @ casorati)[1][:, :-remove]
    return (casorati @ vectors) @ vectors.conj().T


def cases(folder):
    block = cluttered((78, 118), 800, 80)[0]
    rec = ulm.Recording(block, 0.1, 1000)
    work = "SVD filter, 800 × 78 × 118 complex"
    for name, peer, ratio in (("numpy SVD", numpy_svd, 6), ("Gram method", gram_svd, 2)):
        filtered = lambda: ulm.svd_filter(rec, 20, 800).read()  # noqa: E731
        yield Case(work, "API", filtered, name, lambda p=peer: p(block, 20), ratio, repeats=2)
    yield Case(
        "Rolling-mean high-pass, the same block",
        "API",
        lambda: ulm.highpass_filter(rec).read(),
        "scipy",
        lambda: block - uniform_filter1d(block, 11, axis=0),
        2,
    )
    sections = signal.butter(2, [50, 249], "bandpass", fs=1000, output="sos")
    yield Case(
        "Butterworth band-pass, the same block",
        "API",
        lambda: bandpass_filter(rec, 50, 249).read(),
        "scipy",
        lambda: signal.sosfiltfilt(sections, block, axis=0),
        2,
    )
    for name in SCENES:
        frames = scene(name)[0]
        work = f"Localise and link, {' × '.join(map(str, frames.shape))}"
        run = lambda f=frames: ours(f)  # noqa: E731
        yield Case(work, "API", run, "ulmtools", lambda f=frames: with_ulmtools(f), 4, repeats=5)
        part = frames[: len(frames) // 5]
        yield Case(work, "API", run, "trackpy", lambda f=part: with_trackpy(f), 25, peer_share=0.2)

    crowd = as_table(drifting((400, 400), 200, 5000, margin=0)).drop(columns="track")
    yield Case("Link 5,000 bubbles a frame, 200 frames", "API", lambda: ulm.link(crowd, 1, GATE))
    grid = ulm.Grid((78, 118), 1.0).refined(10)
    for count in (10**6, 10**7):
        tracks = as_table(drifting((78, 118), 50, count // 50, margin=0))
        tracks = tracks.iloc[np.arange(count).reshape(50, -1).T.ravel()]
        yield Case(
            f"Smooth and map {count:,} localisations",
            "API",
            lambda t=tracks: track_maps(smooth_tracks(t, 1000), grid, 1000),
            repeats=1,
        )


def accuracy():
    block = cluttered((78, 118), 800, 80)[0]
    exact = numpy_svd(block.astype(complex), 20)
    found = ulm.svd_filter(ulm.Recording(block, 0.1, 1000), 20, 800).read().reshape(800, -1).T
    print(f"SVD relative error: {np.linalg.norm(found - exact) / np.linalg.norm(exact):.1e}")
    for name in SCENES:
        frames, truth = scene(name)
        axes = ["z", "y", "x"][-(frames.ndim - 1) :]
        points, theirs = with_ulmtools(frames)[0], with_trackpy(frames)
        frame = np.repeat(np.arange(len(points)), [len(p) for p in points])
        results = {
            "napari-ulm": ulm.localize(ulm.Recording(frames, 1.0, 1.0)),
            "ulmtools": make_points(frame, np.concatenate(points)[:, :-1].astype(float)),
            "trackpy": make_points(theirs["frame"], theirs[axes].to_numpy()),
        }
        for tool, table in results.items():
            counts, error = score(table, truth)
            print(f"{name} {tool}: Jaccard {counts.jaccard:.3f}, RMS error {error:.3f} pixels")


if __name__ == "__main__":
    accuracy()
