import numpy as np
import pytest
import torch
from scipy.ndimage import correlate

from napari_ulm.networks.bubbles.patch_task import augmented
from napari_ulm.networks.bubbles.patches import Standard, blend_patches, patch_starts
from napari_ulm.networks.bubbles.unet4d import BatchNorm4d, Conv4d, UNet4d, max_pool4d, upsample4d


@pytest.fixture
def x():
    """(batch, t, channel, z, y, x)"""
    return torch.randn(2, 4, 3, 6, 2, 4, generator=torch.Generator().manual_seed(0))


def test_convolution_equals_a_direct_4d_correlation(x):
    layer = Conv4d(3, 2)
    torch.nn.init.normal_(layer.bias)
    weight, bias, found = (t.detach().numpy() for t in (layer.weight, layer.bias, layer(x)))
    for n, out in np.ndindex(2, 2):
        parts = [correlate(x[n, :, c].numpy(), weight[out, c], mode="constant") for c in range(3)]
        np.testing.assert_allclose(found[n, :, out], sum(parts) + bias[out], atol=1e-4)


def test_its_gradient_equals_finite_differences(x):
    small = x[:1, :3, :2, :2, :, :2].double().requires_grad_()
    assert torch.autograd.gradcheck(Conv4d(2, 2).double(), small)


def test_pooling_and_upsampling_act_on_all_four_axes(x):
    blocks = x.numpy().reshape(2, 2, 2, 3, 3, 2, 1, 2, 2, 2)
    np.testing.assert_array_equal(max_pool4d(x), blocks.max(axis=(2, 5, 7, 9)))
    np.testing.assert_array_equal(upsample4d(x), np.kron(x, np.ones((1, 2, 1, 2, 2, 2))))


def test_batch_norm_pools_all_but_the_channel(x):
    x = x * 3 + torch.arange(4.0).reshape(4, 1, 1, 1, 1)
    axes = {"axis": (0, 1, 3, 4, 5), "keepdims": True}
    wanted = (x.numpy() - x.numpy().mean(**axes)) / x.numpy().std(**axes)
    np.testing.assert_allclose(BatchNorm4d(3)(x).detach(), wanted, atol=1e-4)


def test_the_network_has_ten_true_4d_convolutions():
    network = UNet4d(8)
    kernels = [tuple(p.shape[2:]) for p in network.parameters() if p.ndim > 2]
    assert kernels == [(3, 3, 3, 3)] * 10
    assert network(torch.randn(1, 4, 4, 4, 8, 12)).shape == (1, 4, 4, 8, 12)


def test_the_four_channels():
    rng = np.random.default_rng(0)
    amplitude, coherence = rng.random((2, 5, 3, 3, 3)) + 0.1
    das = 1e-6 * amplitude * np.exp(0.7j * np.arange(5)).reshape(5, 1, 1, 1)
    channels = Standard.of(das, coherence).channels(das, coherence)
    for found, values in zip(channels.swapaxes(0, 1), (coherence, amplitude), strict=False):
        np.testing.assert_allclose(found, (values - values.mean()) / values.std(), atol=1e-5)
    np.testing.assert_allclose(channels[1:, 2] + 1j * channels[1:, 3], np.exp(0.7j), atol=1e-6)


def test_patches_overlap_by_six_and_blend_without_a_trace():
    assert patch_starts(40, 1) == [0, 10, 20, 24]
    channels = np.random.default_rng(0).random((11, 4, 29, 9, 16), np.float32)
    blended = blend_patches(lambda batch: batch[:, :, 1], channels, patch_starts(11, 0))
    np.testing.assert_allclose(blended, channels[:, 1], atol=1e-6)


def test_blending_trusts_the_middle_of_a_patch():
    depth = torch.arange(16.0).reshape(16, 1, 1)
    edges = ((depth < 2) | (depth > 13)).expand(8, 16, 16, 16).float()
    blended = blend_patches(
        lambda b: edges.expand(len(b), *edges.shape), np.zeros((8, 4, 26, 16, 16), "f"), [0]
    )
    assert blended[:, 2:-2].max() < 0.2


def test_augmentation_moves_channels_and_target_alike():
    rng = np.random.default_rng(0)
    target = rng.random((2, 3, 3, 3))
    seen = set()
    for _ in range(300):
        channels, moved = augmented(rng, (np.stack([target] * 4, axis=1), target))
        np.testing.assert_array_equal(channels[:, 2], moved)
        seen.add(moved.tobytes())
    assert len(seen) == 6 * 4
