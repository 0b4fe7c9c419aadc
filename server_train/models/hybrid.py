"""`hybrid-g` and `hybrid-p` (Zhang, Ganchev, Nikolov, Ji and O'Droma 2017).

score(u, i) = sum over metapaths p of theta_p * sum over j in history(u) of PathSim_p(i, j)
"""

from typing import NamedTuple

import torch
from torch import Tensor

from export.contract import Items
from export.ops import gather
from protocol import limits
from server_train.models.links import Links
from server_train.models.scorer import History, Scorer
from server_train.models.task import Weights, within


class Person(NamedTuple):
    theta: Tensor  # (batch, paths)
    links: Tensor
    tokens: Tensor  # (batch, codes): what a token adds to the PathSim sum of an item of some degree
    groups: Tensor  # (batch, recent, groups)


class Hybrid(Scorer[Person]):
    """Paths: consumer, friend, group, then one for each relation. Vectors: the items x groups factor.

    Attribute paths are exact with no table. PathSim's denominator is the two items' degrees, so the history's tokens
    are counted by degree, and one small product gives each token's worth to an item of any degree.
    """

    theta: Tensor
    slot_paths: Tensor
    by_degree: Tensor
    real: Tensor

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights, profile_width=len(weights["theta"]))
        self.links, self.stride = Links(within(weights, "links.")), self.encoder.stride
        relation, degrees = self.encoder.slot_relation, torch.arange(self.stride)
        self.register_buffer("theta", weights["theta"])
        self.register_buffer("slot_paths", (relation[:, None] == relation.unique()).float())
        self.register_buffer("by_degree", 2 / (degrees[:, None] + degrees).clamp(min=1))
        self.register_buffer("real", (torch.arange(self.tokens + 1) < self.tokens).float()[:, None])

    def read(self, history: History, profile: Tensor) -> Person:
        batch, codes = len(history.slots), history.slots.flatten(1)
        counts = torch.zeros(batch, (self.tokens + 1) * self.stride).scatter_add(
            1, codes, torch.ones_like(codes).float()
        )
        tokens = (counts.view(batch, -1, self.stride) * self.real) @ self.by_degree
        return Person(self.theta + profile.sum(1), self.links.sums(history.rows), tokens.flatten(1), history.recent)

    def paths(self, person: Person, items: Items) -> Tensor:
        """(batch, items, paths): the PathSim sums. The group path counts the most recent items only."""
        worth = gather(person.tokens, items.slots)
        group = _group_path(items.vectors, person.groups).sum(2, keepdim=True)
        return torch.cat([self.links.at(person.links, items.origin), group, worth @ self.slot_paths], 2)

    def retrieve(self, person: Person, overlay: Items) -> tuple[Tensor, Tensor]:
        def scores(items: Items) -> Tensor:
            return self.rescore(person, Items(*(part.expand(len(person.theta), *part.shape) for part in items)))

        return scores(self.items(torch.arange(self.size))), scores(overlay)

    def rescore(self, person: Person, items: Items) -> Tensor:
        return (self.paths(person, items) @ person.theta[..., None])[..., 0]

    def explain(self, person: Person, history: History, items: Items) -> Tensor:
        guests, last = history.slots.shape[1] - history.rows.shape[1], slice(-limits.EXPLAINED, None)
        linked = self.links.contributions(history.rows[:, last], items.origin, person.theta[:, :2], guests)[..., last]
        grouped = _group_path(items.vectors, person.groups) * person.theta[:, 2, None, None]
        recent, ours = history.slots[:, last], items.slots // self.stride
        has = torch.zeros(len(recent), recent.shape[1], self.tokens + 1)
        has = has.scatter(2, recent // self.stride, torch.ones_like(recent).float()).transpose(1, 2) * self.real
        shared = gather(has, ours).transpose(2, 3)  # (batch, items, recent, slots): whether both have a slot's token
        degrees = (items.slots % self.stride)[:, :, None] + (recent % self.stride)[:, None]
        weights = (person.theta[:, 3:] @ self.slot_paths.T)[:, None, None]
        torch._check(linked.shape[2] == grouped.shape[2])
        return linked + grouped + (2 * shared / degrees.clamp(min=1) * weights).sum(3)


def _group_path(items: Tensor, history: Tensor) -> Tensor:
    """(batch, items, history) PathSim, where M is the product of the factor with itself."""
    own = items.square().sum(2)[..., None] + history.square().sum(2)[:, None]
    return 2 * (items @ history.transpose(1, 2)) / own.clamp(min=1e-9)
