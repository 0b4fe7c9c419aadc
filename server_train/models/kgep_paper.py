"""`kgep-paper`: KGEP as published (Zhang, Zhao, Dong, Deng and Liu 2020), with a vector for each user.

Departure: the paper knows only the users that it trained on. Without a profile, both user vectors are means over
the history.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from export.contract import Items
from export.ops import length
from server_train.graph.usage import Usage, row_sizes
from server_train.models.descent import run_epochs, run_until_best
from server_train.models.encoder import prior_extras, tabulate
from server_train.models.kgep_net import KgepNet, NetConfig
from server_train.models.propagation import Propagation, View
from server_train.models.ranking import Validation
from server_train.models.scorer import History, Scorer
from server_train.models.task import Fitted, Task, Weights, under, within
from server_train.models.tower import likeness

_AT_ONCE = 4096


class Person(NamedTuple):
    query: Tensor  # (batch, 3 dim): u' + r, zeros, u^(K)
    view: View


class KgepPaper(Scorer[Person]):
    """Vectors: a', a^(0), and a^(K) for the average user, which picks the shortlist.

    Profile: u' + r, u^(0), the sum of like users' vectors, and their number.
    """

    def __init__(self, weights: Weights) -> None:
        self.dim = weights["vectors"].shape[1] // 3
        super().__init__(weights, places=256, profile_width=3 * self.dim + 1)
        self.propagation = Propagation(within(weights, "propagation."))

    def read(self, history: History, profile: Tensor) -> Person:
        dim, net, own = self.dim, self.propagation, profile.sum(1)
        stranger = 1 - length(profile, 1).float()
        both = own[:, : 2 * dim] + stranger * history.vectors.sum(1)[:, : 2 * dim] / history.length
        view = net.view(both[:, dim:])
        sums = [layer.sum(1) for layer in self._layers(view, history.vectors, history.slots)]
        count = length(history.vectors, 1).float()
        last = net.users(view.attention, both[:, dim:], sums, count, own[:, 2 * dim :])
        return Person(torch.cat([F.pad(both[:, :dim], (0, dim)), last], 1), view)

    def retrieve(self, person: Person, overlay: Items) -> tuple[Tensor, Tensor]:
        return self.vectors.dot(person.query), person.query @ overlay.vectors.T

    def rescore(self, person: Person, items: Items) -> Tensor:
        last = self._layers(person.view, items.vectors, items.slots)[-1]
        return (torch.cat([items.vectors[..., : 2 * self.dim], last], 2) @ person.query[..., None])[..., 0]

    def explain(self, person: Person, history: History, items: Items) -> Tensor:
        return likeness(F.normalize(items.vectors, dim=2), F.normalize(history.recent, dim=2))

    def _layers(self, view: View, vectors: Tensor, slots: Tensor) -> list[Tensor]:
        net = self.propagation
        return net.items(view, None, vectors[..., self.dim : 2 * self.dim], net.tails(slots))


def fit(task: Task, config: NetConfig) -> Fitted:
    usage, held = task.split
    validation = Validation(usage, held)
    epochs, figure = 1, None  # with a handful of likes, more would only undo what TransD made of the catalogue
    if validation.usable:
        net = KgepNet(task, config, usage)

        def validate() -> float | None:
            return validation.of_model(KgepPaper(_weights(net, usage)), _profiles(net, usage))

        epochs, figure = run_until_best(task, "propagation", net, lambda: net.epoch(usage), validate, config.epochs, 2)
    final = KgepNet(task, config, task.usage)
    run_epochs(task, "propagation, all data", lambda: final.epoch(task.usage), epochs)
    weights, profiles = _weights(final, task.usage), _profiles(final, task.usage)
    return Fitted(weights, figure, validation.of_popularity(), profiles, details={"epochs": epochs})


@torch.no_grad()
def _weights(net: KgepNet, usage: Usage) -> Weights:
    task, propagation = net.task, net.propagation
    view, owner = propagation.view(net.users.sum(0, keepdim=True) / max(1, len(net.users))), task.tensor([0])
    last = [
        propagation.items(view, owner, nodes[None], propagation.tails(slots[None]))[-1][0]
        for nodes, slots in zip(net.items.split(_AT_ONCE), net.item_slots.split(_AT_ONCE), strict=True)
    ]
    vectors = net.encoded(torch.cat([net.general_items, net.items, torch.cat(last)], 1), usage)
    tables = tabulate(task.graph, vectors, prior_extras(task.graph, usage, 0), net.slots)
    return tables | under(propagation.weights(), "propagation.")


@torch.no_grad()
def _profiles(net: KgepNet, usage: Usage) -> Tensor:
    profiles = torch.cat([net.general_users, net.users, net.like_users(slice(None))], 1).cpu()
    profiles[row_sizes(usage.likes) == 0] = torch.nan
    return profiles
