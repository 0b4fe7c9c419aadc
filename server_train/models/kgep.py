"""`kgep`: a history tower picks the shortlist, and KGEP's user-specific propagation rescores it."""

from typing import NamedTuple

import torch
from torch import Tensor

from export.contract import Items
from server_train.graph.usage import Usage
from server_train.models.descent import run_epochs
from server_train.models.encoder import prior, side_by_side, tabulate
from server_train.models.kgep_net import KgepNet, NetConfig
from server_train.models.propagation import Propagation, View
from server_train.models.ranking import Validation
from server_train.models.scorer import History, Scorer
from server_train.models.task import Config, Fitted, Task, Weights, under, within
from server_train.models.tower import Tower, TowerConfig, likeness, person_query, swept_axes
from server_train.models.transd import TransDConfig

_SHARES = (0.02, 0.1, 0.25)  # of the propagation score in the final one; validation chooses
_SHRINK = 0.1  # propagation's numbers share a row's int8 scale with the tower's, which are this much smaller


class KgepConfig(Config, frozen=True):
    tower: TowerConfig = TowerConfig()
    propagation: NetConfig = NetConfig(epochs=2, user_l2=0.01, transd=TransDConfig(epochs=4))


class Person(NamedTuple):
    query: Tensor  # (batch, tower)
    view: View
    vector: Tensor  # (batch, propagation), after the layers


class Kgep(Scorer[Person]):
    """Vectors: the tower's, then propagation's first."""

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights, places=32)
        self.axes = swept_axes(weights["vectors"][:, : self.encoder.unit], self.leads[0])
        self.propagation = Propagation(within(weights, "propagation."))
        self.dim, self.temperature, self.share = (
            self.encoder.unit,
            float(weights["temperature"]),
            float(weights["share"]),
        )

    def read(self, history: History, profile: Tensor) -> Person:
        net = self.propagation
        total, used = history.vectors.sum(1).split([self.dim, self.widths[0] - self.dim], 1)
        first = used / (history.length * _SHRINK)
        view, means = net.view(first), [first]
        if net.layers > 1:
            means = [layer.sum(1) / history.length for layer in self._layers(view, history.vectors, history.slots)]
        vector = net.users(view.attention, first, means, torch.ones(1), None)
        return Person(person_query(total, self.temperature), view, vector)

    def retrieve(self, person: Person, overlay: Items) -> tuple[Tensor, Tensor]:
        return self.vectors.dot(person.query[:, : self.axes]), person.query @ overlay.vectors[:, : self.dim].T

    def rescore(self, person: Person, items: Items) -> Tensor:
        last = self._layers(person.view, items.vectors, items.slots)[-1]
        both = torch.cat([person.query, self.share * person.vector], 1)[:, None]
        return (both @ torch.cat([items.vectors[..., : self.dim], last], 2).transpose(1, 2)).squeeze(1)

    def explain(self, person: Person, history: History, items: Items) -> Tensor:
        return likeness(items.vectors[..., : self.dim], history.recent[..., : self.dim])

    def _layers(self, view: View, vectors: Tensor, slots: Tensor) -> list[Tensor]:
        return self.propagation.items(view, None, vectors[..., self.dim :] / _SHRINK, self.propagation.tails(slots))


def fit(task: Task, config: KgepConfig) -> Fitted:
    usage, held = task.split
    validation = Validation(usage, held)
    tower, net = Tower(task, config.tower), KgepNet(task, config.propagation, None)
    epochs, _ = tower.learn(usage, validation)
    run_epochs(task, "propagation", lambda: net.epoch(usage), config.propagation.epochs)

    def assemble(usage: Usage, share: float) -> Weights:
        vectors, bias = tower.parts(usage)
        first = net.encoded(net.items * _SHRINK, usage)
        extras = side_by_side(prior(task.graph, usage), bias)
        return {
            **tabulate(task.graph, side_by_side(vectors, first), extras, net.slots, unit=config.tower.dim),
            **under(net.propagation.weights(), "propagation."),
            "temperature": torch.tensor(tower.temperature),
            "share": torch.tensor(share),
        }

    scorer, figures = Kgep(assemble(usage, 0)), {}
    for scorer.share in _SHARES:
        figures[scorer.share] = validation.of_model(scorer)
    share = max(figures, key=lambda one: figures[one] or 0)
    tower.refit(task.usage, epochs)
    run_epochs(task, "propagation, all data", lambda: net.epoch(task.usage), 1)
    details = {"tower epochs": epochs, "share of propagation": share}
    return Fitted(assemble(task.usage, share), figures[share], validation.of_popularity(), details=details)
