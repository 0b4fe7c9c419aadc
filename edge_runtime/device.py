"""A device: one home folder, with what it has synced and what it remembers of its user."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import msgspec

from edge_runtime.context import Context
from edge_runtime.recommender import PathName, Recommender, id_list
from edge_runtime.shelf import Status as Listing
from edge_runtime.store import documents
from edge_runtime.store.current import Current, Editions
from edge_runtime.store.documents import Memory, NewerStoreError, Source, State
from protocol.errors import StoreError, UnknownItemWarning, UpdateError, UsageError
from protocol.feed import Event
from protocol.folders import drafts
from protocol.service import ItemId, Service

if TYPE_CHECKING:  # ranking imports no update code
    from edge_runtime.store.sync import Synced
    from edge_runtime.store.transport import Transport

_CHECKED = "checked"  # its time is that of the last good sync
_LOCK_WAIT_S = 600


class Status(msgspec.Struct, frozen=True):
    home: str
    url: str | None
    synced: datetime | None
    model: str | None
    trained: datetime | None
    services: int
    feed_version: int
    history: int
    dismissed: int
    sharing_events: bool
    events_waiting: int
    profile: str  # none, current or stale
    settings: Context


class Device:
    """Any number of processes and threads may use one home at once."""

    def __init__(self, home: PathName | None = None) -> None:
        if home is None:
            import platformdirs

            home = platformdirs.user_data_path("ucww-edge", appauthor=False)
        self.home = Path(home)

    def recommender(self, services: PathName | Iterable[Service] | None = None) -> Recommender:
        """It uses the recorded history by default, and takes up each sync and each record by itself."""
        return Recommender(Current(self.home, services))

    def init(self, url: str, root: PathName) -> None:
        """Trust the repository whose `root.json` this is. The history, and what ranks until the next sync, stay."""
        import shutil

        from tuf.api.exceptions import RepositoryError
        from tuf.api.metadata import Metadata, Root

        from edge_runtime.store.remote import TRUST

        try:
            parts = urlsplit(url)
            if (
                parts.scheme not in ("http", "https")
                or not parts.hostname
                or parts.query
                or parts.port == 0
                or parts.username
            ):
                raise ValueError
        except ValueError:
            raise UsageError(f'"{url}" is not a repository\'s URL. Write it like https://apps.example.org.') from None
        try:
            signed = Metadata.from_bytes(data := Path(root).read_bytes()).signed
        except (OSError, RepositoryError) as error:
            raise UsageError(f"{root} is not a repository's root.json: {error}.") from error
        if not isinstance(signed, Root):
            raise UsageError(f"{root} is not a repository's root.json: it is {signed.type} metadata.")
        source = Source(url=url.rstrip("/"), root=data.decode())
        if (self.home / TRUST).exists() and not (self.home / Source.NAME).exists():
            raise UsageError(f"{self.home} holds a folder {TRUST} that is not ours. Name another --home.")
        with self._locked("sync"):
            try:
                before = documents.read(self.home, Source)
            except NewerStoreError:
                raise
            except StoreError:
                before = Source()
            if before.url and before.url != source.url:  # a token is for one server's eyes
                with self._editing() as memory:
                    memory.sharing, memory.token, memory.outbox, memory.profile = False, None, [], None
            if before.root != source.root:
                shutil.rmtree(self.home / TRUST, ignore_errors=True)
            documents.write(self.home, source)

    def sync(self, transport: "Transport | None" = None) -> "Synced":
        """Raises `UpdateError` if the update fails, and then leaves the last good state ranking."""
        from edge_runtime.store import sharing, sync
        from edge_runtime.store.transport import Transport

        transport, source = transport or Transport(), self._source()
        before = transport.received
        with self._locked("sync"):
            done = sync.sync(self.home, source, transport)
            (self.home / _CHECKED).touch(0o600)
            try:
                done.events_sent, done.new_profile = sharing.exchange(source.url, transport, self.memory, self._editing)
            except UpdateError as error:
                done.complaints.append(str(error))
        done.received = transport.received - before
        return done

    def memory(self) -> Memory:
        return documents.read(self.home, Memory)

    def record(self, items: Iterable[str]) -> None:
        """The user has used these. An id that the catalogue lacks is kept, for the day when it has it."""
        used = self._checked(items)
        with self._editing() as memory:
            memory.history = [*_without(memory.history, used), *used]
            memory.dismissed = _without(memory.dismissed, used)
            if memory.sharing:
                now = datetime.now(UTC).replace(microsecond=0)
                memory.outbox += [Event(os.urandom(16).hex(), item, now) for item in used]

    def dismiss(self, items: Iterable[str]) -> None:
        """Never show these again."""
        unwanted = self._checked(items)
        with self._editing() as memory:
            memory.dismissed = [*_without(memory.dismissed, unwanted), *unwanted]

    def forget(self, items: Iterable[str] | None = None) -> None:
        """Forget some items; or, with none named, everything about the user, which also ends the sharing of events."""
        if items is None:
            with self._locked("private"):
                self._replace_memory(Memory())
            return
        gone = set(id_list(items, "items"))
        with self._editing() as memory:
            if absent := _without(sorted(gone), [*memory.history, *memory.dismissed]):
                warnings.warn(f"Neither recorded nor dismissed: {', '.join(absent[:10])}.", UnknownItemWarning, 2)
            memory.history, memory.dismissed = _without(memory.history, gone), _without(memory.dismissed, gone)
            memory.outbox = [event for event in memory.outbox if event.item not in gone]
            if memory.profile:
                friends = {item: count for item, count in memory.profile.friends.items() if item not in gone}
                memory.profile = msgspec.structs.replace(memory.profile, friends=friends)

    def save_settings(self, settings: Context) -> None:
        """The context that holds wherever a request does not state its own."""
        if settings.time is not None:
            raise UsageError("The time cannot be a setting. Pass it with each request.")
        with self._editing() as memory:
            memory.settings = settings

    def share_events(self, token: str) -> None:
        """Opt in: from now on, each sync reports what is recorded, and fetches this user's profile."""
        parts = urlsplit(self._source().url)
        if parts.scheme != "https" and parts.hostname not in ("localhost", "127.0.0.1", "::1"):
            raise UsageError(
                "Over plain HTTP, others could read the token and the events. Run `init` with an https URL."
            )
        if not (token.isascii() and token.isprintable()) or " " in token or not token:
            raise UsageError("That is not a token. The operator makes one with `server_train tokens add --user`.")
        with self._editing() as memory:
            if token != memory.token:  # perhaps another user's
                memory.outbox, memory.profile = [], None
            memory.sharing, memory.token = True, token

    def stop_sharing(self, erase: bool = False) -> None:
        """With `erase`, the server deletes this user's events and profile too."""
        with self._editing() as memory:
            memory.sharing, memory.outbox, memory.profile = False, [], None
        if erase:
            from edge_runtime.store import sharing
            from edge_runtime.store.transport import Transport

            if memory.token is None:
                raise UsageError("This device has no token. Give it with `events on`, then delete.")
            with self._locked("sync"):  # so that no event is still on its way
                sharing.erase(self._source().url, Transport(), memory.token)

    def status(self) -> Status:
        state, memory, checked = documents.read(self.home, State), self.memory(), self.home / _CHECKED
        edition = Editions(self.home).latest() if state.epoch else None
        about = edition.model.manifest if edition and edition.model else None
        return Status(
            home=str(self.home),
            url=documents.read(self.home, Source).url or None,
            synced=datetime.fromtimestamp(int(checked.stat().st_mtime), UTC) if checked.exists() else None,
            model=about.model if about else None,
            trained=about.created if about else None,
            services=sum(int((edition.catalogue.status == one).sum()) for one in (Listing.LISTED, Listing.UNAVAILABLE))
            if edition
            else 0,
            feed_version=state.seq,
            history=len(memory.history),
            dismissed=len(memory.dismissed),
            sharing_events=memory.sharing,
            events_waiting=len(memory.outbox),
            profile="none"
            if memory.profile is None
            else "current"
            if edition and edition.fits(memory.profile)
            else "stale",
            settings=memory.settings,
        )

    def _source(self) -> Source:
        source = documents.read(self.home, Source)
        if not source.url:
            raise UsageError(f"{self.home} has no repository yet. Run `edge_runtime init URL --root root.json`.")
        return source

    def _checked(self, items: Iterable[str]) -> list[str]:
        try:
            ids = list(dict.fromkeys(msgspec.convert(id_list(items, "items"), list[ItemId])))
        except msgspec.ValidationError as error:
            raise UsageError(f"An id is text of one line, and not empty: {error}.") from error
        try:
            known = Editions(self.home).latest().catalogue.row_of
        except StoreError:
            return ids
        if unknown := [item for item in ids if item not in known]:
            warnings.warn(f"Kept, but not in the catalogue: {', '.join(unknown[:10])}.", UnknownItemWarning, 3)
        return ids

    @contextmanager
    def _locked(self, name: str) -> Iterator[None]:
        import filelock

        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(self.home.iterdir()):  # made for us; a folder that holds other things keeps its mode
            self.home.chmod(0o700)
        try:
            with filelock.FileLock(self.home / f"{name}.lock", timeout=_LOCK_WAIT_S, mode=0o600):
                yield
        except filelock.Timeout as error:
            raise StoreError(f"Another command has held {self.home} for {_LOCK_WAIT_S} s. Try again later.") from error

    @contextmanager
    def _editing(self) -> Iterator[Memory]:
        with self._locked("private"):
            memory = self.memory()
            yield memory
            self._replace_memory(memory)

    def _replace_memory(self, memory: Memory) -> None:
        """Every earlier copy is overwritten, so that what is forgotten later is not left in free blocks."""
        path = self.home / Memory.NAME
        with ExitStack() as stack:
            earlier = [stack.enter_context(one.open("r+b")) for one in (path, *drafts(path)) if one.exists()]
            documents.write(self.home, memory)
            for draft in drafts(path):
                draft.unlink()
            for file in earlier:
                if not (found := os.fstat(file.fileno())).st_nlink:  # else it is somebody's backup
                    file.write(bytes(found.st_size))
                    file.flush()
                    os.fsync(file.fileno())


def _without(items: list[str], gone: Iterable[str]) -> list[str]:
    unwanted = set(gone)
    return [item for item in items if item not in unwanted]
