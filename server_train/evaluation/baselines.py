"""The papers' baselines, for `evaluate` only. Each picks its main settings on validation data."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from edge_runtime.shelf import Array
from server_train.evaluation import neural
from server_train.graph.pairs import neighbours
from server_train.graph.usage import Matrix, Usage, row_sizes
from server_train.models.ranking import Scores, Validation
from server_train.models.task import Amount, Config, Count, Positive, Task, Width

Recommend = Callable[[Matrix], Scores]  # everyone's histories -> their scores


class Baseline(NamedTuple):
    config: type[Config]
    fit: Callable[[Task, Any], Recommend]


def _best_of(task: Task, name: str, make: Callable[..., Recommend], *options: tuple[Any, ...]) -> Recommend:
    usage, held = task.split
    validation, trials = Validation(usage, held), list(itertools.product(*options))
    figures = []
    for done, trial in enumerate(trials if len(trials) > 1 and validation.usable else (), 1):
        figures.append(validation.of_scores(make(usage, *trial)(validation.histories)) or 0.0)
        task.progress(name, done, len(trials), figures[-1])
    return make(task.usage, *trials[int(np.argmax(figures or [0]))])


def _popular(task: Task, config: Config) -> Recommend:
    counts = torch.tensor(task.usage.popularity, dtype=torch.float32)
    return lambda histories: lambda users: counts.repeat(len(users), 1)


class NeighbourConfig(Config, frozen=True):
    neighbours: tuple[Count, ...] = (50, 200, 800)
    shrinkage: tuple[Amount, ...] = (0.0, 10.0, 100.0)  # added to the cosine's denominator


def _cosines(left: Matrix, right: Matrix, k: int, shrinkage: float) -> Matrix:
    """Each row of `left` to its nearest rows of `right`, other than the one with its own number."""
    own, other = np.sqrt(row_sizes(left)), np.sqrt(row_sizes(right))
    return neighbours(
        left, right.T.tocsr(), k, lambda rows, columns, both: both / (own[rows] * other[columns] + shrinkage)
    )


def _item_cf(task: Task, config: NeighbourConfig) -> Recommend:
    def make(usage: Usage, k: int, shrinkage: float) -> Recommend:
        table = _cosines(usage.likes.T.tocsr(), usage.likes.T.tocsr(), k, shrinkage)
        return lambda histories: lambda users: torch.tensor((histories[users] @ table).toarray())

    return _best_of(task, "item-cf", make, config.neighbours, config.shrinkage)


def _user_cf(task: Task, config: NeighbourConfig) -> Recommend:
    def make(usage: Usage, k: int, shrinkage: float) -> Recommend:
        def recommend(histories: Matrix) -> Scores:
            def scores(users: Array) -> torch.Tensor:
                # Rows keep their numbers, so that nobody is their own neighbour.
                picked = sparse.csr_array(
                    (np.ones(len(users), np.float32), (users, users)), shape=(histories.shape[0],) * 2
                )
                return torch.tensor(
                    (_cosines(picked @ histories, usage.likes, k, shrinkage)[users] @ usage.likes).toarray()
                )

            return scores

        return recommend

    return _best_of(task, "user-cf", make, config.neighbours, config.shrinkage)


class BprConfig(Config, frozen=True):
    dim: Width = 64
    rate: Positive = 0.02
    l2: tuple[Amount, ...] = (0.002, 0.01, 0.03)
    epochs: tuple[Count, ...] = (40, 200)


def _bpr_mf(task: Task, config: BprConfig) -> Recommend:
    """`implicit` draws negatives by popularity, which takes it out of the scores; validation may put it back."""
    from implicit.cpu.bpr import BayesianPersonalizedRanking

    seed, fitted = int(task.rng.integers(2**31)), {}

    def make(usage: Usage, l2: float, epochs: int, popularity: float) -> Recommend:
        if (key := (id(usage), l2, epochs)) not in fitted:
            fitted[key] = BayesianPersonalizedRanking(
                config.dim, config.rate, l2, iterations=epochs, num_threads=1, random_state=seed
            )
            fitted[key].fit(sparse.csr_matrix(usage.likes), show_progress=False)
        people, items = torch.tensor(fitted[key].user_factors), torch.tensor(fitted[key].item_factors)
        bias = popularity * torch.tensor(usage.popularity).log1p()
        return lambda histories: lambda users: people[users] @ items.T + bias

    return _best_of(task, "bpr-mf", make, config.l2, config.epochs, (0.0, 0.15, 0.4, 1.0))


BASELINES = {
    "popular": Baseline(Config, _popular),
    "user-cf": Baseline(NeighbourConfig, _user_cf),
    "item-cf": Baseline(NeighbourConfig, _item_cf),
    "bpr-mf": Baseline(BprConfig, _bpr_mf),
    "fism": Baseline(neural.NeuralConfig, neural.fitter(neural.Fism)),
    "nfm": Baseline(neural.NeuralConfig, neural.fitter(neural.Nfm)),
    "transdr": Baseline(neural.NeuralConfig, neural.fitter(neural.TransDr)),
}
