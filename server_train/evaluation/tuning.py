"""`tune`: a search over one model's settings, judged on validation data alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
import optuna
from optuna import Trial

from protocol.errors import TrainingError, UsageError
from server_train.data.dataset import Dataset
from server_train.evaluation.comparison import Judge
from server_train.evaluation.splits import split_log
from server_train.models.task import Progress, silent
from server_train.settings import Settings, merged

Changes = dict[str, Any]


def _tower(trial: Trial) -> Changes:
    return {
        "tower": {
            "dim": trial.suggest_categorical("dim", [64, 128, 192]),
            "temperature": trial.suggest_float("temperature", 0.08, 0.3, log=True),
            "rate": trial.suggest_float("rate", 0.005, 0.04, log=True),
            "decay": trial.suggest_float("decay", 0.03, 2, log=True),
            "hidden": trial.suggest_float("hidden", 0.3, 0.7),
        }
    }


def _blend(trial: Trial) -> Changes:
    return {
        **_tower(trial),
        "ease_l2": trial.suggest_float("ease_l2", 20, 1000, log=True),
        "rp3_beta": trial.suggest_float("rp3_beta", 0, 0.7),
    }


def _descent(trial: Trial) -> Changes:
    return {
        "dim": trial.suggest_categorical("dim", [16, 32, 64]),
        "rate": trial.suggest_float("rate", 0.003, 0.05, log=True),
    }


def _l2(trial: Trial) -> float:
    return trial.suggest_float("l2", 1e-4, 0.1, log=True)


def _hybrid(trial: Trial) -> Changes:
    return {
        "neighbours": trial.suggest_int("neighbours", 20, 300, log=True),
        "l2": trial.suggest_float("l2", 1e-6, 1e-2, log=True),
        "shrinkage": trial.suggest_float("shrinkage", 0.5, 50, log=True),
    }


def _neighbours(trial: Trial) -> Changes:
    return {
        "neighbours": [trial.suggest_int("k", 10, 1500, log=True)],
        "shrinkage": [trial.suggest_float("s", 0.1, 500, log=True)],
    }


SPACES: dict[str, Callable[[Trial], Changes]] = {
    "blend": _blend,
    "kgep": _tower,
    "kgep-paper": lambda trial: {**_descent(trial), "l2": _l2(trial), "layers": trial.suggest_int("layers", 0, 2)},
    **dict.fromkeys(("hybrid-g", "hybrid-p"), _hybrid),
    **dict.fromkeys(("user-cf", "item-cf"), _neighbours),
    **dict.fromkeys(("bpr-mf", "fism", "nfm", "transdr"), lambda trial: {**_descent(trial), "l2": [_l2(trial)]}),
}


class Tuned(NamedTuple):
    settings: Settings
    figure: float
    before: float  # the figure of the settings that the search started from


def tune(
    dataset: Dataset,
    model: str,
    trials: int = 20,
    settings: Settings | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Tuned:
    """The pairs that `evaluate` tests on by default, with the same seed, are set aside first and never looked at."""
    if model not in SPACES or trials < 1:
        raise UsageError(f"Name at least one trial, and a model that has settings: {', '.join(SPACES)}.")
    start = settings or Settings()
    visible = split_log(dataset, "70/10/20", seed, start.min_rating).train
    judge = Judge(split_log(visible, "70/10/20", seed + 1, start.min_rating), [20], start, seed, silent)
    tried: list[tuple[float, Settings]] = []

    def attempt(changes: Changes) -> float:
        candidate = msgspec.structs.replace(start, models=merged(start.models, {model: changes}))
        try:
            tried.append((float(judge.ndcg(judge.lists(model, candidate)[0][-1]).mean()), candidate))
        except TrainingError:
            tried.append((0.0, candidate))
        progress(f"tuning {model}", len(tried), trials + 1, max(figure for figure, _ in tried))
        return tried[-1][0]

    before = attempt({})
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(lambda trial: attempt(SPACES[model](trial)), n_trials=trials)
    figure, best = max(tried, key=lambda one: one[0])
    return Tuned(best, figure, before)
