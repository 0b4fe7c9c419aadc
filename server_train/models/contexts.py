"""Learned context: one vector for each value (rain, morning), whose product with an item's vector shifts its score.

Each is fitted so that softmax(log uses + vector . item) gives the items' shares under that value. The shift is then the
log of a lift, which adds to a score in log-odds.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
import torch
import torch.nn.functional as F
from torch import Tensor

from edge_runtime.shelf import Array
from protocol import moments
from protocol.tokens import token
from server_train.data.log import CONTEXT
from server_train.graph.usage import Matrix, Usage, matrix
from server_train.models.descent import Descent
from server_train.models.ranking import Validation
from server_train.models.task import Task

_MOST_VALUES = 200  # of one key, the commonest
_MOST_EVENTS = 20_000  # that judge a key
_PULL = 6.0  # towards no shift; against the log-likelihood of all of a value's events
_STEPS = 60
_WEIGHTS = (0.5, 1.0)
_SURE = 1.5  # standard errors by which a key must help


def _events(task: Task, pairs: Matrix) -> pl.DataFrame:
    """The log's rows of some likes: user, row, and one column for each context key."""
    events = task.events.filter(pairs[task.events["user"].to_numpy(), task.events["row"].to_numpy()] > 0)
    time = pl.col("time").dt
    return events.select(
        "user",
        "row",
        *(pl.col(name).alias(name.removeprefix(CONTEXT) + "=") for name in events.columns if name.startswith(CONTEXT)),
        time.hour().replace_strict(dict(enumerate(moments.PARTS)), default=None).alias(moments.PART_OF_DAY + "="),
        time.weekday().replace_strict(dict(enumerate(moments.DAYS, 1)), default=None).alias(moments.DAY_OF_WEEK + "="),
    )


def _fit_key(events: pl.DataFrame, column: str, vectors: Tensor, floor: int) -> tuple[list[str], Tensor] | None:
    events = events.select("user", "row", value=pl.col(column)).drop_nulls().unique()  # one keen user counts once
    people = events.group_by("value").agg(pl.col("user").n_unique()).filter(pl.col("user") >= floor)
    values = people.sort("user", "value", descending=True)["value"].head(_MOST_VALUES).to_list()
    if len(values) < 2:
        return None
    events = events.filter(pl.col("value").is_in(values))
    codes = events["value"].cast(pl.Enum(values)).to_physical()
    counts = matrix(codes, events["row"], (len(values), len(vectors)), np.ones(len(events)))
    used = np.flatnonzero(counts.sum(0))
    base, totals = torch.tensor(counts.sum(0)[used]).log(), torch.tensor(counts.sum(1))
    sums, items = torch.tensor(counts @ vectors.numpy()), vectors[used]
    shifts = torch.zeros(len(values), vectors.shape[1], requires_grad=True)
    descent = Descent("the contexts", [shifts], 0.1, shared=False)
    for step in range(_STEPS):
        fit = totals @ (shifts @ items.T + base).logsumexp(1) - (shifts * sums).sum()
        descent.step(fit + _PULL * shifts.square().sum(), 1 - step / _STEPS)
    return values, shifts.detach()


def _keys(
    task: Task, usage: Usage, vectors: Tensor, only: dict[str, float] | None
) -> Iterator[tuple[str, list[str], Tensor]]:
    events = _events(task, usage.likes)
    for column in events.columns[2:]:
        if (only is None or column[:-1] in only) and (
            found := _fit_key(events, column, vectors, usage.privacy.group_users)
        ):
            yield column[:-1], *found


def choose_contexts(
    task: Task, validation: Validation, vectors: Tensor, users: Array, rows: Tensor, scores: Tensor
) -> dict[str, float]:
    """The keys that make held-out events likelier within their users' shortlists, each with its weight."""
    if task.events["time"].is_null().all() and not any(name.startswith(CONTEXT) for name in task.events.columns):
        return {}
    lists = pl.DataFrame({"user": users.astype(np.int32), "#list": np.arange(len(users))})
    events = _events(task, validation.held).join(lists, "user", maintain_order="left")
    events = events.unique(["user", "row"], keep="last", maintain_order=True).tail(_MOST_EVENTS)
    at = torch.tensor(events["#list"].to_numpy())
    target = rows[at] == torch.tensor(events["row"].to_numpy())[:, None]
    found = target.any(1)
    events, rows, scores, target = events.filter(found.numpy()), rows[at][found], scores[at][found], target[found]
    chosen = {}
    for key, values, shifts in _keys(task, validation.usage, vectors, None):
        codes = (
            events[key + "="].cast(pl.Enum(values), strict=False).to_physical().cast(pl.Int64).fill_null(len(values))
        )
        shift = (F.pad(shifts, (0, 0, 0, 1)) @ vectors.T)[torch.tensor(codes.to_numpy())[:, None], rows]
        gains = {
            weight: ((scores + weight * shift).log_softmax(1) - scores.log_softmax(1))[target] for weight in _WEIGHTS
        }
        weight = max(gains, key=lambda one: float(gains[one].sum()))
        if len(events) > 1 and gains[weight].mean() > _SURE * gains[weight].std() / len(events) ** 0.5:
            chosen[key], scores = weight, scores + weight * shift
    return chosen


def fit_contexts(task: Task, usage: Usage, vectors: Tensor, keys: dict[str, float]) -> tuple[tuple[str, ...], Tensor]:
    """The tokens of the chosen keys, and their vectors."""
    found = list(_keys(task, usage, vectors, keys))
    tokens = tuple(token(key, value) for key, values, _ in found for value in values)
    return tokens, torch.cat([keys[key] * shifts for key, _, shifts in found])
