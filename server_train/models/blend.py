"""`blend` on the device: the tower and sparse item-item scores pick a shortlist, and a small ranker orders it."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from export.contract import Items
from export.ops import expand, gather, take
from server_train.models.links import Links
from server_train.models.ranker import Ranker
from server_train.models.scorer import History, Scorer
from server_train.models.task import Weights, within
from server_train.models.tower import likeness, person_query, swept_axes

_LINK_LOGITS = 3.0  # what the best linked item gains in the race for the shortlist
FIXED_FEATURES = 6  # prior, bias, new, tower, closest, history length; then two for each channel, one for each relation


class Person(NamedTuple):
    query: Tensor  # (batch, dim)
    recent: Tensor  # (batch, recent, dim)
    length: Tensor  # (1,)
    links: Tensor  # (batch, channels * (rows + 1))
    inverse_best: Tensor  # (batch, 1, channels): 1 / the largest sum of links, eligible or not
    lifts: Tensor  # (batch, tokens + 1): 1 + a token's share of the history over its share of all use


class Blend(Scorer[Person]):
    """Vectors: the tower's. Extras: prior, bias, new. Without a channel's weights, the graph has no trace of it."""

    rarity: Tensor
    slot_means: Tensor

    def __init__(self, weights: Weights) -> None:
        # On a large catalogue a longer shortlist gains more, and costs little beside the sweep.
        super().__init__(weights, places=min(max(96, len(weights["vectors"]) // 200), 192))
        self.axes = swept_axes(weights["vectors"], self.leads[0])
        self.temperature, self.ranker = float(weights["temperature"]), Ranker(within(weights, "ranker."))
        self.links = Links(within(weights, "links.")) if "links.places" in weights else None
        groups = (self.encoder.slot_relation[:, None] == self.encoder.slot_relation.unique()).float()
        self.register_buffer("rarity", weights.get("rarity", torch.zeros(0)))
        self.register_buffer("slot_means", groups / groups.sum(0))

    def read(self, history: History, profile: Tensor) -> Person:
        query = links = inverse_best = lifts = person_query(history.vectors.sum(1), self.temperature)
        if self.links:
            links = self.links.sums(history.rows)
            inverse_best = links.view(len(query), self.links.channels, -1).amax(2)[:, None].clamp(min=1e-6).reciprocal()
        if len(self.rarity):
            tokens, ones = history.slots.flatten(1), torch.ones(len(query), len(self.rarity))
            lifts = ones.scatter_add(1, tokens, take(self.rarity, tokens) / (history.length + 1))
        return Person(query, history.recent, history.length, links, inverse_best, lifts)

    def retrieve(self, person: Person, overlay: Items) -> tuple[Tensor, Tensor]:
        old, new = self.vectors.dot(person.query[:, : self.axes]), person.query @ overlay.vectors.T
        if not self.links:
            return old, new
        weights = person.inverse_best * (_LINK_LOGITS / self.links.channels)
        linked = (weights @ person.links.view(len(old), self.links.channels, -1)).squeeze(1)
        return old + linked[:, :-1], new + take(linked, overlay.origin, axis=1)

    def features(self, person: Person, items: Items) -> Tensor:
        """(batch, items, features)"""
        tower = items.vectors @ person.query[..., None]
        closest = F.pad(items.vectors @ person.recent.transpose(1, 2), (0, 1)).amax(2, keepdim=True)
        parts = [items.extras, tower, closest, expand(person.length.log(), tower)]
        if self.links:
            linked = self.links.at(person.links, items.origin)
            parts += [(linked + 1).log(), linked * person.inverse_best]
        if len(self.rarity):
            parts.append(gather(person.lifts, items.slots).log() @ self.slot_means)
        return torch.cat(parts, 2)

    def rescore(self, person: Person, items: Items) -> Tensor:
        scores: Tensor = self.ranker(self.features(person, items))
        return scores

    def explain(self, person: Person, history: History, items: Items) -> Tensor:
        return likeness(items.vectors, person.recent)
