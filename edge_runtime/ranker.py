"""One query to the model: a person's ids become its inputs, and its outputs become rows with their sources."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from edge_runtime.catalogue import Catalogue
from edge_runtime.model import Encoded, Model
from edge_runtime.shelf import Array, Shelf, lay_out
from protocol import limits
from protocol.profile import Profile
from protocol.tokens import CATEGORICAL, WORD, token


class Person(NamedTuple):
    history: Sequence[str]  # distinct known items, the most recent last
    interests: Sequence[str] = ()
    context: Sequence[str] = ()  # tokens
    profile: Profile | None = None


class Interest(str):
    """A source that is something the person stated, not an item."""


class Ranker:
    def __init__(self, model: Model | None, overlay: Sequence[Shelf]) -> None:
        self.model = model
        self.catalogue = Catalogue([model.shelf, *overlay] if model else overlay or [Shelf(*lay_out([], [], [], {}))])
        if model is None:
            return
        shelves = [model.nothing, *(Encoded(*(one.arrays[name] for name in Encoded._fields)) for one in overlay)]
        self._overlay = Encoded(*map(np.concatenate, zip(*shelves, strict=True)))
        # In a history, an edited SD stands for what was learned about it.
        self._learned = model.row_of if overlay else self.catalogue.row_of
        # With no users and no tokens, an item says nothing of a person: a history of such items is a stranger's.
        self._blank = {model.shelf.ids[row] for row in model.shelf.arrays["blank_rows"].tolist()}
        self._contexts = {text: at for at, text in enumerate(model.manifest.contexts)}
        self._interest = lru_cache(64)(self._encode_interest)
        self._inputs = {
            "guest_vectors": model.nothing.vectors[None],
            "guest_slots": model.nothing.slots[None],
            "context": np.zeros((1, 0), np.int64),
            "profile": np.zeros((1, 0, model.manifest.widths[3]), np.float32),
            **{f"overlay_{name}": array for name, array in self._overlay._asdict().items()},
        }

    def rank(self, person: Person, boost: Array, k: int) -> tuple[list[int], list[float], list[str | None]]:
        """At most k eligible rows, their scores, and for each the history item or interest that did most for it."""
        model = self.model
        if model is None:
            best = np.argsort(-boost, kind="stable")[:k]
            best = best[boost[best] > -np.inf]
            return best.tolist(), boost[best].tolist(), [None] * len(best)
        history, learned = person.history[-limits.HISTORY :], self._learned
        if self._blank:
            history = [item for item in history if item not in self._blank]
        known = [item for item in history if item in learned]
        inputs = {
            **self._inputs,
            "history": np.array([[learned[item] for item in known]], np.int64),
            "boost": boost[None],
            "k": np.array([min(k, len(boost))], np.int64),
        }
        sources = known
        if person.interests or len(known) < len(history):
            new = [item for item in history if item not in learned]
            at = [self.catalogue.row_of[item] - model.size for item in new]
            stated = [self._interest(text) for text in person.interests]
            inputs["guest_vectors"] = np.concatenate([self._overlay.vectors[at], *(one.vectors for one in stated)])[
                None
            ]
            inputs["guest_slots"] = np.concatenate([self._overlay.slots[at], *(one.slots for one in stated)])[None]
            sources = [*known, *new, *map(Interest, person.interests)]
        if person.profile and person.profile.values:
            inputs["profile"] = np.array([[person.profile.values]], np.float32)
        if person.context:
            found = [self._contexts[text] for text in person.context if text in self._contexts]
            inputs["context"] = np.array([found], np.int64)
        rows, scores, contributions = model.rank(inputs)
        values = scores[0].tolist()
        while values and values[-1] == -np.inf:
            values.pop()
        sources = sources[-limits.EXPLAINED :]
        if not sources:
            return rows[0, : len(values)].tolist(), values, [None] * len(values)
        each = contributions[0, : len(values)]
        strongest = [sources[at] if each.item(row, at) > 0 else None for row, at in enumerate(each.argmax(1).tolist())]
        return rows[0, : len(values)].tolist(), values, strongest

    def _encode_interest(self, text: str) -> Encoded:
        """An interest is read as an SD that has the text as its words, and as the value of each attribute."""
        from protocol.words import words

        assert self.model is not None
        found = [token(name, text) for name in (*CATEGORICAL, *self.model.manifest.relations)]
        return self.model.encode([found + [f"{WORD}={word}" for word in words(text)]], [self.model.size])
