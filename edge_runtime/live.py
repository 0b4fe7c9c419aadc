"""Live values, such as free spaces: shown with their age, able to hide a service, and unknown once stale."""

from collections.abc import Mapping

import numpy as np

from edge_runtime.catalogue import Catalogue
from edge_runtime.shelf import Array
from protocol.service import Reading

_ROOM = ("available", "free", "free_spaces")  # 0 or false means that nothing is left
_SKEW_S = 120  # a provider's clock may run this far ahead of the device's


def _span(reading: Reading) -> tuple[float, float]:
    return reading.time.timestamp() - _SKEW_S, reading.time.timestamp() + reading.ttl_s


def _blocks(name: str, reading: Reading) -> bool:
    return name in _ROOM and reading.value == 0


class Live:
    def __init__(self, catalogue: Catalogue, updates: Mapping[str, Mapping[str, Reading]]) -> None:
        """Of an SD's own reading and an update with the same name, the later counts."""
        self._size = catalogue.size
        self.readings: dict[int, dict[str, Reading]] = {}
        for shelf, start in zip(catalogue.shelves, catalogue.starts, strict=False):
            for row in shelf.arrays["live_rows"].tolist():
                self.readings[start + row] = dict(shelf.service(row).live or {})
        for item, readings in updates.items():
            if item in catalogue.row_of:
                own = self.readings.setdefault(catalogue.row_of[item], {})
                own |= {name: one for name, one in readings.items() if name not in own or own[name].time <= one.time}
        blocking = [
            (row, *_span(one)) for row, own in self.readings.items() for name, one in own.items() if _blocks(name, one)
        ]
        self.any_full = bool(blocking)
        self._blocking = np.array(blocking).reshape(-1, 3).T

    def full(self, now: float) -> Array:
        rows, start, end = self._blocking
        mask = np.zeros(self._size, bool)
        mask[rows[(start <= now) & (now < end)].astype(np.intp)] = True
        return mask

    def fresh(self, row: int, now: float | None) -> dict[str, Reading]:
        own = self.readings.get(row, {}).items()
        return {name: one for name, one in own if now is not None and _span(one)[0] <= now < _span(one)[1]}
