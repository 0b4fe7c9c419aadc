"""The server's background thread: it releases changes within a moment, and keeps the metadata from expiring."""

import logging
import threading
import time

from server_train.registry.repository import Repository

_PAUSE_S = 0.5  # between releases, so that a burst of writes shares one
_MAINTENANCE_S = 60
_RETRY_S = 2
_REMINDER_S = 86400

log = logging.getLogger(__name__)


class Releaser(threading.Thread):
    def __init__(self, repository: Repository) -> None:
        super().__init__(name="releaser", daemon=True)
        self._repository, self._woken, self._ended = repository, threading.Event(), threading.Event()
        # A repository may have come from a backup: new version numbers let devices follow it.
        self.warning = repository.maintain(force=True)
        self.failing = False

    def wake(self) -> None:
        self._woken.set()

    def end(self) -> None:
        self._ended.set()
        self.wake()
        self.join()
        self._repository.release()

    def run(self) -> None:
        maintained, reminded = time.monotonic(), -float(_REMINDER_S)
        while not self._ended.is_set():
            if self.warning and time.monotonic() - reminded >= _REMINDER_S:
                log.warning("%s", self.warning)
                reminded = time.monotonic()
            self._woken.wait(_RETRY_S if self.failing else _MAINTENANCE_S)
            self._woken.clear()
            try:
                if time.monotonic() - maintained >= _MAINTENANCE_S:
                    self.warning, maintained = self._repository.maintain(), time.monotonic()
                else:
                    self._repository.release()
                self.failing = False
            except Exception as error:  # whatever it is, the writes are safe and a later try may work
                if not self.failing:
                    log.error("Cannot publish, and will keep trying: %s", error)
                self.failing = True
            self._ended.wait(_PAUSE_S)
