import numpy as np
import pytest
import torch

from napari_ulm.networks.bubbles.cellnet import CellNet
from napari_ulm.networks.bubbles.examples import batch_loss, scene_example
from napari_ulm.networks.bubbles.scene_task import scene_task
from napari_ulm.networks.bubbles.trailnet import NEAR, draw_verdicts
from napari_ulm.networks.bubbles.trails import DRAWN, DRAWN_FRAMES
from napari_ulm.networks.bubbles.tubes import SPAN, describe_tubes, read_tubes, tube_channels
from napari_ulm.networks.recipe import Recipe
from napari_ulm.networks.training import fit
from tests.processing.spots import drifting, noise, render


@pytest.mark.parametrize("shape", [(12, 14), (8, 10, 12)])
@pytest.mark.parametrize("kind", [complex, float])
def test_tubes_equal_a_direct_reading(shape, kind):
    rng, ndim = np.random.default_rng(0), len(shape)
    field, spread = noise((20, *shape), kind=kind), noise((20, *(n // 2 for n in shape)), 1)
    places = rng.uniform(-1.4, shape, (3, SPAN, ndim))
    found, power = (
        read_tubes(field, spread, 9, places),
        np.pad(abs(field) ** 2, 9, constant_values=1),
    )
    for seed, step in np.ndindex(3, SPAN):
        at = np.array([step - 3, *np.rint(places[seed, step])], int)
        if (at < 0).any() or (at >= field.shape).any():
            assert not found[seed, step].any()
            continue
        column = {s - step: power[s + 6, *at[1:] + 9] for s in range(step % 3, SPAN, 3)}
        value, own = field[*at], column.pop(0)
        beside = [
            power[*at + 9 + side * axis]
            for axis in np.eye(ndim + 1, dtype=int)[:0:-1]
            for side in (-2, 2)
        ]
        expected = [value.real, value.imag, 1, own / 3, spread[at[0], *at[1:] // 2]]
        expected += [np.mean([*column.values()]) / 2, column.get(-3, 0) / 3, column.get(3, 0) / 3]
        np.testing.assert_allclose(found[seed, step], [*expected, *np.divide(beside, 3)], 1e-5)


def test_a_turning_bubble_adds_up_coherently():
    time = torch.arange(SPAN) - SPAN // 2

    def sums(phase):
        readings = torch.zeros(SPAN, 12)
        readings[:, 0], readings[:, 1] = phase.cos(), phase.sin()
        tube = describe_tubes(readings, torch.zeros(SPAN, 2))
        assert tube.shape == (SPAN, tube_channels(2))
        return 4 * tube[SPAN // 2, 11:14].expm1()  # steady over 9 frames, turning over 9, over 25

    torch.testing.assert_close(sums(2 + torch.pi / 4 * time), torch.tensor([9.0, 9.0, 25.0]))
    steady, turning, _ = sums(0.3 * time**2)
    assert steady < 4
    assert turning == pytest.approx(9)


@pytest.mark.parametrize("cells", [(6, 7), (5, 6, 7)])
def test_cells_point_at_the_surest_trail_that_passes(cells):
    ndim = len(cells)
    verdicts = torch.full((20, 2, 2 * DRAWN + 1, 1 + ndim), -30.0)
    place = torch.tensor([3.3, 7.9, 5.1][:ndim])
    for seed, (logit, shift) in enumerate([(6, 0), (-5, 0.5)]):
        verdicts[4, seed, :, 0], verdicts[4, seed, :, 1 : 1 + ndim] = logit, place + shift
    verdicts[4, :, DRAWN + 2, 1] = -9  # it leaves the field for one frame
    drawn = draw_verdicts(verdicts, slice(2, 20), cells)
    assert (drawn[:, 0].flatten(1).sum(1) > 0.1).nonzero().ravel().tolist() == [
        0,
        1,
        2,
        3,
        *range(5, 11),
    ]
    near = (drawn[0, 0] > 0.05).nonzero()
    pointed = 2 * near + 0.5 + drawn[0, 4 : 4 + ndim, *near.T].T
    assert len(near) > 1
    torch.testing.assert_close(pointed, place.expand_as(pointed), atol=0.05, rtol=0)


def example(shape, seed):
    paths = drifting(shape, 12, 2, margin=3, speed=0.5, seed=seed)
    frames = render(paths, shape, 4, 6) + noise((12, *shape), seed, complex)
    return scene_example(frames, np.arange(12).repeat(2), paths.reshape(24, -1)), paths


def test_a_trail_is_told_the_way_to_the_bubble_of_its_own_frame():
    made, paths = example((24, 28), 0)
    _, places, misses = (x.numpy() for x in made.trails)
    on = np.linalg.norm(misses, axis=-1) < NEAR
    assert 0.1 < on.mean() < 0.9
    for frame, seed, step in np.ndindex(on.shape):
        t, place = frame + step - DRAWN, places[frame, seed, step]
        steps = paths[t] - place if 0 <= t < 12 else np.full((1, 2), 99)
        nearest = min(steps, key=np.linalg.norm)
        assert on[frame, seed, step] == (np.linalg.norm(nearest) < NEAR)
        if on[frame, seed, step]:
            np.testing.assert_allclose(misses[frame, seed, step], nearest, atol=1e-4)


@pytest.mark.parametrize("shape", [(24, 28), (12, 16, 20)])
def test_scenes_of_a_batch_do_not_see_each_other(shape):
    torch.manual_seed(0)
    network, batch = CellNet(len(shape), 8), [example(shape, seed)[0] for seed in range(3)]
    alone = torch.stack([batch_loss(network, [one]) for one in batch])
    torch.testing.assert_close(batch_loss(network, batch), alone.mean())


def test_training_teaches_the_trail_network_which_trails_are_bubbles(tmp_path):
    torch.manual_seed(0)
    network, scenes = CellNet(2, 8), [example((48, 56), seed)[0] for seed in range(7)]
    tubes, places, misses = scenes.pop().trails

    def draw(rng):
        return scenes[rng.integers(len(scenes))]

    fit(scene_task(network, {}, draw, draw, 1), Recipe(1, 60, learning_rate=0.02), tmp_path)
    inside, on = tubes[..., DRAWN_FRAMES, 0] > 0, misses.norm(dim=-1) < NEAR
    said = network.trails(tubes, places)[..., 0] > 0
    assert 0.2 < on[inside].float().mean() < 0.8
    assert (said == on)[inside].float().mean() > 0.88
