"""What a model must be to reach the device: two torch modules, with the signatures of the two ONNX graphs."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Items(NamedTuple):
    """Some items as a model sees them; the leading axes are free."""

    vectors: Tensor  # (..., width) float
    extras: Tensor  # (..., width) float; first the prior, which orders a stranger's list, then the bias
    slots: Tensor  # (..., width) int64: attribute tokens, each relation in slots of its own
    origin: Tensor  # (...) int64: the row in the bundle, or the number of rows for a new SD


class Query(NamedTuple):
    """The inputs of `model.onnx`. The batch is 1 on the device, and people with equally long histories in training."""

    history: Tensor  # (batch, used) int64 rows, the most recent last
    guest_vectors: Tensor  # (batch, guests, width): new SDs in the history, and stated interests
    guest_slots: Tensor  # (batch, guests, width)
    context: Tensor  # (batch, tokens) int64
    profile: Tensor  # (batch, 0 or 1, width)
    overlay_vectors: Tensor  # the four fields of `Items`, for the new and edited SDs
    overlay_extras: Tensor
    overlay_slots: Tensor
    overlay_origin: Tensor
    boost: Tensor  # (batch, rows + overlay): added to the score; minus infinity where an item is not eligible
    k: Tensor  # (1,) int64, at most rows + overlay

    @property
    def overlay(self) -> Items:
        return Items(self.overlay_vectors, self.overlay_extras, self.overlay_slots, self.overlay_origin)


class DeviceModel(nn.Module):
    """`forward(*query)` gives rows and scores (batch, k), and contributions (batch, k, recent items and guests).

    `encoder(tokens, origin)` gives the vectors, extras and slots of SDs. Every `Table` inside becomes int8.
    """

    encoder: nn.Module
    size: int  # rows
    tokens: int  # in the vocabulary, which makes this the id that pads
    widths: tuple[int, int, int, int]  # of vectors, extras, slots and a profile

    def rank(self, query: Query) -> tuple[Tensor, Tensor]:
        """The rows and scores of `forward`, without the work that only reasons need."""
        raise NotImplementedError

    def query(self, history: Tensor, k: int, **given: Tensor) -> Query:
        """A query with every other input empty, and the history's items not eligible."""
        batch, (vector, extra, slot, profile) = len(history), self.widths
        query = Query(
            history=history,
            guest_vectors=torch.zeros(batch, 0, vector),
            guest_slots=torch.zeros(batch, 0, slot, dtype=torch.int64),
            context=torch.zeros(batch, 0, dtype=torch.int64),
            profile=torch.zeros(batch, 0, profile),
            overlay_vectors=torch.zeros(0, vector),
            overlay_extras=torch.zeros(0, extra),
            overlay_slots=torch.zeros(0, slot, dtype=torch.int64),
            overlay_origin=torch.zeros(0, dtype=torch.int64),
            boost=torch.zeros(()),
            k=torch.tensor([min(k, self.size + len(given.get("overlay_origin", ())))]),
        )._replace(**given)
        boost = query.boost.expand(batch, self.size + len(query.overlay_origin))
        return query._replace(boost=boost.scatter(1, history, -torch.inf))
