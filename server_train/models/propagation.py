"""KGEP's propagation, from tails to heads, for training and for the device alike.

For user u at node v:  w = softmax over v's triples of (u . r);  n = sum of w t;  v' = tanh(W [v ; n] + b).
The attention depends only on (user, relation), so an item needs no neighbour tree: sums and counts per relation give
the exact result. For deeper layers, the few attribute entities that have tails are updated once for each user.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from export.ops import take
from export.table import Table
from server_train.graph.arkg import FIRST_RELATION, INTERACT, USIMILAR
from server_train.graph.items import ItemGraph
from server_train.models.encoder import Slots
from server_train.models.task import Weights

_STRUCTURE = (
    "slot_groups",
    "group_relation",
    "deep_slots",
    "heads",
    "link_heads",
    "link_relations",
    "link_tails",
    "link_places",
)


class Tails(NamedTuple):
    """Items' tails, grouped by relation."""

    sums: Tensor  # (..., groups, dim)
    counts: Tensor  # (..., groups)
    deep: (
        Tensor  # (..., deep slots): each tail's place among the entities that have tails; the last place if it has none
    )


class View(NamedTuple):
    """The graph as some users see it."""

    attention: Tensor  # (users, relations), up to a factor
    changes: list[Tensor]  # for each layer but the last, (users * (heads + 1), dim): how far it has moved each head


def structure(graph: ItemGraph, slots: Slots, layers: int) -> Weights:
    """The indices that propagation needs. An entity beyond the last one pads."""
    links = graph.links if layers > 1 else graph.links[:0]
    heads, link_heads = np.unique(links[:, 0], return_inverse=True)
    place = np.full(graph.entities + 1, len(heads))
    place[heads] = np.arange(len(heads))
    entity_of = np.append(graph.entity_of, graph.entities)
    deep = np.unique(graph.token_relation[place[graph.entity_of] < len(heads)])
    groups = slots.relation.unique()
    return {
        "slot_groups": (groups[:, None] == slots.relation).float(),  # (groups, slots)
        "group_relation": (groups + FIRST_RELATION) * (groups < len(graph.relations)),
        "deep_slots": torch.isin(slots.relation, torch.tensor(deep)).nonzero()[:, 0],
        "heads": torch.tensor(heads),
        "link_heads": torch.tensor(link_heads),
        "link_relations": torch.tensor(links[:, 1] + FIRST_RELATION + len(graph.relations)),
        "link_tails": torch.tensor(links[:, 2]),
        "link_places": torch.tensor(place[links[:, 2]]),
        "token_entities": torch.tensor(entity_of, dtype=torch.int32),
        "token_places": torch.tensor(place[entity_of]),
    }


class Propagation(nn.Module):
    slot_groups: Tensor
    group_relation: Tensor
    deep_slots: Tensor
    heads: Tensor
    link_heads: Tensor
    link_relations: Tensor
    link_tails: Tensor
    link_places: Tensor
    token_entities: Tensor
    token_places: Tensor

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.entities = Table(weights["entities"], pad=-1)  # (entities + 1, dim)
        self.relations = nn.Parameter(weights["relations"])  # (relations, dim)
        self.matrices = nn.Parameter(weights["matrices"])  # (layers, 2 dim, dim)
        self.biases = nn.Parameter(weights["biases"])  # (layers, dim)
        for name in (*_STRUCTURE, "token_entities", "token_places"):
            self.register_buffer(name, weights[name])
        self.layers = len(self.biases)

    def weights(self) -> Weights:
        state = dict(self.state_dict())
        return state | {"entities": state.pop("entities.weight")}

    def mix(self, layer: int, nodes: Tensor, total: Tensor, mass: Tensor) -> Tensor:
        """`total` is the sum of weighted tails, and `mass` that of the weights. With no tail, a node stays."""
        joined = torch.cat([nodes, total / mass.clamp(min=1e-20)], -1)
        return nodes + (torch.tanh(joined @ self.matrices[layer] + self.biases[layer]) - nodes) * mass.detach().sign()

    def tails(self, slots: Tensor) -> Tails:
        sums = self.slot_groups @ self.entities.rows(take(self.token_entities, slots))
        counts = (slots < len(self.token_entities) - 1).float() @ self.slot_groups.T
        return Tails(sums, counts, take(self.token_places, slots.index_select(-1, self.deep_slots)))

    def view(self, users: Tensor) -> View:
        attention, changes = (users @ self.relations.T).softmax(1).clamp(min=1e-12), []
        if len(self.heads):
            batch, first = users.shape[0], self.entities.rows(self.heads)
            weights = attention.index_select(1, self.link_relations)[..., None]  # (users, links, 1)
            nodes, tails = first.expand(batch, -1, -1), self.entities.rows(self.link_tails).expand(batch, -1, -1)
            moved = tails
            for layer in range(self.layers - 1):
                parts = torch.cat([weights * moved, weights], -1)
                index = self.link_heads[:, None].expand_as(parts)
                sums = parts.new_zeros(batch, len(first), parts.shape[-1]).scatter_add(1, index, parts)
                nodes = self.mix(layer, nodes, sums[..., :-1], sums[..., -1:])
                change = F.pad(nodes - first, (0, 0, 0, 1))
                moved = tails + change.index_select(1, self.link_places)
                changes.append(change.flatten(0, 1))
        return View(attention, changes)

    def items(self, view: View, owners: Tensor | None, nodes: Tensor, tails: Tails) -> list[Tensor]:
        """(rows, items, dim) at each layer from 0. `owners` (rows,) names each row's user, if not row by row."""
        attention = view.attention if owners is None else view.attention.index_select(0, owners)
        weights = take(attention, self.group_relation[None], axis=1)  # (rows, 1, groups)
        total = (weights[..., None] * tails.sums).sum(2)
        mass = (weights * tails.counts).sum(2, keepdim=True)
        found = [nodes]
        for layer in range(self.layers):
            moved = total
            if layer and view.changes and len(self.deep_slots):
                owners = torch.arange(nodes.shape[0]) if owners is None else owners
                places = owners[:, None, None] * (len(self.heads) + 1) + tails.deep
                slot_weights = weights @ self.slot_groups.index_select(1, self.deep_slots)
                moved = total + (slot_weights[..., None] * F.embedding(places, view.changes[layer - 1])).sum(2)
            found.append(self.mix(layer, found[-1], moved, mass))
        return found

    def users(
        self, attention: Tensor, nodes: Tensor, used: list[Tensor], count: Tensor, similar: Tensor | None
    ) -> Tensor:
        """`used` sums a user's items at each layer; `similar` holds the sum of like users' vectors, then their number.

        Departure: like users enter every layer with their first vectors, so that a device needs no one else's history.
        """
        for layer in range(self.layers):
            total, mass = used[layer], count
            if similar is not None:
                interact, alike = attention[:, INTERACT, None], attention[:, USIMILAR, None]
                total, mass = interact * total + alike * similar[:, :-1], interact * mass + alike * similar[:, -1:]
            nodes = self.mix(layer, nodes, total, mass)
        return nodes
