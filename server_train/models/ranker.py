"""The small learned ranker of `blend`: listwise softmax over shortlists, with a second head for new SDs."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from export.ops import take
from server_train.models.descent import Descent
from server_train.models.task import Weights

NEW = 2  # the feature that says whether an item is new
_LISTS = 128  # of one step
_RATE = 0.02
_NEW_LOSS = 0.3  # the weight of ranking new items among themselves, beside ranking all in one list


class Lists(NamedTuple):
    """Shortlists: the first `known` places hold known items, the others items presented as new."""

    features: Tensor  # (lists, places, features)
    rows: Tensor  # (lists, places)
    lead: Tensor  # (lists, places): what the frame adds to the ranker's score; very negative where a list is short
    targets: Tensor  # (lists, places): how much each item should have come first
    known: int

    def some(self, index: Tensor) -> "Lists":
        return Lists(self.features[index], self.rows[index], self.lead[index], self.targets[index], self.known)


class Ranker(nn.Module):
    """score = head_0 + new * head_1, where each head is linear in the features and in one hidden layer."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.linear, self.hidden = nn.Parameter(weights["linear"]), nn.Parameter(weights["hidden"])
        self.bias, self.output = nn.Parameter(weights["bias"]), nn.Parameter(weights["output"])

    @classmethod
    def plain(cls, weights: Tensor) -> "Ranker":
        """A weighted sum of the features."""
        empty = {"hidden": torch.zeros(len(weights), 0), "bias": torch.zeros(0), "output": torch.zeros(0, 2)}
        return cls({"linear": F.pad(weights[:, None], (0, 1)), **empty})

    def forward(self, features: Tensor) -> Tensor:
        heads = features @ self.linear
        if len(self.bias):
            heads = heads + F.relu(features @ self.hidden + self.bias) @ self.output
        first, second, flag = torch.tensor(0), torch.tensor(1), torch.tensor(NEW)
        return take(heads, first, axis=2) + take(heads, second, axis=2) * take(features, flag, axis=2)


def losses(scores: Tensor, lists: Lists) -> Tensor:
    """(lists,)"""
    scores, new = scores + lists.lead, lists.targets[:, lists.known :]
    among_new = (scores[:, lists.known :].log_softmax(1) * new).sum(1) / new.sum(1).clamp(min=1e-9).sqrt()
    return -(scores.log_softmax(1) * lists.targets).sum(1) - _NEW_LOSS * among_new


def fit_ranker(lists: Lists, start: Tensor, used: Tensor, hidden: int, steps: int, decay: float, seed: int) -> Ranker:
    """Learns a correction to the plain ranker `start`, so that little data moves it little. `used` masks features."""
    rng = np.random.default_rng(seed)
    sample = lists.features[:1000].flatten(0, 1)
    mean, spread = sample.mean(0), sample.std(0)
    mean[NEW], spread[NEW] = 0, 1  # the flag that picks the head stays as it is
    scale = used * (spread > 1e-6) / spread.clamp(min=1e-6)
    first = torch.tensor(rng.standard_normal((len(mean), hidden), np.float32)) * len(mean) ** -0.5
    free = {
        "linear": torch.zeros(len(mean), 2),
        "hidden": first,
        "bias": torch.zeros(hidden),
        "output": torch.zeros(hidden, 2),
    }
    learned, base = Ranker(free), Ranker.plain(start * used).linear.detach()

    def raw() -> Weights:
        """The learned weights see standardised features; these see them as they are."""
        linear, layer = learned.linear * scale[:, None], learned.hidden * scale[:, None]
        shift = F.pad(
            -(mean @ linear[:, 1:])[None], (1, 0, NEW, len(mean) - 1 - NEW)
        )  # the first head's shift orders nothing
        return {
            "linear": base + linear + shift,
            "hidden": layer,
            "bias": learned.bias - mean @ layer,
            "output": learned.output,
        }

    descent = Descent("the ranker", learned.parameters(), _RATE, decay, shared=False)
    for step in range(steps):
        batch = lists.some(torch.tensor(rng.integers(len(lists.rows), size=_LISTS)))
        descent.step(losses(torch.func.functional_call(learned, raw(), batch.features), batch).mean(), 1 - step / steps)
    return Ranker({name: value.detach() for name, value in raw().items()})
