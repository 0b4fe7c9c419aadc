"""A repository: `root.json`, the signed files in `public/`, and the database and keys in `private/`."""

import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import filelock
import msgspec
from tuf.api.metadata import TargetFile

from export import signing, targets
from protocol import feed
from protocol.errors import StoreError, UsageError
from server_train.registry.database import Database
from server_train.registry.people import People
from server_train.registry.segments import Stretch, next_merge
from server_train.registry.services import Services

_LOCK_WAIT_S = 600


class Published(msgspec.Struct):
    """What the public files say, or will once they are signed."""

    version: int = 0
    signed: bool = False
    model: str | None = None
    timezone: str = "UTC"
    stretches: list[Stretch] = []
    live: str | None = None
    files: dict[str, tuple[int, str]] = {}  # target -> length, SHA-256

    def add(self, target: TargetFile) -> None:
        self.files[target.path] = target.length, target.hashes["sha256"]

    def targets(self) -> dict[str, TargetFile]:
        return {name: TargetFile(length, {"sha256": sha}, name) for name, (length, sha) in self.files.items()}


class Repository:
    """Writes go to the database at once, and reach devices with the next `release`."""

    def __init__(self, path: str | os.PathLike[str], create: bool = False) -> None:
        self.path = Path(path).absolute()
        self.public, private = self.path / "public", self.path / "private"
        self.database, self._signing = Database(private / "registry.db"), signing.Signing(self.path)
        self.services, self.people = Services(self.database), People(self.database)
        self._lock = filelock.FileLock(private / "lock", timeout=_LOCK_WAIT_S, mode=0o600)
        if not (self.path / "root.json").exists():
            if not create:
                raise StoreError(f"{path} is not a repository. `publish`, `services put` or `serve` creates one.")
            self._create()
        self.database.check()

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except filelock.Timeout as error:
            raise StoreError(f"Another command has held {self.path} for {_LOCK_WAIT_S} s. Try again later.") from error

    def published(self) -> Published:
        return self.database.get("published", Published) or Published()

    def save(self, state: Published, before: Published) -> None:
        """Within a transaction."""
        targets.retire(set(self._paths(before)) - set(self._paths(state)))
        state.signed = False
        self.database.set("published", state)

    def release(self, force: bool = False) -> None:
        """Sign and publish all that has changed. After a crash at any point, the next release finishes the job."""
        with self.locked():
            with self.database.transaction():
                state, before = self.published(), self.published()
                self._cut_segments(state)
                self._write_live(state)
                if state == before and state.signed and not force:
                    return
                segments = [feed.Segment(one.target, one.last) for one in state.stretches]
                index = feed.Index(feed.FORMAT, state.model, segments, self._digest(), state.live, state.timezone)
                state.add(targets.write_target(self.public, feed.INDEX, msgspec.json.encode(index)))
                state.version = signing.next_version(state.version)
                self.save(state, before)
            self._signing.sign(state.targets(), state.version)
            state.signed = True
            with self.database.transaction():
                self.database.set("published", state)

    def maintain(self, force: bool = False, root_key: Path | None = None) -> str | None:
        """Release, renew what is about to expire, and prune. Returns a warning if the offline root key is needed."""
        with self.locked():
            now, expires = datetime.now(UTC), self._signing.expires()
            if self.published().signed:  # first, so that a full disk can mend
                targets.prune(self.public, set(self._paths(self.published())))
            if root_key or (self._signing.root().expires - now < signing.ROOT_NOTICE and self._signing.has_root_key()):
                self._signing.next_root(root_key)
            self.release(force or expires is None or expires - now < signing.ONLINE_RENEWAL)
            end = self._signing.root().expires
        if end - now >= signing.ROOT_NOTICE:
            return None
        return (
            f"Devices stop updating on {end:%Y-%m-%d}, when the root expires. Run `server_train renew --root-key FILE`."
        )

    def set_timezone(self, timezone: str) -> None:
        """The deployment's, for as long as no bundle states it."""
        with self.locked(), self.database.transaction():
            state = self.published()
            if state.model is None and state.timezone != timezone:
                state.timezone = timezone
                self.save(state, state)

    def rotate(self, root_key: Path | None = None, root_too: bool = False) -> Path | None:
        """Replace the online key, and the root key if asked, whose new file is then returned."""
        with self.locked():
            made = self._signing.next_root(root_key, new_online=True, new_root=root_too)
            self.release(force=True)
        return made

    def back_up(self, out: Path) -> None:
        """A consistent copy, which is a repository itself. A server may be running."""
        if out.exists() or out.resolve().is_relative_to(self.path.resolve()):
            raise UsageError(f"{out} exists, or is inside the repository. Name a new folder for the backup.")
        draft = out.with_name(f".{out.name}.{os.urandom(4).hex()}")
        try:
            with self.locked():
                shutil.copytree(self.path, draft, ignore=shutil.ignore_patterns("registry.db*", "lock"))
                (draft / "private/registry.db").touch(0o600)
                with closing(sqlite3.connect(draft / "private/registry.db")) as copy:
                    self.database.connection.backup(copy)
            draft.rename(out)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _create(self) -> None:
        private = self.database.path.parent
        names = set(os.listdir(self.path)) if self.path.exists() else set()
        ours = {"private", "public", "root.json"} if (private / "lock").exists() or names == {"private"} else set()
        if foreign := sorted(name for name in names - ours if not name.startswith(".root.json")):
            raise UsageError(f"{self.path} holds {foreign[0]}, and is no repository. Name a new or empty folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        private.mkdir(mode=0o700, exist_ok=True)
        with self.locked():
            if (self.path / "root.json").exists():  # another command was quicker
                return
            self.database.create()
            if self.published().version:  # new keys would lock out every device
                raise StoreError(
                    f"{self.path} has lost root.json. Copy it from public/{feed.METADATA_PATH}/1.root.json."
                )
            self._signing.create()
            self.release()

    def _paths(self, state: Published) -> list[Path]:
        listing = [self._signing.folder / f"{state.version}.{role}.json" for role in ("targets", "snapshot")]
        return [*listing, *(targets.target_path(self.public, target) for target in state.targets().values())]

    def _digest(self) -> feed.Digest:
        return feed.Digest(*self.database.rows("SELECT count(*), coalesce(sum(crc32), 0) FROM changes")[0])

    def _cut_segments(self, state: Published) -> None:
        def write(after: int, last: int) -> Stretch:
            rows = self.database.rows("SELECT line FROM changes WHERE seq > ? AND seq <= ?", after, last)
            stretch = Stretch(after, last, len(rows))
            state.add(targets.write_target(self.public, stretch.target, b"".join(line + b"\n" for (line,) in rows)))
            return stretch

        after, last = (
            state.stretches[-1].last if state.stretches else 0,
            self.database.one("SELECT max(seq) FROM changes"),
        )
        if last is None or last <= after:
            return
        state.stretches.append(write(after, last))
        entries = self._digest().entries
        while span := next_merge(state.stretches, entries):
            merged = state.stretches[span]
            for one in merged:
                del state.files[one.target]
            state.stretches[span] = [write(merged[0].after, merged[-1].last)]

    def _write_live(self, state: Published) -> None:
        if not self.database.get("live changed", bool):
            return
        live: dict[str, dict[str, msgspec.Raw]] = {}
        for item, name, reading in self.database.rows(
            "SELECT item, name, reading FROM live WHERE expires > ?", time.time()
        ):
            live.setdefault(item, {})[name] = msgspec.Raw(reading)
        state.live = "live.json.gz"
        state.add(targets.write_target(self.public, state.live, msgspec.json.encode(live)))
        self.database.set("live changed", False)
