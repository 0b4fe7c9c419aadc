"""Sampled negatives. Popular items are drawn more often, because they are the ones that a ranking must tell apart."""

import numpy as np

from edge_runtime.shelf import Array


class Negatives:
    def __init__(self, counts: Array, power: float) -> None:
        weights = (counts + 0.1) ** power
        self.chances = weights / weights.sum()
        self._steps = np.cumsum(self.chances)[:-1]
        # Taken off a sampled item's score, this undoes the bias of the draw (the log-Q correction).
        self.correction = np.log(self.chances * len(counts))

    def draw(self, rng: np.random.Generator, *shape: int) -> Array:
        return np.searchsorted(self._steps, rng.random(shape))
