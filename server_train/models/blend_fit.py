"""Training `blend`. The parts are fitted on most of the likes, the ranker on the rest, and the parts again on all."""

import numpy as np
import torch

from edge_runtime.shelf import Array
from server_train.graph.pairs import rp3beta
from server_train.graph.usage import Usage, keep_columns, row_sizes
from server_train.models.blend import Blend
from server_train.models.blend_choice import ATTRIBUTES, EASE, RP3, Choice, RankerConfig, choose, plain_choice
from server_train.models.contexts import fit_contexts
from server_train.models.ease import ease
from server_train.models.encoder import Linear, Slots, prior, side_by_side, tabulate
from server_train.models.links import link_weights
from server_train.models.ranking import Validation
from server_train.models.task import Amount, Config, Count, Fitted, Positive, Share, Task, Weights, under
from server_train.models.tower import Tower, TowerConfig

_MOST_RELATIONS = 16
_MOST_VALUES = 6  # of one relation


class BlendConfig(Config, frozen=True):
    tower: TowerConfig = TowerConfig()
    neighbours: Count = 40
    ease_l2: Positive = 150.0
    ease_head: Count = 4000
    rp3_alpha: Amount = 0.7
    rp3_beta: Amount = 0.3
    new_share: Share = 0.06  # of the items: hidden from the parts, and shown to the ranker as new SDs
    ranker: RankerConfig = RankerConfig()


def fit(task: Task, config: BlendConfig) -> Fitted:
    usage, held = task.split
    new = _pick_new(task, config.new_share if Validation(usage, held).usable else 0)
    usage = usage.without_items(new)
    validation = Validation(usage, keep_columns(held, ~new))
    tower, slots = Tower(task, config.tower), _slots(task)
    epochs, _ = tower.learn(usage, validation)
    channels = [RP3, EASE] * bool(task.usage.likes.nnz) + [ATTRIBUTES] * bool(task.graph.relations)
    choice = plain_choice(channels, len(slots.relation.unique()))
    if validation.usable:
        draft = Blend(_assemble(task, config, tower, slots, usage, choice))
        choice = choose(task, config.ranker, draft, validation, new, choice)
    tower.refit(task.usage, epochs)
    weights = _assemble(task, config, tower, slots, task.usage, choice)
    contexts: tuple[str, ...] = ()
    if choice.context_keys:
        contexts, weights["contexts"] = fit_contexts(task, task.usage, weights["vectors"], choice.context_keys)
    details = {
        "tower epochs": epochs,
        **{f"channel {name}": float(name in choice.channels) for name in channels},
        "hidden units": len(choice.ranker.bias),
        **{f"context {key.lstrip('#')}": weight for key, weight in (choice.context_keys or {}).items()},
    }
    return Fitted(weights, choice.validation, choice.popularity, contexts=contexts, details=details)


def _pick_new(task: Task, share: float) -> Array:
    """Truly hidden, not just stripped of their vectors: their attributes would remember them."""
    described = (task.usage.popularity > 0) & (row_sizes(task.graph.tokens) > 0)
    return np.asarray(described & (task.rng.random(len(described)) < share))


def _slots(task: Task) -> Slots:
    covered = (task.graph.degrees > 0).sum(0)
    common = [
        int(at) for at in np.argsort(-covered, kind="stable")[:_MOST_RELATIONS] if covered[at] >= covered.max() / 20
    ]
    return Slots.of(task.graph, sorted(common), _MOST_VALUES, share=0.95)


def _assemble(task: Task, config: BlendConfig, tower: Tower, slots: Slots, usage: Usage, choice: Choice) -> Weights:
    task.progress("item-item channels" + ", all data" * (usage is task.usage), 0, 1, None)
    graph, size = task.graph, usage.likes.shape[1]
    vectors, bias = tower.parts(usage)
    flag = Linear.of(torch.zeros(size, 1), torch.zeros(len(graph.vocabulary), 1), new=1.0)
    if ATTRIBUTES not in choice.channels:
        slots = Slots.of(graph, [], 0)
    weights = tabulate(
        graph, vectors, side_by_side(prior(graph, usage), bias, flag), slots, config.tower.dim, cyclic=True
    )
    weights |= {"temperature": torch.tensor(tower.temperature), **under(choice.ranker.state_dict(), "ranker.")}
    tables = [rp3beta(usage, config.neighbours, config.rp3_alpha, config.rp3_beta)] if RP3 in choice.channels else []
    tables += [ease(usage, config.neighbours, config.ease_l2, config.ease_head)] if EASE in choice.channels else []
    if tables:
        weights |= under(link_weights(tables, size), "links.")
    if ATTRIBUTES in choice.channels:
        use = torch.tensor(usage.popularity + 0.2, dtype=torch.float32)[:, None].expand_as(weights["slots"])
        shares = torch.bincount(weights["slots"].flatten(), use.flatten(), len(graph.vocabulary) + 1)
        weights["rarity"] = use[:, 0].sum() / (shares + 1)
        weights["rarity"][-1] = 0
    return weights
