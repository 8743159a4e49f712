import numpy as np
import pytest
import torch

import napari_ulm as ulm
from napari_ulm.data.table import make_points
from napari_ulm.networks import memory
from napari_ulm.networks.bubbles import cellnet, levels
from napari_ulm.networks.bubbles.cellnet import HALO_CELLS, CellNet
from napari_ulm.networks.bubbles.features import channel_count, front_end
from napari_ulm.networks.bubbles.paths import Fan, displacements, path_sums
from napari_ulm.networks.bubbles.profile import measure_profile
from napari_ulm.networks.bubbles.trails import DRAWN, draw_trails, follow
from napari_ulm.networks.bubbles.votes import draw_votes, vote_targets
from tests.processing.spots import drifting, noise, render, score


@pytest.mark.parametrize(
    ("shape", "fan"), [((12, 10), Fan(2, 1.4, 0.7)), ((6, 8, 4), Fan(1, 1.3, 0.9))]
)
@pytest.mark.parametrize("kind", [complex, float])
def test_path_sums_equal_a_direct_search(shape, fan, kind):
    field = noise((7, *shape), kind=kind)
    padded, (found, velocities) = np.pad(field, 12), path_sums(field, [fan], slice(1, 6))
    offsets = displacements(fan, len(shape))
    for t, *cell in np.ndindex(len(found), *found.shape[2:]):
        time = 12 + 1 + t + np.arange(-fan.reach, fan.reach + 1)
        values = padded[time, *np.moveaxis(12 + 2 * np.array(cell) + offsets, -1, 0)]
        power = (abs(values) ** 2).mean(1)
        lag = abs((values[:, 1:] * values[:, :-1].conj()).sum(1)) / len(time)
        np.testing.assert_allclose(found[t, :, *cell], [power.max(), (power + 2 * lag).max()], 1e-4)
        best = np.isclose(power + 2 * lag, (power + 2 * lag).max(), 1e-4)
        assert (offsets[best, -1] / fan.reach == velocities(t, 0, cell)).all(1).any()


@pytest.mark.parametrize("shape", [(60, 64), (48, 40, 60)])
def test_a_trail_follows_a_curve_from_a_rough_start(shape):
    time, ndim = np.arange(-12, 13)[:, None], len(shape)
    speed, bend = np.array([1.2, -0.5, 1.6])[:ndim], np.array([0.02, 0.025, -0.015])[:ndim]
    path = np.array(shape) / 2 + 0.3 + speed * time + bend * time**2
    field = render(path[:, None], shape, 5, 3 * np.exp(1j * time))
    (trail,), _ = follow(field, 12, np.array([shape]) // 4, speed[None] + 0.25)
    true = path[12 - DRAWN : 12 + DRAWN + 1]
    assert np.linalg.norm(trail[:, 3 - ndim : 3] - true, axis=1).max() < 1
    trails = np.zeros((25, 1, *trail.shape), np.float32)
    trails[12, 0] = trail
    drawn = draw_trails(trails, slice(15, 16), tuple(n // 2 for n in shape))[0]
    cells = np.argwhere(drawn[0])
    assert len(cells) == 2**ndim
    pointed = 2 * cells + 0.5 + drawn[: -ndim - 1 : -1, *cells.T].T
    np.testing.assert_allclose(pointed - trail[DRAWN + 3, 3 - ndim : 3], 0, atol=1e-4)


def test_features_do_not_depend_on_how_the_frames_are_grouped(monkeypatch):
    frames = render(drifting((30, 28), 50, 3, margin=2, speed=1), (30, 28), 4, 3)
    frames = frames + noise(frames.shape, kind=complex)
    judge, asked = CellNet(2, 8).trails, []
    profile = measure_profile(frames)
    whole = front_end(lambda a, b: frames[a:b], frames.shape, profile, judge).read(
        "features", 0, 50
    )
    monkeypatch.setattr(levels, "GROUP_VALUES", 3 * 30 * 28)

    def read(start, stop):
        asked.extend(range(start, stop))
        return frames[start:stop]

    features = front_end(read, frames.shape, profile, judge)
    parts = [features.read("features", t, t + 10).copy() for t in range(0, 50, 10)]
    np.testing.assert_allclose(np.concatenate(parts), whole, atol=0.02)
    assert asked == list(range(50))


def test_the_network_gives_kept_frames_the_votes_of_a_whole_pass(monkeypatch):
    network, x = CellNet(2, 8).eval(), torch.randn(40, channel_count(2) + 4, 8, 8)
    whole = network(x)
    monkeypatch.setattr(cellnet, "GROUP_CELLS", 3 * 64)
    for keep in (slice(0, 4), slice(14, 23), slice(37, 40)):
        torch.testing.assert_close(network(x, keep), whole[keep])


def test_noise_that_is_white_in_depth_does_not_set_the_carrier():
    # A beamformer's noise: its band across widens with the frequency in depth, as a wedge.
    depth, across = np.ix_(*[2 * np.pi * np.fft.fftfreq(64)] * 2)
    width = 0.5 + 0.09 * depth
    wedge = np.exp(-0.5 * (across / width) ** 2) / width**0.5
    hiss = np.fft.ifft2(noise((48, 64, 64), kind=complex) * wedge) * 64
    bubbles = render(drifting((64, 64), 48, 8, margin=2, speed=2), (64, 64), 3, 2)
    assert abs(measure_profile(hiss + bubbles).spot.carrier[0]) < 0.3


def test_the_spot_is_measured_below_the_noise():
    paths = drifting((96, 96), 64, 12, margin=4, speed=2)
    phases = np.exp(7j * np.random.default_rng(0).random((64, 12)))
    carrier = np.exp(-2.1j * np.arange(96))[:, None]
    frames = render(paths, (96, 96), (4, 9), phases) * carrier + noise((64, 96, 96), kind=complex)
    spot = measure_profile(frames).spot
    np.testing.assert_allclose(spot.sigma, np.array([4, 9]) / 2.355, rtol=0.25)
    np.testing.assert_allclose(spot.carrier, [-2.1, 0], atol=0.1)
    assert np.greater(spot.smoothing, 0.4 * np.array(spot.sigma)).all()


@pytest.mark.parametrize("shape", [(24, 28), (16, 20, 24)])
def test_perfect_votes_draw_a_peak_on_each_bubble(shape):
    frame, position = np.arange(30), np.random.default_rng(0).uniform(3, 12, (30, len(shape)))
    votes = vote_targets(frame, position, (30, *(n // 2 for n in shape)))
    votes[:, 0] = votes[:, 0].logit(1e-6)
    rec = ulm.Recording(draw_votes(votes, shape), 1, 1, history=({"step": "enhance_bubbles"},))
    counts, error = score(ulm.localize(rec), make_points(frame, position))
    assert counts.f1 == 1
    assert error < 0.1


class SmallGpu(torch.nn.Module):
    """Stands in for a GPU, which the test machine lacks: it has room for `room` values."""

    def __init__(self, network, room, error):
        super().__init__()
        self.network, self.room, self.error = network, room, error
        self.on_gpu, self.sizes = False, []

    def to(self, device):
        self.on_gpu = device.type != "cpu"
        return self

    def forward(self, x):
        if self.on_gpu and x.numel() > self.room:
            raise self.error
        self.sizes.append((self.on_gpu, x.numel()))
        return self.network(x)


@pytest.mark.parametrize(
    ("share", "error"),
    [
        (0.45, torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")),
        (0.45, RuntimeError("MPS backend out of memory")),
        (0.0, torch.OutOfMemoryError("CUDA out of memory")),
    ],
)
def test_running_out_of_gpu_memory_leads_to_smaller_tiles(monkeypatch, share, error):
    network, x = CellNet(2, 8), torch.randn(3, channel_count(2) + 4, 70, 90)
    with torch.no_grad():
        whole = network(x)
    monkeypatch.setattr(memory, "best_device", lambda: torch.device("cuda"))
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device: tensor)
    gpu = SmallGpu(network, share * x.numel(), error)
    tiled = memory.Runner(gpu, range(2, 4), HALO_CELLS)(x)
    np.testing.assert_allclose(tiled, whole, atol=1e-5)
    # With no room at all, the CPU takes over.
    assert {on_gpu for on_gpu, _ in gpu.sizes} == {share > 0}
    gpu.error = RuntimeError("another fault")
    with pytest.raises(RuntimeError, match="another fault"):
        memory.Runner(gpu, range(2, 4), HALO_CELLS)(x)
