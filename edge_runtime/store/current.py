"""The edition and the memory that a home holds now. A long-running recommender asks on every request."""

import threading
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from edge_runtime.edition import Edition
from edge_runtime.model import Model
from edge_runtime.recommender import PathName, Private, extra_shelves, usable_profile
from edge_runtime.shelf import Shelf
from edge_runtime.store import documents
from edge_runtime.store.documents import Memory, State
from protocol.errors import StoreError
from protocol.folders import Folder
from protocol.manifest import ShelfManifest
from protocol.service import Service

MODELS, SHELVES = "models", "shelves"


def open_shelf(home: Path, name: str) -> Shelf:
    folder = Folder(home / SHELVES / name, ShelfManifest)
    return Shelf(folder, folder.manifest.arrays)


def open_model(home: Path, name: str | None) -> Model | None:
    return Model(home / MODELS / name) if name else None


class Editions:
    """Opens what a home's state names, and reuses what has not changed since the last time."""

    def __init__(self, home: Path, services: PathName | Iterable[Service] | None = None) -> None:
        self._home, self._services = home, list(services) if isinstance(services, Iterator) else services
        self._last: tuple[State, Edition] | None = None

    def latest(self) -> Edition:
        if not (self._home / State.NAME).exists():
            raise StoreError(f"{self._home} has nothing to rank yet. Run `init` and `sync`, or pass --bundle.")
        while True:
            state = documents.read(self._home, State)
            try:
                self._last = state, self._open(state)
            except StoreError as error:
                if documents.read(self._home, State) == state:  # else a sync has just replaced what we were opening
                    raise StoreError(str(error).replace("Copy or make it again", "Run `sync`")) from error
            else:
                return self._last[1]

    def _open(self, state: State) -> Edition:
        if self._last is None or self._last[0].model != state.model:
            model = open_model(self._home, state.model)
        elif (self._last[0].shelves, self._last[0].timezone) == (state.shelves, state.timezone):
            return self._last[1].with_live(state.live)
        else:
            model = self._last[1].model
        shelves = [*(open_shelf(self._home, name) for name in state.shelves), *extra_shelves(model, self._services)]
        return Edition(model, shelves, state.live, state.timezone)


class Current:
    """Once a sync or a dismissal has returned, no thread answers from the state before it."""

    def __init__(self, home: Path, services: PathName | Iterable[Service] | None = None) -> None:
        self._home, self._editions, self._lock = home, Editions(home, services), threading.Lock()
        self._paths = [str(home / kind.NAME) for kind in (State, Memory)]
        self._stamps = list(map(documents.stamp, self._paths))
        self._answer = self._with_memory(self._editions.latest())

    def __call__(self) -> tuple[Edition, Private]:
        if list(map(documents.stamp, self._paths)) != self._stamps:
            with self._lock:
                stamps = list(map(documents.stamp, self._paths))
                try:
                    if stamps[0] != self._stamps[0]:
                        self._answer = self._editions.latest(), self._answer[1]
                except StoreError as error:
                    warnings.warn(f"Still ranking with the earlier state: {error}", stacklevel=3)
                if stamps != self._stamps:
                    self._answer, self._stamps = self._with_memory(self._answer[0]), stamps
        return self._answer

    def _with_memory(self, edition: Edition) -> tuple[Edition, Private]:
        memory = documents.read(self._home, Memory)
        profile = memory.profile and usable_profile(edition, memory.profile)
        return edition, Private(memory.history, memory.dismissed, memory.settings, profile)
