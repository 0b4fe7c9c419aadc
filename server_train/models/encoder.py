"""Tokens to what a model needs of an item. This module becomes `encode.onnx`, and fills the catalogue's tables too."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edge_runtime.model import padded
from export.table import Table
from protocol.tokens import BUCKETS
from server_train.graph.items import ItemGraph
from server_train.graph.usage import Usage, row_sizes
from server_train.models.task import Weights, under

_AT_ONCE = 1024


class Linear(NamedTuple):
    """item = own[row] + sum over its relations of (sum of `tokens` rows) / sqrt(their number)."""

    own: Tensor  # (rows + 1, width); the last row is a new SD's
    tokens: Tensor  # (tokens + 1, width); the last row pads, and is zero

    @classmethod
    def of(cls, own: Tensor, tokens: Tensor, new: float = 0.0) -> "Linear":
        return cls(F.pad(own.detach().cpu(), (0, 0, 0, 1), value=new), F.pad(tokens.detach().cpu(), (0, 0, 0, 1)))

    @classmethod
    def fitted(cls, graph: ItemGraph, values: Tensor, known: Tensor) -> "Linear":
        """Exactly `values` for the known items, and a ridge regression on the tokens for all others."""
        means, target = graph.means[known.numpy()], values[known].numpy()
        tokens = np.zeros((means.shape[1], values.shape[1]), np.float32)
        step = 1 / (means.T @ means.sum(1) + 3)[:, None]  # a diagonal that bounds the curvature
        for _ in range(30):
            tokens += step * (means.T @ (target - means @ tokens) - 3 * tokens)
        return cls.of((values - torch.tensor(graph.means @ tokens)) * known[:, None], torch.tensor(tokens))


def side_by_side(*parts: Linear) -> Linear:
    return Linear(torch.cat([part.own for part in parts], 1), torch.cat([part.tokens for part in parts], 1))


class Slots(NamedTuple):
    """The layout of an item's slots: which relation each holds, and which of that relation's values."""

    relation: Tensor  # (slots,)
    rank: Tensor  # (slots,)

    @classmethod
    def of(cls, graph: ItemGraph, relations: list[int], most: int, share: float = 1.0) -> "Slots":
        """Enough slots for `share` of the items that have each relation, within `most`. Never none at all."""
        degrees = graph.degrees.tocsc()
        widths = [min(most, int(np.quantile(degrees[:, [at]].data, share, method="higher"))) for at in relations]
        places = [(at, rank) for at, width in zip(relations, widths, strict=True) for rank in range(width)]
        return cls(*torch.tensor(places or [(len(graph.relations), 0)]).T)


class Encoder(nn.Module):
    """An item's slots hold `token * stride + degree % stride`, where degree counts the values of the token's relation.

    With `cyclic`, a relation's values repeat until its slots are full, so that a sum over them is a mean.
    The first `unit` numbers of a vector have length 1.
    """

    starts: Tensor
    token_relation: Tensor
    own_extras: Tensor
    token_extras: Tensor
    slot_relation: Tensor
    slot_rank: Tensor

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.own, self.tokens = Table(weights["own"]), Table(weights["tokens"])
        for name in ("starts", "own_extras", "token_extras", "slot_relation", "slot_rank"):
            self.register_buffer(name, weights[name])
        self.pad = len(weights["tokens"]) - 1
        relation = torch.bucketize(torch.arange(self.pad + 1), weights["starts"], right=True) - 1
        self.register_buffer("token_relation", relation.int())
        self.unit, self.stride, self.cyclic = (int(weights[name]) for name in ("unit", "stride", "cyclic"))

    def forward(self, tokens: Tensor, origin: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """tokens: (items, length), each row ascending and ending in padding."""
        first = (tokens[:, None] < self.starts[:, None]).sum(2)  # (items, relations + 1)
        degrees = F.pad(first[:, 1:] - first[:, :-1], (0, 1))  # the last stands for padding
        relation = F.embedding(tokens, self.token_relation[:, None])[..., 0].long()
        weights = degrees.gather(1, relation).float().clamp(min=1).rsqrt()[:, None]  # (items, 1, length)
        vectors = self.own.rows(origin) + (weights @ self.tokens.rows(tokens))[:, 0]
        extras = F.embedding(origin, self.own_extras) + (weights @ F.embedding(tokens, self.token_extras))[:, 0]
        if self.unit:
            vectors = torch.cat([F.normalize(vectors[:, : self.unit], dim=1), vectors[:, self.unit :]], 1)
        degree = degrees.index_select(1, self.slot_relation)  # (items, slots)
        rank = self.slot_rank % degree.clamp(min=1) if self.cyclic else self.slot_rank
        filled = (rank < degree).long()
        found = tokens.gather(1, (first.index_select(1, self.slot_relation) + rank) * filled)
        slots = found * filled + self.pad * (1 - filled)
        return vectors, extras, slots * self.stride + degree.clamp(max=self.stride - 1)


def prior(graph: ItemGraph, usage: Usage) -> Linear:
    """log(1 + users). The catalogue's installs and ratings break ties, and decide where there is no log."""
    tokens = torch.zeros(len(graph.vocabulary), 1)
    for name, weight in (("installs", 0.2), ("rating", 0.05)):
        bucket = {f"{name}={at}": at for at in range(len(BUCKETS[name]) + 1)}
        tokens[:, 0] += weight * torch.tensor([bucket.get(text, 0) for text in graph.vocabulary])
    return Linear.of(torch.tensor(usage.popularity).log1p()[:, None], tokens * (1e-4 if usage.likes.nnz else 1))


def prior_extras(graph: ItemGraph, usage: Usage, share: float) -> Linear:
    """The extras of a model that learns no bias: the prior, and a share of it as the bias."""
    return Linear(*(part * torch.tensor([1, share]) for part in prior(graph, usage)))


def encode_rows(encoder: Encoder, graph: ItemGraph, rows: Tensor, origin: Tensor) -> list[Tensor]:
    """Vectors, extras and slots of some of the graph's items."""
    parts = []
    for some, origins in zip(rows.split(_AT_ONCE), origin.split(_AT_ONCE), strict=True):
        found = graph.tokens[some.numpy()]
        lists = np.split(found.indices, np.cumsum(row_sizes(found)))[:-1]
        parts.append(encoder(torch.tensor(padded([one.tolist() for one in lists], encoder.pad)), origins))
    return [torch.cat(column) for column in zip(*parts, strict=True)]


def tabulate(
    graph: ItemGraph,
    vectors: Linear,
    extras: Linear,
    slots: Slots,
    unit: int = 0,
    stride: int = 1,
    cyclic: bool = False,
) -> Weights:
    """The encoder's weights, and the catalogue as it encodes it."""
    weights = {
        "own": vectors.own,
        "tokens": vectors.tokens,
        "own_extras": extras.own,
        "token_extras": extras.tokens,
        "starts": torch.tensor(graph.starts),
        "slot_relation": slots.relation,
        "slot_rank": slots.rank,
        "unit": torch.tensor(unit),
        "stride": torch.tensor(stride),
        "cyclic": torch.tensor(cyclic),
    }
    rows = torch.arange(graph.tokens.shape[0])
    found = encode_rows(Encoder(weights), graph, rows, rows)
    return {**under(weights, "encoder."), "vectors": found[0], "extras": found[1], "slots": found[2].int()}
