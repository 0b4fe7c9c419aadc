"""The device's verified copy of the feed. Only a sync reads it: ranking uses the shelves that are made from it."""

import os
import sqlite3
import zlib
from collections.abc import Iterable
from pathlib import Path

import msgspec

from edge_runtime.store.remote import Remote
from protocol.errors import UpdateError
from protocol.feed import Digest, Entry, Index

NAME = "feed.db"
_decode = msgspec.json.Decoder(Entry).decode


class Mirror:
    def __init__(self, home: Path) -> None:
        (home / NAME).touch(0o600)
        self._db = sqlite3.connect(home / NAME, isolation_level=None)

    def close(self) -> None:
        self._db.close()

    def follow(self, remote: Remote, index: Index) -> tuple[int, int]:
        """Fetch what is new. Returns the last change, and an epoch that differs whenever the copy started afresh."""
        with self._db:
            self._db.execute("BEGIN")
            if not self._one("PRAGMA user_version"):
                self._start_afresh()
            self._fetch(remote, index)
            if self._digest() != index.digest:
                self._start_afresh()
                self._fetch(remote, index)
            if self._digest() != index.digest:
                raise UpdateError("the feed's segments do not add up to its digest")
        return self._last(), self._one("PRAGMA user_version")

    def items_after(self, seq: int) -> list[str]:
        return [item for (item,) in self._db.execute("SELECT item FROM entries WHERE seq > ?", (seq,))]

    def services(self, items: Iterable[str]) -> Iterable[tuple[str, bytes]]:
        """Each item's SD as JSON, which is `null` for a withdrawal."""
        return (
            (item, self._db.execute("SELECT service FROM entries WHERE item = ?", (item,)).fetchone()[0])
            for item in items
        )

    def _start_afresh(self) -> None:
        self._db.execute("DROP TABLE IF EXISTS entries")
        self._db.execute(
            "CREATE TABLE entries (seq INTEGER PRIMARY KEY, item TEXT UNIQUE, crc32 INTEGER, service BLOB)"
        )
        self._db.execute("CREATE INDEX digest ON entries (crc32)")
        self._db.execute(f"PRAGMA user_version = {1 + int.from_bytes(os.urandom(3))}")

    def _fetch(self, remote: Remote, index: Index) -> None:
        last = self._last()
        for segment in (segment for segment in index.segments if segment.last > last):
            entries = ((_decode(line), zlib.crc32(line)) for line in remote.read(segment.target).splitlines())
            rows = ((one.seq, one.item, crc, bytes(one.service)) for one, crc in entries if one.seq > last)
            self._db.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)

    def _last(self) -> int:
        return self._one("SELECT coalesce(max(seq), 0) FROM entries")

    def _digest(self) -> Digest:
        return Digest(*self._db.execute("SELECT count(*), coalesce(sum(crc32), 0) FROM entries").fetchone())

    def _one(self, query: str) -> int:
        return int(self._db.execute(query).fetchone()[0])
