"""The metapath weights of `hybrid-g` and `hybrid-p`, by BPR.

Departures: the weights are fitted on held-out likes, because the pairs that built the similarities overrate them. And
a second round draws its triples from each user's best items, because random items are told apart by coarse paths alone.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from edge_runtime.shelf import Array
from protocol import limits
from protocol.errors import UsageError
from server_train.graph.pairs import consumer_path, friend_path
from server_train.graph.usage import Matrix, Usage, column_sizes, matrix, row_sizes
from server_train.models.descent import Descent
from server_train.models.encoder import Linear, Slots, prior_extras, tabulate
from server_train.models.hybrid import Hybrid
from server_train.models.links import link_weights
from server_train.models.ranking import K, Validation, model_lists, queries
from server_train.models.task import Amount, Config, Count, Fitted, Positive, Task, Weights, under

CONSUMER, FRIEND, GROUP = "consumer", "friend", "group"
_MOST_GROUPS = 256  # the largest
_CONTENDERS = 300
_TIE_BREAK = 1e-3  # of the prior: attribute paths tie massively


class HybridConfig(Config, frozen=True):
    paths: tuple[str, ...] | None = None  # consumer, friend, group, or a relation; by default all that the data has
    neighbours: Count = 100
    support: Count = 2  # the fewest users behind a neighbour: by chance, two rare items are very similar
    triples: Count = 50  # for each consumer
    rate: Positive = 0.05
    l2: Amount = 1e-4
    steps: Count = 200
    shrinkage: Amount = 5.0  # pulls each user's weights towards the global ones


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
    profiles, figure, spread = None, None, torch.ones(())
    if validation.usable:
        model, warm = Hybrid(weights), np.flatnonzero(task.usage.popularity)
        users = validation.everyone if personal else validation.users
        gaps = _gaps(task, model, validation, users, held[users], task.rng.choice(warm, (len(users), config.triples)))
        spread = gaps[: len(validation.users)].square().mean((0, 1)).sqrt()
        spread[spread == 0] = torch.inf  # a path that the data lacks gets no weight
        gaps /= spread
        theta = _descend(torch.zeros(len(spread)), gaps[: len(validation.users)], config.l2, config)
        theta, figure = _sharpen(task, model, validation, theta, spread, config)
        weights["theta"] = theta / spread
        if personal:
            pull = config.shrinkage / torch.tensor(row_sizes(held)[users])[:, None]  # more evidence, less pull
            own = _descend(theta.repeat(len(users), 1), gaps, pull, config)
            profiles = torch.full((held.shape[0], len(theta)), torch.nan)
            profiles[users] = (own - own.mean(0)) / spread
    final = _weights(task, task.usage, names, config)
    # Tables are stored at a typical scale of their own, so that weights carry over from the smaller fit.
    final["theta"] = weights["theta"]
    every = [CONSUMER, FRIEND, GROUP, *(name for name in task.graph.relations if name in names)]
    shares = final["theta"] * spread.nan_to_num(posinf=0)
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
        path(usage, config.neighbours, config.support) if name in names and usage.likes.nnz else none.tocsr()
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


def _sharpen(
    task: Task, model: Hybrid, validation: Validation, theta: Tensor, spread: Tensor, config: HybridConfig
) -> tuple[Tensor, float]:
    """The better of `theta` and of weights refitted among the items that it ranks best, with its figure."""
    users, model.theta = validation.users, theta / spread
    best = model_lists(model, validation.histories, users, _CONTENDERS)
    before = validation.of_lists(best[:, :K])
    counts, held = (best < model.size).sum(1), validation.held[users]
    contenders = matrix(np.arange(len(users)).repeat(counts), best[best < model.size], held.shape)
    found = np.flatnonzero(row_sizes(reached := held * contenders))
    if not len(found):
        return theta, before
    others = best[found[:, None], task.rng.integers(counts[found, None], size=(len(found), config.triples))]
    sharper = _descend(
        theta, _gaps(task, model, validation, users[found], reached[found], others) / spread, config.l2, config
    )
    model.theta = sharper / spread
    after = validation.of_model(model) or 0.0
    return (sharper, after) if after > before else (theta, before)


@torch.no_grad()
def _gaps(task: Task, model: Hybrid, validation: Validation, users: Array, held: Matrix, others: Array) -> Tensor:
    """(users, triples, paths): the PathSim sums of one of the user's `held` likes, less those of one of `others`."""
    gaps = torch.empty(*others.shape, len(model.theta))
    liked = held.indices[task.rng.integers(held.indptr[:-1, None], held.indptr[1:, None], others.shape)]
    unliked = task.usage.likes[users.repeat(others.shape[1]), others.ravel()].reshape(others.shape) == 0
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
        descent.step(
            (bpr_loss(theta, gaps) + (pull * (theta - start).square()).sum(-1)).mean(), 1 - step / config.steps
        )
    return theta.detach()
