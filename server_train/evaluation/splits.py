"""Splitting a log into what the models see and what judges them."""

import dataclasses
from typing import Literal, NamedTuple, get_args

import numpy as np
import polars as pl

from protocol.errors import DataError, UsageError
from server_train.data.dataset import Dataset, rows_of
from server_train.graph.usage import Matrix, binary, entry_rows, keep_entries, liked_events, matrix, random_share

Kind = Literal["70/10/20", "70/30", "time", "users"]
KINDS = get_args(Kind)


class Split(NamedTuple):
    """Each model takes its own validation likes (an eighth) from `train`, which makes 80/20 into 70/10/20."""

    name: str
    train: Dataset  # holds no row of a test pair
    known: Matrix  # (users, items): every pair that a user's device would know of, liked or not
    histories: Matrix  # the liked ones among them
    wanted: Matrix


def pairs_of(dataset: Dataset, events: pl.DataFrame) -> Matrix:
    return matrix(events["user"], events["row"], (len(dataset.users), len(dataset.services)))


def split_log(dataset: Dataset, kind: str, seed: int, min_rating: float | None) -> Split:
    if kind not in KINDS:
        raise UsageError(f'"{kind}" is not a split. Choose from: {", ".join(KINDS)}.')
    events, rng = dataset.events, np.random.default_rng([seed, 1])
    if events.is_empty():
        raise DataError("There is no log to evaluate on. Add interactions.csv.")
    pairs, unseen = pairs_of(dataset, events), np.zeros(len(dataset.users), bool)
    if kind == "time":
        if events["time"].null_count():
            raise DataError(
                f"A split by time needs a timestamp in every row, and {events['time'].null_count():,} lack one."
            )
        early = events.filter(pl.col("time") < events["time"][len(events) * 4 // 5])
        return _split(kind, dataset, early, pairs - pairs_of(dataset, early), unseen, min_rating)
    held = random_share(pairs, 0.3 if kind == "70/30" else 0.2, rng)
    if kind == "users":
        unseen = rng.random(len(unseen)) < 0.2
        held &= unseen[entry_rows(pairs)]
    test = keep_entries(pairs, held)
    seen = events.filter(test[events["user"].to_numpy().copy(), events["row"].to_numpy().copy()] == 0)
    return _split(kind, dataset, seen, test, unseen, min_rating)


def given_split(dataset: Dataset, test: Dataset, min_rating: float | None) -> Split:
    """Every pair of the test file counts, whatever its rating, unless the log has it too or the catalogue lacks it."""
    strangers = sorted(set(test.users) - set(dataset.users))
    dataset = dataclasses.replace(dataset, users=dataset.users + strangers)
    users = rows_of(pl.Series(test.users), pl.Series(dataset.users)).gather(test.events["user"])
    items = [pl.Series([service.item for service in one.services]) for one in (test, dataset)]
    events = pl.DataFrame({"user": users, "row": rows_of(*items).gather(test.events["row"])}).drop_nulls()
    wanted = binary(pairs_of(dataset, events) - pairs_of(dataset, dataset.events))
    return _split(
        "test file", dataset, dataset.events, wanted, np.zeros(len(dataset.users), bool), min_rating, rated=False
    )


def _split(
    name: str,
    dataset: Dataset,
    seen: pl.DataFrame,
    test: Matrix,
    unseen: np.ndarray,
    min_rating: float | None,
    rated: bool = True,
) -> Split:
    wanted = binary(test * pairs_of(dataset, liked_events(dataset.events, min_rating))) if rated else test
    wanted = keep_entries(wanted, wanted.indices < dataset.listed)
    if not wanted.nnz:
        raise DataError("No test pair is left to judge by: each is in the training log, or not in the catalogue.")
    train = dataclasses.replace(dataset, events=seen.filter(~unseen[seen["user"].to_numpy()]))
    return Split(name, train, pairs_of(dataset, seen), pairs_of(dataset, liked_events(seen, min_rating)), wanted)
