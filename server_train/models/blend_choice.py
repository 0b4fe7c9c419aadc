"""What `blend` decides on validation data: its channels, its ranker, and its contexts."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from edge_runtime.shelf import Array
from server_train.graph.usage import VALIDATION_SHARE, Matrix, keep_columns, row_sizes
from server_train.models.blend import FIXED_FEATURES, Blend
from server_train.models.contexts import choose_contexts
from server_train.models.encoder import encode_rows
from server_train.models.ranker import Lists, Ranker, fit_ranker, losses
from server_train.models.ranking import FEWEST_USERS, K, Validation, queries
from server_train.models.task import Amount, Config, Count, Task

RP3, EASE, ATTRIBUTES = "rp3beta", "ease", "attributes"
_MOST_LISTS = 10_000
_FOLDS = 4  # one of which judges what the others fitted
_WORTH = 1.5e-3  # a channel goes if it surely saves less than this share of the loss


class RankerConfig(Config, frozen=True):
    hidden: Count = 32  # units, unless validation prefers none
    steps: Count = 300
    decay: Amount = 2000.0  # over the number of shortlists that it learns from


class Choice(NamedTuple):
    ranker: Ranker
    channels: list[str]
    feature_channels: list[str]  # "" for a feature that is always there
    validation: float | None = None
    popularity: float | None = None
    context_keys: dict[str, float] | None = None


def plain_choice(channels: list[str], relations: int) -> Choice:
    """What stands where there is too little data to choose, and where learning starts from."""
    tables = [name for name in channels if name != ATTRIBUTES]
    features = [
        *zip([""] * FIXED_FEATURES, (0, 0, 0, 1, 0, 0), strict=True),
        *((name, 0.0) for name in tables),
        *((name, 0.3) for name in tables),
        *[(ATTRIBUTES, 0.3 / relations)] * relations * (ATTRIBUTES in channels),
    ]
    weights = torch.tensor([weight for _, weight in features], dtype=torch.float32)
    return Choice(Ranker.plain(weights), channels, [name for name, _ in features])


@torch.no_grad()
def shortlists(task: Task, model: Blend, validation: Validation, users: Array, new: Array) -> Lists:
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
    return Lists(features, rows, lead, targets * weights, min(model.size, max(2 * K, model.places)))


@torch.no_grad()
def _scores(ranker: Ranker, lists: Lists) -> Tensor:
    return torch.cat([ranker(part) for part in lists.features.split(256)])


def choose(task: Task, config: RankerConfig, model: Blend, validation: Validation, new: Array, plain: Choice) -> Choice:
    users = validation.everyone[row_sizes(validation.histories)[validation.everyone] > 0][:_MOST_LISTS]
    if len(users) < FEWEST_USERS:
        return plain
    task.progress("ranker", 0, 1, None)
    lists = shortlists(task, model, validation, users, new)
    useful, judged = lists.targets.sum(1) > 0, torch.arange(len(users)) % _FOLDS == 0
    learnable = int((useful & judged).sum()) >= FEWEST_USERS
    judged |= not learnable
    fitting, judging, seed = lists.some(useful & ~judged), lists.some(judged), int(task.rng.integers(2**32))

    def used(channels: list[str]) -> Tensor:
        return torch.tensor([name in ("", *channels) for name in plain.feature_channels])

    def learn(data: Lists, channels: list[str], hidden: int) -> Ranker:
        steps, decay = config.steps if hidden else config.steps // 3, min(10, config.decay / len(data.rows))
        return fit_ranker(data, plain.ranker.linear.detach()[:, 0], used(channels), hidden, steps, decay, seed)

    def attempt(channels: list[str], hidden: int) -> tuple[Tensor, Ranker]:
        found = learn(fitting, channels, hidden)
        return losses(_scores(found, judging), judging), found

    channels, ranker = plain.channels, plain.ranker
    if learnable:
        best, ranker = attempt(channels, 0)
        for name in plain.channels:
            fewer = [other for other in channels if other != name]
            loss, simpler = attempt(fewer, 0)
            saved = loss - best
            if saved.mean() + saved.std() / len(saved) ** 0.5 < _WORTH * best.mean():
                best, ranker, channels = loss, simpler, fewer
        loss, deeper = attempt(channels, config.hidden)
        ranker = deeper if loss.sum() < best.sum() else ranker
    known = (_scores(ranker, judging) + judging.lead)[:, : lists.known]
    top = judging.rows.gather(1, known.topk(min(K, lists.known)).indices).numpy()
    top = np.pad(top, ((0, 0), (0, K - top.shape[1])), constant_values=model.size)
    figures = validation.of_lists(top, users[judged.numpy()]), validation.of_popularity(users[judged.numpy()])
    if learnable:
        ranker = learn(lists.some(useful), channels, len(ranker.bias))
    final = (_scores(ranker, lists) + lists.lead)[:, : lists.known]
    keys = choose_contexts(task, validation, model.vectors.weight, users, lists.rows[:, : lists.known], final)
    kept = {
        name: one[used(channels)] if name in ("linear", "hidden") else one for name, one in ranker.state_dict().items()
    }
    return Choice(
        Ranker(kept), channels, [name for name in plain.feature_channels if name in ("", *channels)], *figures, keys
    )
