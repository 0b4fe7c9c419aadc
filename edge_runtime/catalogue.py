"""All the SDs that a device knows: the bundle's shelf, then the overlay's shelves, under one numbering of rows."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from edge_runtime.shelf import Array, Shelf, Status
from protocol.service import Service


class Catalogue:
    def __init__(self, shelves: Sequence[Shelf]) -> None:
        self.shelves = shelves
        self.starts = list(accumulate((len(shelf.ids) for shelf in shelves), initial=0))
        self.size = self.starts[-1]
        self.row_of: dict[str, int] = {}  # an item's latest SD
        for shelf, start in zip(shelves, self.starts, strict=False):
            self.row_of.update(zip(shelf.ids, range(start, self.size), strict=False))
        self.status = self.column("status")
        if len(self.row_of) < self.size:
            latest = np.zeros(self.size, bool)
            latest[list(self.row_of.values())] = True
            self.status[~latest] = Status.REPLACED

    def column(self, name: str) -> Array:
        """One value for each row, NaN where the SD does not state it."""
        parts = [one.arrays[name] if name in one.arrays else np.full(len(one.ids), np.nan) for one in self.shelves]
        return np.concatenate(parts)

    def having(self, term: str, prefix: bool = False) -> Array:
        """A mask of the rows that have a token, or a token that starts with it."""
        mask = np.zeros(self.size, bool)
        for shelf, start in zip(self.shelves, self.starts, strict=False):
            mask[start:][shelf.rows_with(term, prefix)] = True
        return mask

    def service(self, row: int) -> Service:
        at = bisect_right(self.starts, row) - 1
        return self.shelves[at].service(row - self.starts[at])
