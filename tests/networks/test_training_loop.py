from dataclasses import replace

import pytest
import torch

from napari_ulm.data.errors import Cancelled, UlmError
from napari_ulm.networks.checkpoints import read_checkpoint, write_checkpoint
from napari_ulm.networks.recipe import Recipe
from napari_ulm.networks.training import Task, fit


def line_task(score=None):
    torch.manual_seed(0)
    network = torch.nn.Linear(1, 1)

    def loss(rng, device):
        x = torch.tensor(rng.normal(size=(8, 1)), dtype=torch.float32)
        return (network(x).float() - 2 * x).square().mean()

    return Task("vessels", network, {}, loss, score or (lambda _: -abs(network.weight.item() - 2)))


RECIPE = Recipe(epochs=4, steps_per_epoch=25, learning_rate=0.1)


def test_a_cancelled_run_resumes_to_the_weights_of_an_unbroken_one(tmp_path):
    def stop_midway(fraction):
        if fraction > 0.6:
            raise Cancelled

    whole, resumed = line_task(), line_task()
    fit(whole, RECIPE, tmp_path / "whole")
    with pytest.raises(Cancelled):
        fit(line_task(), RECIPE, tmp_path / "broken", stop_midway)
    fit(resumed, RECIPE, tmp_path / "broken")
    assert (
        resumed.network.weight.item() == whole.network.weight.item() == pytest.approx(2, abs=0.05)
    )
    with pytest.raises(UlmError, match="another learning_rate"):
        fit(line_task(), Recipe(steps_per_epoch=25), tmp_path / "broken")


def noisy_number(rng):
    if (number := rng.normal()) > 2.5:
        raise UlmError("Too large; draw another.")
    return torch.tensor([number], dtype=torch.float32)


def test_workers_change_nothing_and_their_refusals_stay_sentences(tmp_path):
    def trained(name, recipe):
        task = line_task()
        network = task.network
        task = replace(
            task, draw=noisy_number, loss=lambda x, _: (network(x) - 2 * x).square().sum()
        )
        fit(task, recipe, tmp_path / name)
        return network.weight.item()

    short = replace(RECIPE, epochs=2, steps_per_epoch=5)
    assert trained("here", short) == trained("away", replace(short, workers=2))
    with pytest.raises(UlmError, match=r"^Too large; draw another\.$"):
        trained("long", replace(RECIPE, steps_per_epoch=500, workers=1))


def test_a_plateau_lowers_the_rate_and_then_stops_the_run(tmp_path):
    recipe = Recipe(epochs=9, steps_per_epoch=2, schedule="plateau", patience=1, stop_after=3)
    curves = fit(line_task(lambda _: 0.5), recipe, tmp_path)
    assert curves["learning_rate"].tolist() == pytest.approx([3e-3, 3e-3, 3e-3, 3e-4])
    assert read_checkpoint(tmp_path / "model.safetensors", "vessels")[1]["trained"]["epoch"] == 1


def test_foreign_and_damaged_checkpoints_are_refused(tmp_path):
    path = tmp_path / "model.safetensors"
    write_checkpoint(path, "bubbles", {"w": torch.ones(99)}, {})
    with pytest.raises(UlmError, match="for bubbles"):
        read_checkpoint(path, "vessels")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UlmError, match="damaged"):
        read_checkpoint(path, "bubbles")
    torch.save({"w": torch.ones(3)}, path)
    with pytest.raises(UlmError, match="not a napari-ulm checkpoint"):
        read_checkpoint(path, "bubbles")
