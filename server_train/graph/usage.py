"""Who likes what, who knows whom, and the privacy floors that every model's data passes through."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import msgspec
import numpy as np
import polars as pl
from scipy import sparse

from edge_runtime.shelf import Array
from server_train.data.dataset import Dataset
from server_train.data.log import rating_scale

Matrix = Any  # a scipy.sparse.csr_array of float32
Floor = Annotated[int, msgspec.Meta(ge=0)]

VALIDATION_SHARE = 0.125  # of the training pairs; 10% of all pairs in a 70/10/20 split


class Privacy(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The fewest people behind anything that leaves the server."""

    item_users: Floor = 3
    pair_users: Floor = 2
    group_users: Floor = 5  # also of a context value
    friends: Floor = 2


NO_FLOORS = Privacy(0, 0, 0, 0)


def matrix(rows: Any, columns: Any, shape: tuple[int, int], values: Any = None) -> Matrix:
    """Ones at the given places, however often each is given; or the given values."""
    data = np.ones(len(rows), np.float32) if values is None else np.asarray(values, np.float32)
    found = sparse.csr_array((data, (np.asarray(rows, np.int32), np.asarray(columns, np.int32))), shape=shape)
    return binary(found) if values is None else found


def binary(values: Matrix) -> Matrix:
    return sparse.csr_array(values > 0).astype(np.float32)


def row_sizes(values: Matrix) -> Array:
    return np.asarray(np.diff(values.indptr))


def column_sizes(values: Matrix) -> Array:
    return np.bincount(values.indices, minlength=values.shape[1])


def entry_rows(values: Matrix) -> Array:
    return np.repeat(np.arange(values.shape[0]), row_sizes(values))


def keep_entries(values: Matrix, keep: Array) -> Matrix:
    offsets = np.concatenate([[0], np.cumsum(keep)])[values.indptr].astype(values.indptr.dtype)
    return sparse.csr_array((values.data[keep], values.indices[keep], offsets), shape=values.shape)


def keep_columns(values: Matrix, keep: Array) -> Matrix:
    return keep_entries(values, keep[values.indices])


def random_share(values: Matrix, share: float, rng: np.random.Generator) -> Array:
    """A mask over the entries that takes about `share` of each row, and never all of one."""
    rows, sizes = entry_rows(values), row_sizes(values)
    counts = np.minimum(np.floor(sizes * share + rng.random(len(sizes))), sizes - 1)
    mask = np.empty(values.nnz, bool)
    mask[np.argsort(rows + rng.random(values.nnz))] = np.arange(values.nnz) - values.indptr[rows] < counts[rows]
    return mask


def liked_events(events: pl.DataFrame, min_rating: float | None) -> pl.DataFrame:
    """The events of the pairs that count as liking, with `stars` from 0 to 1 by the pair's last rating.

    The lowest fifth of the scale is no liking.
    """
    if not events["rating"].count():
        return events.with_columns(stars=pl.lit(1.0))
    last, scale = pl.col("rating").drop_nulls().last().over("user", "row"), rating_scale(events["rating"])
    stars = (last / scale).fill_null(1.0) if scale else pl.lit(1.0)
    liked = stars > 0.201 if min_rating is None else (last >= min_rating).fill_null(True)
    return events.with_columns(stars=stars.clip(0.01)).filter(liked)


@dataclass(frozen=True)
class Usage:
    stars: Matrix  # (users, items): the likes, before any floor
    friends: Matrix  # (users, users), symmetric
    groups: Matrix  # (users, groups)
    privacy: Privacy

    @classmethod
    def of(cls, dataset: Dataset, liked: pl.DataFrame, privacy: Privacy) -> "Usage":
        users = len(dataset.users)
        pairs = liked.select("user", "row", "stars").unique(["user", "row"])
        stars = matrix(pairs["user"], pairs["row"], (users, len(dataset.services)), pairs["stars"])
        others = dataset.friends.filter(pl.col("user") != pl.col("friend"))
        friends = matrix(others["user"], others["friend"], (users, users))
        names, codes = np.unique(dataset.groups["group"].to_numpy(), return_inverse=True)
        groups = matrix(dataset.groups["user"], codes, (users, len(names)))
        return cls(stars, binary(friends + friends.T), groups, privacy)

    @cached_property
    def likes(self) -> Matrix:
        """(users, items) ones: all that a model may learn from."""
        return binary(keep_columns(self.stars, column_sizes(self.stars) >= self.privacy.item_users))

    @cached_property
    def popularity(self) -> Array:
        return column_sizes(self.likes)

    @cached_property
    def large_groups(self) -> Matrix:
        """The groups with enough members who like something."""
        members = (row_sizes(self.likes) > 0) @ self.groups
        return self.groups[:, members >= max(1, self.privacy.group_users)]

    def hold_out(self, rng: np.random.Generator) -> tuple["Usage", Matrix]:
        """What to fit on, and the likes that it lacks."""
        held = keep_entries(self.likes, random_share(self.likes, VALIDATION_SHARE, rng))
        return replace(self, stars=self.stars * (self.likes - held)), held

    def without_items(self, mask: Array) -> "Usage":
        return replace(self, stars=keep_columns(self.stars, ~mask))
