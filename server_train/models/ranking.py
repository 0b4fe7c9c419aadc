"""Ranked lists for many people at once, and the validation figure that every choice in training rests on."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from edge_runtime.shelf import Array
from export.contract import DeviceModel, Query
from protocol import limits
from server_train.evaluation.metrics import hits_of, per_user
from server_train.graph.usage import Matrix, Usage, binary, row_sizes

K = 20
FEWEST_USERS = 30  # with fewer, validation would choose by chance, and the defaults stand
_MOST_USERS = 4000
_BATCH_SCORES = 1_000_000  # small enough to stay in the processor's cache

Scores = Callable[[Array], Tensor]  # users -> (users, items)


def queries(
    model: DeviceModel, histories: Matrix, users: Array, k: int, profiles: Tensor | None = None, **given: Tensor
) -> Iterator[tuple[Array, Query]]:
    """Batches of people whose histories are equally long, with their places in `users`."""
    lengths = row_sizes(histories)[users]
    profiled = np.zeros(len(users), bool) if profiles is None else ~profiles[users, 0].isnan().numpy()
    for kind in np.unique(2 * lengths + profiled):
        places, length = np.flatnonzero(2 * lengths + profiled == kind), kind // 2
        at_once = max(1, min(max(8, _BATCH_SCORES // model.size), 4 * limits.HISTORY // max(1, length)))
        for some in np.array_split(places, -(-len(places) // at_once)):
            rows = histories.indices[histories.indptr[users[some], None] + np.arange(length)]
            own = {"profile": profiles[users[some], None]} if profiles is not None and kind % 2 else {}
            yield some, model.query(torch.tensor(rows, dtype=torch.int64), k, **given, **own)


@torch.no_grad()
def model_lists(
    model: DeviceModel,
    histories: Matrix,
    users: Array,
    k: int,
    profiles: Tensor | None = None,
    excluded: Matrix | None = None,
    **given: Tensor,
) -> Array:
    """(users, k) rows, best first; the number of rows stands where a list is short."""
    lists = np.full((len(users), k), model.size)
    for places, query in queries(model, histories, users, k, profiles, **given):
        if excluded is not None:
            _forbid(query.boost, excluded[users[places]])
        rows, scores = model.rank(query)
        lists[places, : rows.shape[1]] = rows.masked_fill(scores == -torch.inf, model.size).numpy()
    return lists


@torch.no_grad()
def score_lists(scores: Scores, histories: Matrix, users: Array, k: int, listed: int | None = None) -> Array:
    """The same for a model that simply scores every item. Only the first `listed` rows are eligible."""
    size = histories.shape[1]
    lists = np.full((len(users), k), size)
    at_once = max(32, _BATCH_SCORES // size)
    for start in range(0, len(users), at_once):
        some = users[start : start + at_once]
        found = scores(some).float()
        _forbid(found, histories[some])
        values, rows = found[:, :listed].topk(min(k, listed or size))
        lists[start : start + at_once, : rows.shape[1]] = rows.masked_fill(values == -torch.inf, size).cpu().numpy()
    return lists


def _forbid(scores: Tensor, pairs: Matrix) -> None:
    scores[tuple(torch.as_tensor(axis, dtype=torch.int64) for axis in pairs.nonzero())] = -torch.inf


class Validation:
    """NDCG@20 against held-out likes, over a fixed sample of the people who have some."""

    def __init__(self, usage: Usage, held: Matrix) -> None:
        self.usage, self.held, self.histories = usage, held, binary(usage.stars)
        self.everyone = np.random.default_rng(0).permutation(np.flatnonzero(row_sizes(held)))
        self.users = self.everyone[:_MOST_USERS]
        self.usable = len(self.users) >= FEWEST_USERS

    def of_lists(self, lists: Array, users: Array | None = None) -> float:
        wanted = self.held[self.users if users is None else users]
        return float(per_user("ndcg", hits_of(lists, wanted), row_sizes(wanted), K).mean())

    def of_scores(self, scores: Scores, users: Array | None = None) -> float | None:
        users = self.users if users is None else users
        return self.of_lists(score_lists(scores, self.histories, users, K), users) if self.usable else None

    def of_model(self, model: DeviceModel, profiles: Tensor | None = None) -> float | None:
        if not self.usable:
            return None
        return self.of_lists(model_lists(model, self.histories, self.users, K, profiles))

    def of_popularity(self, users: Array | None = None) -> float | None:
        counts = torch.tensor(self.usage.popularity, dtype=torch.float32)
        return self.of_scores(lambda some: counts.repeat(len(some), 1), users)
