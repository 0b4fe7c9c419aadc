"""Training `blend`. The parts are fitted on most of the likes, the ranker on the rest, and the parts again on all."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from edge_runtime.shelf import Array
from server_train.graph.pairs import rp3beta
from server_train.graph.usage import VALIDATION_SHARE, Matrix, Usage, keep_columns, row_sizes
from server_train.models.blend import FIXED_FEATURES, Blend
from server_train.models.contexts import choose_contexts, fit_contexts
from server_train.models.ease import ease
from server_train.models.encoder import Linear, Slots, encode_rows, prior, side_by_side, tabulate
from server_train.models.links import link_weights
from server_train.models.ranker import Lists, Ranker, fit_ranker, losses
from server_train.models.ranking import FEWEST_USERS, K, Validation, queries
from server_train.models.task import Amount, Config, Count, Fitted, Positive, Share, Task, Weights, under
from server_train.models.tower import Tower, TowerConfig

RP3, EASE, ATTRIBUTES = "rp3beta", "ease", "attributes"
_MOST_LISTS = 10_000
_MOST_RELATIONS = 16
_MOST_VALUES = 6  # of one relation
_FOLDS = 4  # one of which judges what the others fitted
_WORTH = 5e-4  # the share of the loss that a channel must save to stay


class BlendConfig(Config, frozen=True):
    tower: TowerConfig = TowerConfig()
    neighbours: Count = 40
    ease_l2: Positive = 150.0
    ease_head: Count = 4000
    rp3_alpha: Amount = 0.7
    rp3_beta: Amount = 0.3
    new_share: Share = 0.08  # of the items: hidden from the parts, and shown to the ranker as new SDs
    hidden: Count = 32
    steps: Count = 300
    decay: Amount = 0.3


class _Choice(NamedTuple):
    ranker: Ranker
    channels: list[str]
    validation: float | None = None
    popularity: float | None = None
    context_keys: dict[str, float] | None = None


def fit(task: Task, config: BlendConfig) -> Fitted:
    usage, held = task.split
    new = _pick_new(task, config.new_share if Validation(usage, held).usable else 0)
    usage = usage.without_items(new)
    validation = Validation(usage, keep_columns(held, ~new))
    tower, slots = Tower(task, config.tower), _slots(task)
    epochs, _ = tower.learn(usage, validation)
    channels = [RP3, EASE] * bool(task.usage.likes.nnz) + [ATTRIBUTES] * bool(task.graph.relations)
    choice = _Choice(Ranker.plain(_features(channels, slots)[1]), channels)
    if validation.usable:
        draft = Blend(_assemble(task, config, tower, slots, usage, choice))
        choice = _choose(task, config, draft, slots, validation, new, choice)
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


def _features(channels: list[str], slots: Slots) -> tuple[list[str], Tensor]:
    """Each feature's channel, and its weight before any learning."""
    tables, relations = [name for name in channels if name != ATTRIBUTES], len(slots.relation.unique())
    features = [
        *zip([""] * FIXED_FEATURES, (0, 0, 0, 1, 0, 0), strict=True),
        *((name, 0.0) for name in tables),
        *((name, 0.3) for name in tables),
        *[(ATTRIBUTES, 0.3 / relations)] * relations * (ATTRIBUTES in channels),
    ]
    return [name for name, _ in features], torch.tensor([weight for _, weight in features], dtype=torch.float32)


def _assemble(task: Task, config: BlendConfig, tower: Tower, slots: Slots, usage: Usage, choice: _Choice) -> Weights:
    task.progress("item-item channels" + ", all data" * (usage is task.usage), 0, 1, None)
    graph, size = task.graph, usage.likes.shape[1]
    vectors, bias = tower.parts(usage)
    flag = Linear.of(torch.zeros(size, 1), torch.zeros(len(graph.vocabulary), 1), new=1.0)
    if ATTRIBUTES not in choice.channels:
        slots = Slots.of(graph, [], 0)
    weights = tabulate(
        graph, vectors, side_by_side(prior(graph, usage), bias, flag), slots, config.tower.dim, cyclic=True
    )
    weights |= {"temperature": torch.tensor(config.tower.temperature), **under(choice.ranker.state_dict(), "ranker.")}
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


@torch.no_grad()
def _shortlists(task: Task, model: Blend, validation: Validation, users: Array, new: Array) -> Lists:
    """Through the very code that the device runs, with the hidden items handed over as an overlay."""
    hidden = torch.tensor(np.flatnonzero(new))
    origin = torch.full_like(hidden, model.size)
    overlay = zip(
        ("vectors", "extras", "slots", "origin"),
        (*encode_rows(model.encoder, task.graph, hidden, origin), origin),
        strict=True,
    )
    given = {f"overlay_{name}": value for name, value in overlay}
    given["boost"] = torch.cat([torch.where(torch.tensor(new), -torch.inf, 0), torch.zeros(len(hidden))])
    row_of, order, parts = torch.cat([torch.arange(model.size), hidden]), [], []
    for places, query in queries(model, validation.histories, users, K, **given):
        history = model.history(query)
        person = model.read(history, query.profile)
        rows, items, lead, _ = model.shortlist(query, history, person)
        order.append(places)
        parts.append((model.features(person, items), row_of[rows], lead.clamp(min=-1e4)))
    back = torch.tensor(np.argsort(np.concatenate(order)))
    features, rows, lead = (torch.cat(part)[back] for part in zip(*parts, strict=True))
    # All likes of a hidden item are targets, each at the chance that it would have been held out.
    wanted: Matrix = validation.held + VALIDATION_SHARE * keep_columns(task.usage.likes, new)
    targets = torch.tensor(wanted[users.repeat(rows.shape[1]), rows.flatten().numpy().copy()]).view_as(lead) * (
        lead > -1e4
    )
    weights = torch.tensor(row_sizes(validation.held)[users], dtype=torch.float32)[:, None] ** -0.5
    return Lists(features, rows, lead, targets * weights, min(model.size, max(2 * K, model.SHORTLIST)))


def _choose(
    task: Task, config: BlendConfig, model: Blend, slots: Slots, validation: Validation, new: Array, plain: _Choice
) -> _Choice:
    users = everyone = validation.everyone[row_sizes(validation.histories)[validation.everyone] > 0][:_MOST_LISTS]
    task.progress("ranker", 0, 1, None)
    lists = _shortlists(task, model, validation, users, new)
    places, useful = torch.arange(len(users)), lists.targets.sum(1) > 0
    judged = places % _FOLDS == 0
    names, start = _features(plain.channels, slots)
    seed = int(task.rng.integers(2**32))

    def learn(data: Lists, channels: list[str], hidden: int) -> Ranker:
        used = torch.tensor([name in ("", *channels) for name in names])
        return fit_ranker(data, start, used, hidden, config.steps if hidden else config.steps // 3, config.decay, seed)

    def scores(ranker: Ranker, data: Lists) -> Tensor:
        with torch.no_grad():
            return torch.cat([ranker(part) for part in data.features.split(256)])

    channels, ranker, judging = plain.channels, plain.ranker, lists
    if int((useful & judged).sum()) >= FEWEST_USERS:
        fitting, judging, users = lists.some(useful & ~judged), lists.some(judged), users[judged.numpy()]

        def attempt(channels: list[str], hidden: int) -> tuple[float, Ranker]:
            found = learn(fitting, channels, hidden)
            return float(losses(scores(found, judging), judging).sum()), found

        best, ranker = attempt(channels, 0)
        for name in plain.channels:
            fewer = [other for other in channels if other != name]
            loss, simpler = attempt(fewer, 0)
            if loss < best * (1 + _WORTH):
                best, ranker, channels = loss, simpler, fewer
        loss, deeper = attempt(channels, config.hidden)
        ranker = deeper if loss < best else ranker
    known = (scores(ranker, judging) + judging.lead)[:, : lists.known]
    top = judging.rows.gather(1, known.topk(min(K, lists.known)).indices).numpy()
    figure = validation.of_lists(np.pad(top, ((0, 0), (0, K - top.shape[1])), constant_values=model.size), users)
    if judging is not lists:
        ranker = learn(lists.some(useful), channels, len(ranker.bias))
    final = (scores(ranker, lists) + lists.lead)[:, : lists.known]
    keys = choose_contexts(task, validation, model.vectors.weight, everyone, lists.rows[:, : lists.known], final)
    used = torch.tensor([name in ("", *channels) for name in names])
    kept = {name: value[used] if name in ("linear", "hidden") else value for name, value in ranker.state_dict().items()}
    return _Choice(Ranker(kept), channels, figure, validation.of_popularity(users), keys)
