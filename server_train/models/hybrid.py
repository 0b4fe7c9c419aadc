"""`hybrid-g` and `hybrid-p` (Zhang, Ganchev, Nikolov, Ji and O'Droma 2017).

score(u, i) = sum over metapaths p of theta_p * sum over j in history(u) of PathSim_p(i, j)
Departure: the weights are fitted on held-out likes. On the pairs that built the similarities, they overrate them.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from export.contract import Items
from export.ops import gather
from protocol import limits
from protocol.errors import UsageError
from server_train.graph.pairs import consumer_path, friend_path
from server_train.graph.usage import Usage, column_sizes, row_sizes
from server_train.models.descent import Descent
from server_train.models.encoder import Linear, Slots, prior_extras, tabulate
from server_train.models.links import Links, link_weights
from server_train.models.ranking import Validation, queries
from server_train.models.scorer import History, Scorer
from server_train.models.task import Amount, Config, Count, Fitted, Positive, Task, Weights, under, within

CONSUMER, FRIEND, GROUP = "consumer", "friend", "group"
_MOST_GROUPS = 256  # the largest
_MOST_USERS = 20_000  # from whom the global weights are learned
_TIE_BREAK = 1e-3  # of the prior: attribute paths tie massively


class HybridConfig(Config, frozen=True):
    paths: tuple[str, ...] | None = None  # consumer, friend, group, or a relation; by default all that the data has
    neighbours: Count = 100
    triples: Count = 50  # for each consumer
    rate: Positive = 0.05
    l2: Amount = 1e-4
    steps: Count = 200
    shrinkage: Amount = 5.0  # pulls each user's weights towards the global ones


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
        # (batch, items, recent, slots): whether a recent item has the token in an item's slot
        recent = history.slots[:, last]
        ours, theirs = items.slots // self.stride, recent // self.stride
        shared = (ours[:, :, None, :, None] == theirs[:, None, :, None, :]).float().sum(4) * (ours < self.tokens)[
            :, :, None
        ]
        degrees = (items.slots % self.stride)[:, :, None] + (recent % self.stride)[:, None]
        weights = (person.theta[:, 3:] @ self.slot_paths.T)[:, None, None]
        torch._check(linked.shape[2] == grouped.shape[2])
        return linked + grouped + (2 * shared / degrees.clamp(min=1) * weights).sum(3)


def _group_path(items: Tensor, history: Tensor) -> Tensor:
    """(batch, items, history) PathSim, where M is the product of the factor with itself."""
    own = items.square().sum(2)[..., None] + history.square().sum(2)[:, None]
    return 2 * (items @ history.transpose(1, 2)) / own.clamp(min=1e-9)


def bpr_loss(theta: Tensor, gaps: Tensor) -> Tensor:
    """Each user's mean of -ln sigmoid(score(u, i) - score(u, j)). gaps: (users, triples, paths)"""
    return F.softplus(-(gaps @ theta[..., None])[..., 0]).mean(1)


def fit_global(task: Task, config: HybridConfig) -> Fitted:
    return _fit(task, config, personal=False)


def fit_personal(task: Task, config: HybridConfig) -> Fitted:
    return _fit(task, config, personal=True)


def _fit(task: Task, config: HybridConfig, personal: bool) -> Fitted:
    names = _choose_paths(task, config)
    usage, held = task.split
    validation, weights = Validation(usage, held), _weights(task, usage, names, config)
    profiles, figure = None, None
    if validation.usable:
        users = validation.everyone if personal else validation.everyone[:_MOST_USERS]
        gaps = _gaps(task, Hybrid(weights), validation, users, config.triples)
        spread = gaps.square().mean((0, 1)).sqrt()
        spread[spread == 0] = torch.inf  # a path that the data lacks gets no weight
        gaps /= spread
        theta = _descend(torch.zeros(len(spread)), gaps[:_MOST_USERS], config.l2, config)
        weights["theta"] = theta / spread
        figure = validation.of_model(Hybrid(weights))
        if personal:
            profiles = torch.full((held.shape[0], len(theta)), torch.nan)
            pull = config.shrinkage / torch.tensor(row_sizes(held)[users])[:, None]  # more evidence, less pull
            profiles[users] = (_descend(theta.repeat(len(users), 1), gaps, pull, config) - theta) / spread
    final = _weights(task, task.usage, names, config)
    # Tables are stored at a typical scale of their own, so that weights carry over from the smaller fit.
    final["theta"] = weights["theta"]
    every = [CONSUMER, FRIEND, GROUP, *(name for name in task.graph.relations if name in names)]
    shares = final["theta"] * (spread.nan_to_num(posinf=0) if validation.usable else 1)
    details = {f"metapath {name}": float(share) for name, share in zip(every, shares, strict=False) if name in names}
    relations = tuple(name for name in task.graph.relations if name in names)
    return Fitted(final, figure, validation.of_popularity(), profiles, relations=relations, details=details)


def _choose_paths(task: Task, config: HybridConfig) -> list[str]:
    present = {CONSUMER: True, FRIEND: task.usage.friends.nnz, GROUP: task.usage.large_groups.nnz}
    names = [name for name, there in present.items() if there] + task.graph.relations
    spelled = {name.lstrip("#"): name for name in names}
    if unknown := [name for name in config.paths or () if name not in spelled]:
        raise UsageError(f'The data has no metapath "{unknown[0]}". It has: {", ".join(spelled)}.')
    return names if config.paths is None else [spelled[name] for name in config.paths]


def _weights(task: Task, usage: Usage, names: list[str], config: HybridConfig) -> Weights:
    graph, size = task.graph, usage.likes.shape[1]
    task.progress("metapaths" if usage is not task.usage else "metapaths, all data", 0, 1, None)
    none = usage.likes[:0].T @ usage.likes[:0]
    tables = [
        path(usage, config.neighbours) if name in names and usage.likes.nnz else none.tocsr()
        for name, path in ((CONSUMER, consumer_path), (FRIEND, friend_path))
    ]
    factor = torch.zeros(size, 1)
    if GROUP in names and usage.large_groups.nnz:
        groups = usage.large_groups[:, np.argsort(-column_sizes(usage.large_groups), kind="stable")[:_MOST_GROUPS]]
        factor = torch.tensor((usage.likes.T @ groups).toarray())
    relations = [at for at, name in enumerate(graph.relations) if name in names]
    slots = Slots.of(graph, relations, limits.TOKENS_PER_RELATION)
    vectors = Linear.of(factor, torch.zeros(len(graph.vocabulary), factor.shape[1]))
    # Without validation data: the consumer path leads, and a relation counts by how much its values tell apart.
    rarity = np.log(size / graph.token_items.clip(1))
    telling = [0.1 * rarity[graph.token_relation == at].mean() for at in relations] or [0.0]
    return {
        **tabulate(graph, vectors, prior_extras(graph, usage, _TIE_BREAK), slots, stride=int(slots.rank.max()) + 2),
        **under(link_weights(tables, size), "links."),
        "theta": torch.tensor([1.0, 0.3, 0.1, *telling], dtype=torch.float32),
    }


@torch.no_grad()
def _gaps(task: Task, model: Hybrid, validation: Validation, users: np.ndarray, triples: int) -> Tensor:
    """(users, triples, paths): the PathSim sums of a held-out like, less those of an item that the user lacks."""
    held, gaps = validation.held, torch.empty(len(users), triples, len(model.theta))
    liked = held.indices[task.rng.integers(held.indptr[users], held.indptr[users + 1], (triples, len(users))).T]
    others = task.rng.choice(np.flatnonzero(task.usage.popularity), (len(users), triples))
    unliked = task.usage.likes[users.repeat(triples), others.ravel()].reshape(others.shape) == 0
    for places, query in queries(model, validation.histories, users, 1):
        person = model.read(model.history(query), query.profile)
        positive, negative = (
            model.paths(person, model.items(torch.tensor(rows[places]).long())) for rows in (liked, others)
        )
        gaps[places] = (positive - negative) * torch.tensor(unliked[places])[..., None]
    return gaps


def _descend(start: Tensor, gaps: Tensor, pull: Tensor | float, config: HybridConfig) -> Tensor:
    theta = start.clone().requires_grad_()
    descent = Descent("the metapath weights", [theta], config.rate, shared=False)
    for step in range(config.steps):
        descent.optimiser.param_groups[0]["lr"] = config.rate * (1 - step / config.steps)
        descent.step((bpr_loss(theta, gaps) + (pull * (theta - start).square()).sum(-1)).mean())
    return theta.detach()
