"""The thesis's three Optuna studies of DBlink's learning rate, batch size and loss."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import pandas as pd

from napari_ulm.data.errors import UlmError
from napari_ulm.data.progress import Progress, part, quiet
from napari_ulm.data.settings import CheckedFields, Setting
from napari_ulm.io.atomic import replacing
from napari_ulm.networks.recipe import Recipe
from napari_ulm.networks.vessels.settings import Architecture, Recurrence, VesselTraining

STUDIES = ("S-1", "S-2", "S-3")
UNPRUNED_TRIALS, UNPRUNED_EPOCHS = 5, 10


@dataclass(frozen=True)
class Tuning(CheckedFields):
    """The size of the search. The defaults are the thesis's, except for the head's width."""

    trials: Annotated[int, Setting("Trials in each study; raise it to go on", ge=1)] = 20
    epochs: Annotated[int, Setting("Epochs in a trial", ge=1)] = 20
    patches: Annotated[int, Setting("Patches in an epoch", ge=1)] = 1116
    patch_size: Annotated[int, Setting("Side of a patch", "pixels", ge=32, le=512)] = 128
    width: Annotated[float, Setting("Width of the head; 1 is the thesis's", gt=0, le=4)] = 1 / 16
    recurrence: Recurrence = "last"
    validation_trees: Annotated[int, Setting("Trees scored after each epoch", ge=1, le=100)] = 6


def tune_dblink(folder: Path, tuning: Tuning, progress: Progress = quiet) -> pd.DataFrame:
    """Run or resume the studies in `folder`; return the best trial of each, as in best.csv."""
    rows: list[dict[str, Any]] = []
    for n, name in enumerate(STUDIES):
        model: Architecture = "dblink-base" if n == 0 else "dblink-dilated"
        if n == 2:  # the better of the first two, with velocities
            dilated = rows[1]["f1"] >= rows[0]["f1"]
            model = "dblink-dilated-velocity" if dilated else "dblink-base-velocity"
        report = part(progress, n / len(STUDIES), (n + 1) / len(STUDIES))
        rows.append(
            {"study": name, "model": model, **_study(Path(folder), name, model, tuning, report)}
        )
    with replacing(Path(folder) / "best.csv") as draft:
        pd.DataFrame(rows).to_csv(draft, index=False)
    return pd.DataFrame(rows)


def _study(
    folder: Path, name: str, model: Architecture, tuning: Tuning, progress: Progress
) -> dict[str, Any]:
    import optuna
    from optuna.storages.journal import JournalFileBackend
    from optuna.trial import TrialState

    from napari_ulm.networks.vessels.training import train_vessels

    folder.mkdir(parents=True, exist_ok=True)
    study = optuna.create_study(
        storage=optuna.storages.JournalStorage(JournalFileBackend(str(folder / "studies.log"))),
        study_name=f"{name} {model}",
        direction="maximize",
        pruner=optuna.pruners.MedianPruner(UNPRUNED_TRIALS, UNPRUNED_EPOCHS),
        load_if_exists=True,
    )
    fixed = json.dumps({**asdict(tuning), "trials": None})
    if study.user_attrs.get("settings", fixed) != fixed:
        raise UlmError(f"{folder} holds studies with other settings; choose a new folder.")
    study.set_user_attr("settings", fixed)

    def finished() -> int:
        return len(study.get_trials(states=(TrialState.COMPLETE, TrialState.PRUNED)))

    def run_folder(params: dict[str, Any]) -> Path:
        return (
            folder / f"{name}-{model}" / "{learning_rate:.6g}-{batch_size}-{loss}".format(**params)
        )

    def objective(trial: optuna.Trial) -> float:
        rate = trial.suggest_float("learning_rate", 2e-4, 2e-3, log=True)
        batch = trial.suggest_categorical("batch_size", (1, 4))
        loss: Any = trial.suggest_categorical("loss", ("bce", "mse-tv"))
        shared = {k: v for k, v in asdict(tuning).items() if k not in ("trials", "epochs")}
        shared |= {"lengths": "uniform", "recall_weight": 0, "optimiser": "adamw"}
        settings = VesselTraining(model, loss=loss, **shared)
        steps = max(1, tuning.patches // batch)
        recipe = Recipe(tuning.epochs, steps, batch, rate, 0.0, beta1=0.99, schedule="plateau")

        def judge(epoch: dict[str, float]) -> None:
            trial.report(epoch["score"], int(epoch["epoch"]))
            if trial.should_prune():
                raise optuna.TrialPruned

        report = part(progress, done / tuning.trials, (done + 1) / tuning.trials)
        curves = train_vessels(settings, recipe, run_folder(trial.params), report, judge)
        return float(curves["score"].max())

    # A trial that was cut off runs again with its parameters, and so resumes its own folder.
    if study.trials and (last := study.trials[-1]).state in (TrialState.RUNNING, TrialState.FAIL):
        study.enqueue_trial(last.params)
    while (done := finished()) < tuning.trials:
        study.sampler = optuna.samplers.TPESampler(seed=len(study.trials))
        study.optimize(objective, n_trials=1)
    best = study.best_trial
    return {
        "f1": best.value,
        **best.params,
        "checkpoint": run_folder(best.params) / "model.safetensors",
    }
