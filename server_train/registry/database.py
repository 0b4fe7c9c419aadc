"""The registry's SQLite file. A transaction that has committed is on the disk."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from protocol.errors import StoreError

FORMAT = 1
T = TypeVar("T")

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE state (key TEXT PRIMARY KEY, value BLOB NOT NULL);
-- The SDs of the published bundle.
CREATE TABLE catalogue (item TEXT PRIMARY KEY, service BLOB NOT NULL);
-- Each item's latest change, as its line of the feed. `barred` marks a withdrawal by the operator.
CREATE TABLE changes (
    seq INTEGER PRIMARY KEY, item TEXT UNIQUE NOT NULL, crc32 INTEGER NOT NULL, owners BLOB NOT NULL,
    barred INTEGER NOT NULL, line BLOB NOT NULL
);
CREATE INDEX digest ON changes (crc32);
CREATE TABLE live (item TEXT, name TEXT, time REAL, expires REAL, reading BLOB, PRIMARY KEY (item, name));
CREATE TABLE tokens (hash TEXT PRIMARY KEY, role TEXT NOT NULL, name TEXT NOT NULL, created TEXT NOT NULL);
CREATE TABLE events (user TEXT, id TEXT, item TEXT NOT NULL, time TEXT NOT NULL, rating REAL, PRIMARY KEY (user, id));
CREATE TABLE profiles (user TEXT PRIMARY KEY, profile BLOB NOT NULL);
-- Hashes of users who deleted their events: no earlier dataset or profile may bring them back.
CREATE TABLE erased (user_hash TEXT PRIMARY KEY, time REAL NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Database:
    """One connection for each thread."""

    def __init__(self, path: Path) -> None:
        self.path, self._local, self._turn = path, threading.local(), threading.Lock()

    def create(self) -> None:
        self.path.touch(0o600)
        if not self.one("PRAGMA user_version"):
            self.connection.executescript(_SCHEMA)

    def check(self) -> None:
        if not self.path.exists():
            raise StoreError(f"{self.path} is missing. Restore the repository from a backup.")
        if (found := self.one("PRAGMA user_version")) > FORMAT:
            raise StoreError(
                f"{self.path} has format {found}, and this release reads up to {FORMAT}. Upgrade ucww-edge."
            )

    @property
    def connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            opened = sqlite3.connect(self.path, timeout=120, isolation_level=None)
            opened.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 0")
            self._local.connection = opened
        found: sqlite3.Connection = self._local.connection
        return found

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        # Threads queue at a lock, because SQLite's own waiting sleeps and is not fair.
        with self._turn, self._errors(), self.connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def one(self, query: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        return next(iter(self.rows(query, *values)), [None])[0]

    def rows(self, query: str, *values: object) -> list[Any]:
        with self._errors():
            return self.connection.execute(query, values).fetchall()

    def get(self, key: str, kind: type[T]) -> T | None:
        found = self.one("SELECT value FROM state WHERE key = ?", key)
        return None if found is None else msgspec.json.decode(found, type=kind)

    def set(self, key: str, value: object) -> None:
        self.connection.execute("REPLACE INTO state VALUES (?, ?)", (key, msgspec.json.encode(value)))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise StoreError(f"{self.path}: {error}.") from error
