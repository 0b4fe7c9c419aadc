"""The frame of every model on the device: read the person, pick a shortlist, rescore it, and explain the best."""

from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from export.contract import DeviceModel, Items, Query
from export.ops import gather, length, take, top
from export.table import Indices, Table
from protocol import limits
from server_train.models.encoder import Encoder
from server_train.models.task import Weights, within

P = TypeVar("P")


class History(NamedTuple):
    """What a person has used or stated: the bundle's rows first, then the guests."""

    rows: Tensor  # (batch, rows)
    vectors: Tensor  # (batch, length, width)
    slots: Tensor  # (batch, length, width)
    length: Tensor  # (1,) float, at least 1

    @property
    def recent(self) -> Tensor:
        """The vectors of those that a reason can name."""
        return self.vectors[:, -limits.EXPLAINED :]


class Shortlist(NamedTuple):
    rows: Tensor  # (batch, places)
    items: Items
    lead: Tensor  # (batch, places): the boost, plus the item's bias or, for a stranger, its prior
    known: Tensor  # (1,) int64: 0 for a stranger, who has no history, interest or profile


class Scorer(DeviceModel, Generic[P]):
    """score = boost + bias + the personal part, which a model gives in four steps.

    P is what the model works out about a person, once for each query. Extras start with the prior and the bias.
    """

    encoder: Encoder
    extras: Tensor
    leads: Tensor
    contexts: Tensor

    def __init__(self, weights: Weights, places: int = 64, profile_width: int = 1) -> None:
        """The shortlist has `places`, or twice k if that is more."""
        super().__init__()
        self.places = places
        self.encoder = Encoder(within(weights, "encoder."))
        self.vectors, self.slots = Table(weights["vectors"]), Indices(weights["slots"])
        self.register_buffer("extras", weights["extras"])
        self.register_buffer("leads", weights["extras"][:, :2].T.contiguous())
        self.register_buffer("contexts", weights.get("contexts", torch.zeros(0)))
        self.size, self.tokens, self.has_profiles = len(self.extras), self.encoder.pad, profile_width > 1
        self.widths = (weights["vectors"].shape[1], self.extras.shape[1], weights["slots"].shape[1], profile_width)

    def read(self, history: History, profile: Tensor) -> P:
        raise NotImplementedError

    def retrieve(self, person: P, overlay: Items) -> tuple[Tensor, Tensor]:
        """Quick estimates of the personal part, 0 for a stranger: (batch, rows) and (batch, overlay)."""
        raise NotImplementedError

    def rescore(self, person: P, items: Items) -> Tensor:
        """(batch, items). An item's score must not depend on the other items."""
        raise NotImplementedError

    def explain(self, person: P, history: History, items: Items) -> Tensor:
        """(batch, items, recent): what each recent item adds to each score; not above 0 where it adds nothing."""
        raise NotImplementedError

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        history, person, found, scores, best = self._best(Query(*inputs))
        items = Items(*(gather(part, best) for part in found.items))
        return found.rows.gather(1, best), scores, self.explain(person, history, items)

    def rank(self, query: Query) -> tuple[Tensor, Tensor]:
        _, _, found, scores, best = self._best(query)
        return found.rows.gather(1, best), scores

    def _best(self, query: Query) -> tuple[History, P, Shortlist, Tensor, Tensor]:
        history = self.history(query)
        person = self.read(history, query.profile)
        found = self.shortlist(query, history, person)
        scores, best = top(self.rescore(person, found.items) * found.known.float() + found.lead, query.k)
        return history, person, found, scores, best

    def history(self, query: Query) -> History:
        vectors = torch.cat([self.vectors.rows(query.history), query.guest_vectors], 1)
        slots = torch.cat([self.slots.rows(query.history), query.guest_slots], 1)
        return History(query.history, vectors, slots, length(vectors, 1).float().clamp(min=1))

    def shortlist(self, query: Query, history: History, person: P) -> Shortlist:
        """The overlay has places of its own, so that a new SD always reaches the final score."""
        overlay, known = query.overlay, length(history.vectors, 1)
        known = (known + length(query.profile, 1) if self.has_profiles else known).clamp(max=1)
        old_lead = query.boost[:, : self.size] + take(self.leads, known)
        new_lead = query.boost[:, self.size :] + take(overlay.extras.T, known)
        if self.contexts.numel():
            shift = take(self.contexts, query.context).sum(1)
            old_lead, new_lead = old_lead + self.vectors.dot(shift), new_lead + shift @ overlay.vectors.T
        old, new = self.retrieve(person, overlay)
        places = (query.k + query.k).clamp(min=self.places)
        _, old_rows = top(old + old_lead, places.clamp(max=self.size))
        _, new_rows = top(new + new_lead, places.minimum(length(overlay.origin, 0)))
        parts = zip(self.items(old_rows), overlay, strict=True)
        return Shortlist(
            rows=torch.cat([old_rows, new_rows + self.size], 1),
            items=Items(*(torch.cat([part, take(table, new_rows)], 1) for part, table in parts)),
            lead=torch.cat([old_lead.gather(1, old_rows), new_lead.gather(1, new_rows)], 1),
            known=known,
        )

    def items(self, rows: Tensor) -> Items:
        return Items(self.vectors.rows(rows), take(self.extras, rows), self.slots.rows(rows), rows)
