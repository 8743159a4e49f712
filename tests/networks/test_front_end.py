import numpy as np
import pytest
import torch

import napari_ulm as ulm
from napari_ulm.data.table import make_points
from napari_ulm.networks import memory
from napari_ulm.networks.bubbles.cellnet import HALO_CELLS, CellNet
from napari_ulm.networks.bubbles.features import channel_count, measure_profile
from napari_ulm.networks.bubbles.paths import Fan, displacements, path_sums
from napari_ulm.networks.bubbles.votes import draw_votes, vote_targets
from tests.processing.spots import drifting, noise, render, score


@pytest.mark.parametrize(
    ("shape", "fan"), [((12, 10), Fan(2, 1.4, 0.7)), ((6, 8, 4), Fan(1, 1.3, 0.9))]
)
def test_path_sums_equal_a_direct_search(shape, fan):
    field = noise((7, *shape), kind=complex)
    padded, found = np.pad(field, 12), path_sums(field, [fan], slice(1, 6), threads=2)
    offsets = displacements(fan, len(shape))
    for t, *cell in np.ndindex(len(found), *found.shape[2:]):
        time = 12 + 1 + t + np.arange(-fan.reach, fan.reach + 1)
        values = padded[time, *np.moveaxis(12 + 2 * np.array(cell) + offsets, -1, 0)]
        power = (abs(values) ** 2).mean(1)
        lag = abs((values[:, 1:] * values[:, :-1].conj()).sum(1)) / len(time)
        np.testing.assert_allclose(found[t, :, *cell], [power.max(), (power + 2 * lag).max()], 1e-4)


def test_the_spot_is_measured_below_the_noise():
    paths = drifting((96, 96), 64, 12, margin=4, speed=2)
    phases = np.exp(7j * np.random.default_rng(0).random((64, 12)))
    carrier = np.exp(-2.1j * np.arange(96))[:, None]
    frames = render(paths, (96, 96), (4, 9), phases) * carrier + noise((64, 96, 96), kind=complex)
    spot = measure_profile(frames).spot
    np.testing.assert_allclose(spot.sigma, np.array([4, 9]) / 2.355, rtol=0.25)
    np.testing.assert_allclose(spot.carrier, [-2.1, 0], atol=0.1)
    assert np.greater(spot.smoothing(), 0.4 * np.array(spot.sigma)).all()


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
