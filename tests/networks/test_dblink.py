import numpy as np
import pytest
import torch

from napari_ulm import Grid, simulate_tree
from napari_ulm.data.progress import quiet
from napari_ulm.data.table import between
from napari_ulm.networks.vessels import dblink_maps
from napari_ulm.networks.vessels.dblink import ConvLSTM, DBlink
from napari_ulm.networks.vessels.dblink_sums import is_summing
from napari_ulm.networks.vessels.models import load_network, run_network
from napari_ulm.networks.vessels.settings import VESSEL_MODELS
from napari_ulm.processing.raster import draw_tracks, sorted_points


@pytest.mark.parametrize(
    ("inputs", "dilated", "count", "field"),
    [(1, False, 1_266_913, 25), (1, True, 3_518_561, 133), (3, True, 3_520_161, 133)],
)
def test_full_width_has_the_thesis_parameters_and_receptive_field(inputs, dilated, count, field):
    assert sum(p.numel() for p in DBlink(inputs, dilated, 1.0).parameters()) == count
    torch.manual_seed(0)
    network, maps = (
        DBlink(inputs, dilated, 1 / 8),
        torch.rand(1, 1, inputs, 3, 161).requires_grad_(),
    )
    network.last(maps)[0, 0, 1, 80].backward()
    seen = maps.grad.abs().sum((0, 1, 2, 3)).nonzero()
    assert seen.max() - seen.min() + 1 == field == 2 * network.reach + 1


def test_on_one_pixel_the_cell_is_torchs_lstm():
    ours, theirs = ConvLSTM(3), torch.nn.LSTMCell(3, 4, bias=True)
    order = [*range(8), *range(12, 16), *range(8, 12)]  # torch's gates are i, f, g, o
    weight = ours.gates.weight.data[order, :, 2, 2]
    theirs.weight_ih.data, theirs.weight_hh.data = weight[:, :3], weight[:, 3:]
    theirs.bias_ih.data, theirs.bias_hh.data = ours.gates.bias.data[order], torch.zeros(16)
    a = b = None
    for x in torch.randn(5, 2, 3):
        a, b = ours(x[..., None, None], a), theirs(x, b)
    torch.testing.assert_close(a[0][..., 0, 0], b[0])


def test_the_first_output_sees_later_maps_and_the_last_is_the_shortcut():
    network, maps = DBlink(1, False, 1 / 16), torch.rand(1, 4, 1, 12, 12).requires_grad_()
    outputs = network(maps)
    torch.testing.assert_close(outputs[:, -1:], network.last(maps))
    outputs[:, 0].sum().backward()
    assert maps.grad[:, -1].abs().sum() > 0


@pytest.mark.parametrize("model", VESSEL_MODELS[1:])
def test_shipped_weights_give_the_same_map_through_the_recurrence(model, monkeypatch):
    tree, network = simulate_tree(frames=600), load_network(model)[0]
    grid = Grid((64, 64), tree.grid.spacing, tree.grid.to_mm([30, 560]))
    run = network, sorted_points(tree.tracks), grid, 100, [30, 600], quiet
    assert is_summing(network)
    quick = list(run_network(*run))
    monkeypatch.setattr(dblink_maps, "is_summing", lambda network: False)
    assert np.abs(np.array(list(run_network(*run))) - quick).max() < 1e-3


def test_a_map_holds_counts_and_mean_velocities_in_cm_per_second():
    tree = simulate_tree(frames=30)
    steps = sorted_points(between(tree.tracks, 0, 30)).steps(100)
    count, down, _ = dblink_maps.draw_map(steps, tree.grid, 100, 3)[0].numpy()
    assert count.sum() == 3000
    assert np.array_equal(down != 0, draw_tracks(tree.tracks, tree.grid, 100).velocity[0] != 0)
    assert 0.8 < down[:25].max() <= 1
