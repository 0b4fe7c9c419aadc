"""`evaluate`: several models on one split, ranked in full."""

import itertools
import os
import tempfile
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np
import torch

from edge_runtime import Context, Recommender
from edge_runtime.shelf import Array
from protocol.errors import DataError, UnknownItemWarning, UsageError
from server_train.data.dataset import Dataset, load_dataset
from server_train.evaluation.baselines import BASELINES
from server_train.evaluation.metrics import METRICS, hits_of, per_user
from server_train.evaluation.splits import Split, given_split, split_log
from server_train.graph.usage import NO_FLOORS, Matrix, row_sizes
from server_train.models.ranking import model_lists, score_lists
from server_train.models.table import MODELS
from server_train.models.task import Progress, silent
from server_train.settings import Settings, merged
from server_train.training import make_task, train

DEFAULT_MODELS = ("popular", "item-cf", "bpr-mf", "hybrid-g", "kgep", "blend")
ALL_MODELS = (*BASELINES, *MODELS)
WITH_PROFILE = " + profile"
SWEEPS = {"dim": (4, 8, 16, 32, 64), "layers": (0, 1, 2, 3)}  # of kgep-paper
_LENGTHS = (0, 1, 3, 6, 11, 21, 51)  # the least history length of each band
_MOST_K = 1000


class Figure(msgspec.Struct, frozen=True):
    """A mean over users, with its 95% confidence interval."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Array) -> "Figure":
        mean, margin = float(values.mean()), 1.96 * float(values.std()) / max(1, len(values) - 1) ** 0.5
        return cls(mean, mean - margin, mean + margin)


class Result(msgspec.Struct, frozen=True):
    model: str
    metrics: dict[str, Figure]  # such as "ndcg@20"
    coverage: float  # the share of the catalogue that is in somebody's list, at the main k
    bundle: Figure | None  # NDCG at the main k through the exported bundle: privacy floors, int8, the real runtime
    precision: list[float]  # at each k from 1
    recall: list[float]
    by_history: dict[str, float]  # NDCG at the main k, by the length of the history
    details: dict[str, float]
    seconds: float


class Evaluation(msgspec.Struct, frozen=True):
    split: str
    k: int  # the main one
    ks: list[int]
    users: int
    test_pairs: int
    results: list[Result]
    sweeps: dict[str, dict[int, Figure]]


def evaluate(
    dataset: Dataset,
    models: Sequence[str] = DEFAULT_MODELS,
    split: str = "70/10/20",
    test: Dataset | str | os.PathLike[str] | None = None,
    ks: Sequence[int] = (10, 20, 30, 40),
    settings: Settings | None = None,
    seed: int = 0,
    bundles: bool = True,
    sweeps: bool = False,
    progress: Progress = silent,
) -> Evaluation:
    """All models learn from the same likes, with no privacy floor. The main k is 20 if it is among `ks`."""
    settings = settings or Settings()
    if unknown := [name for name in models if name not in ALL_MODELS]:
        raise UsageError(f'"{unknown[0]}" is not a model. Choose from: {", ".join(ALL_MODELS)}.')
    if not ks or not models or not all(1 <= k <= _MOST_K for k in ks):
        raise UsageError(f"Name at least one model, and each k from 1 to {_MOST_K}.")
    if test is None:
        parts = split_log(dataset, split, seed, settings.min_rating)
    else:
        test = test if isinstance(test, Dataset) else load_dataset(test, settings.data, check_options=False)
        if test.events.is_empty():
            raise DataError("The test file is not a log: it needs the columns user and item.")
        parts = given_split(dataset, test, settings.min_rating)
    judge = Judge(parts, ks, settings, seed, progress)
    results = [result for name in dict.fromkeys(models) for result in judge.results(name, bundles)]
    swept = {key: {value: judge.variant(key, value) for value in SWEEPS[key]} for key in SWEEPS if sweeps}
    return Evaluation(parts.name, judge.k, sorted(set(ks)), len(judge.users), parts.wanted.nnz, results, swept)


class Judge:
    def __init__(self, split: Split, ks: Sequence[int], settings: Settings, seed: int, progress: Progress) -> None:
        self.split, self.ks, self.settings, self.seed, self.progress = split, sorted(set(ks)), settings, seed, progress
        self.k, self.longest = 20 if 20 in ks else ks[0], max(ks)
        self.users = np.flatnonzero(row_sizes(split.wanted))
        self.wanted = split.wanted[self.users]
        self.disliked = split.known - split.histories

    def results(self, name: str, bundles: bool) -> Iterator[Result]:
        start = time.perf_counter()
        lists, details = self.lists(name, self.settings)
        seconds = time.perf_counter() - start
        shipped = self._bundle_lists(name, len(lists) > 1) if bundles and name in MODELS else [None] * len(lists)
        for suffix, own, through_bundle in zip(("", WITH_PROFILE), lists, shipped, strict=False):
            yield self._result(name + suffix, own, through_bundle, details, seconds)

    def variant(self, key: str, value: int) -> Figure:
        changed = merged(self.settings.models, {"kgep-paper": {key: value}})
        return Figure.of(
            self.ndcg(self.lists("kgep-paper", msgspec.structs.replace(self.settings, models=changed))[0][-1])
        )

    def ndcg(self, lists: Array) -> Array:
        return per_user("ndcg", hits_of(lists, self.wanted), row_sizes(self.wanted), self.k)

    def lists(self, name: str, settings: Settings) -> tuple[list[Array], dict[str, float]]:
        """Without profiles, and then with them if the model has any."""
        dataset, histories = self.split.train, self.split.histories
        settings, entry = msgspec.structs.replace(settings, privacy=NO_FLOORS), MODELS.get(name)
        words, topics = (entry.words, entry.topics) if entry else (False, name in ("nfm", "transdr"))
        task = make_task(dataset, settings, words, topics, self.seed, self._named(name))
        if entry is None:
            scores = BASELINES[name].fit(task, settings.config(name, BASELINES[name].config))(histories)
            return [score_lists(scores, self.split.known, self.users, self.longest, dataset.listed)], {}
        fitted = entry.fit(task, settings.config(name, entry.config))
        scorer = entry.scorer(fitted.weights)
        boost = torch.where(torch.arange(scorer.size) < dataset.listed, 0, -torch.inf)
        return [
            model_lists(scorer, histories, self.users, self.longest, profiles, self.disliked, boost=boost)
            for profiles in [None, *([] if fitted.profiles is None else [fitted.profiles])]
        ], fitted.details

    def _named(self, name: str) -> Progress:
        return lambda stage, *rest: self.progress(stage if stage.startswith(name) else f"{name}: {stage}", *rest)

    def _bundle_lists(self, name: str, profiles: bool) -> list[Array | None]:
        run = train(self.split.train, name, self.settings, self.seed, self._named(f"{name} bundle"))
        ids = np.array([service.item for service in self.split.train.services], object)
        row_of = {item: row for row, item in enumerate(ids)}

        def items(pairs: Matrix, user: int) -> list[str]:
            return list(ids[pairs.indices[pairs.indptr[user] : pairs.indptr[user + 1]]])

        with (
            tempfile.TemporaryDirectory() as scratch,
            warnings.catch_warnings(action="ignore", category=UnknownItemWarning),
        ):
            run.export(Path(scratch) / "bundle")
            device = Recommender.open(Path(scratch) / "bundle")
            found: list[Array | None] = []
            for personal in [False, True][: 1 + profiles]:
                found.append(lists := np.full((len(self.users), self.k), len(ids)))
                for places, user in zip(lists, self.users.tolist(), strict=True):
                    asked = device.with_profile(run.profile(user)) if personal else device
                    best = asked.recommend(
                        items(self.split.histories, user),
                        self.k,
                        None,
                        items(self.disliked, user),
                        Context(timeless=True),
                    )
                    places[: len(best)] = [row_of[one.item] for one in best]
        return found

    def _result(
        self, name: str, lists: Array, shipped: Array | None, details: dict[str, float], seconds: float
    ) -> Result:
        hits, relevant, listed = hits_of(lists, self.wanted), row_sizes(self.wanted), self.split.train.listed
        found = hits.cumsum(1)
        bands, ndcg = np.digitize(row_sizes(self.split.histories)[self.users], _LENGTHS) - 1, self.ndcg(lists)
        labels = [f"{low}-{high - 1}" if high - low > 1 else str(low) for low, high in itertools.pairwise(_LENGTHS)]
        return Result(
            model=name,
            metrics={f"{one}@{k}": Figure.of(per_user(one, hits, relevant, k)) for one in METRICS for k in self.ks},
            coverage=float(np.count_nonzero(np.unique(lists[:, : self.k]) < listed) / listed),
            bundle=None if shipped is None else Figure.of(self.ndcg(shipped)),
            precision=(found.mean(0) / np.arange(1, self.longest + 1)).tolist(),
            recall=(found / relevant[:, None]).mean(0).tolist(),
            by_history={
                [*labels, f"{_LENGTHS[-1]}+"][band]: float(ndcg[bands == band].mean()) for band in np.unique(bands)
            },
            details=details,
            seconds=round(seconds, 1),
        )
