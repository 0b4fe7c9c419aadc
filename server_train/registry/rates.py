"""The limit on how often one caller may ask."""

import threading
import time

_BURST_S = 5
_MOST_CALLERS = 100_000


class Rates:
    """A token bucket for each caller, kept as the time at which it is full again."""

    def __init__(self, per_second: float) -> None:
        self._cost, self._lock = 1 / per_second, threading.Lock()
        self._full_at: dict[str, float] = {}

    def allows(self, caller: str) -> bool:
        with self._lock:
            now = time.monotonic()
            full_at = max(now, self._full_at.pop(caller, now))
            allowed = full_at - now < _BURST_S
            self._full_at[caller] = full_at + self._cost * allowed
            if len(self._full_at) > _MOST_CALLERS:
                del self._full_at[next(iter(self._full_at))]  # the one that has been quiet for longest
        return allowed
