"""The edition and the memory that a home holds now. A long-running recommender asks on every request."""

import threading
import warnings
from collections.abc import Iterable
from pathlib import Path

from edge_runtime.edition import Edition
from edge_runtime.model import Model
from edge_runtime.recommender import PathName, Private, extra_shelves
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


class Current:
    def __init__(self, home: Path, services: PathName | Iterable[Service] | None = None) -> None:
        self._home, self._lock = home, threading.Lock()
        self._services = services if services is None or isinstance(services, str | Path) else list(services)  # type: ignore[arg-type]
        self._paths = [str(home / kind.NAME) for kind in (State, Memory)]
        self._stamps: list[object] = []
        self._state: State | None = None
        self._edition: Edition | None = None
        self._answer = self._load()

    def __call__(self) -> tuple[Edition, Private]:
        # While one thread takes up an update, the others go on with the edition before it.
        if list(map(documents.stamp, self._paths)) != self._stamps and self._lock.acquire(blocking=False):
            try:
                self._answer = self._load()
            except (StoreError, OSError) as error:
                warnings.warn(f"Still ranking with the earlier state: {error}", stacklevel=3)
            finally:
                self._lock.release()
        return self._answer

    def _load(self) -> tuple[Edition, Private]:
        while True:
            stamps = list(map(documents.stamp, self._paths))
            try:
                edition = self._edition if self._edition and stamps[0] == self._stamps[0] else self._open()
                break
            except StoreError as error:
                if documents.stamp(self._paths[0]) == stamps[0]:  # else a sync has just replaced what we were opening
                    self._stamps = list(stamps)
                    raise StoreError(str(error).replace("Copy or make it again", "Run `sync`")) from error
        self._stamps = list(stamps)
        memory = documents.read(self._home, Memory)
        profile = memory.profile
        if profile and not (edition.model and edition.model.fits(profile)):
            warnings.warn(
                "The profile belongs to another model, so ranking goes without it until a sync.", stacklevel=4
            )
            profile = None
        return edition, Private(memory.history, memory.dismissed, memory.settings, profile)

    def _open(self) -> Edition:
        state, before, edition = documents.read(self._home, State), self._state, self._edition
        if not state.model and not state.shelves and edition is None and not (self._home / State.NAME).exists():
            raise StoreError(f"{self._home} has nothing to rank yet. Run `init` and `sync`, or pass --bundle.")
        if edition and before and (before.model, before.shelves) == (state.model, state.shelves):
            edition = edition.with_live(state.live)
        else:
            model = (
                edition.model
                if edition and before and before.model == state.model
                else open_model(self._home, state.model)
            )
            shelves = [*(open_shelf(self._home, name) for name in state.shelves), *extra_shelves(model, self._services)]
            edition = Edition(model, shelves, state.live, state.timezone)
        self._state, self._edition = state, edition
        return edition
