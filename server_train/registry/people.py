"""Tokens, and what the registry keeps for users who opted in: events and profiles."""

import hashlib
import secrets
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from protocol import limits
from protocol.errors import UsageError
from protocol.feed import Event
from server_train.registry.database import Database

Role = Literal["provider", "user"]
_ID_CHARS = 12


class Token(NamedTuple):
    id: str
    role: Role
    name: str
    created: str


def _hash(text: str) -> str:
    """Tokens are long and random, so they need no salt or stretching."""
    return hashlib.sha256(text.encode()).hexdigest()


class People:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add_token(self, role: Role, name: str) -> str:
        """The secret, which is kept only as a hash."""
        if not name.strip() or not name.isprintable() or len(name) > limits.ID_CHARS:
            raise UsageError(f"A {role}'s name must be printable, and have 1 to {limits.ID_CHARS} characters.")
        secret = f"ucww_{secrets.token_urlsafe(32)}"
        with self._database.transaction() as connection:
            created = datetime.now(UTC).isoformat(timespec="seconds")
            connection.execute("INSERT INTO tokens VALUES (?, ?, ?, ?)", (_hash(secret), role, name.strip(), created))
        return secret

    def tokens(self) -> list[Token]:
        return self._tokens("1 ORDER BY created")

    def holder(self, secret: str) -> Token | None:
        return next(iter(self._tokens("hash = ?", _hash(secret))), None)

    def revoke(self, id_or_secret: str) -> None:
        with self._database.transaction() as connection:
            query = f"DELETE FROM tokens WHERE substr(hash, 1, {_ID_CHARS}) = ? OR hash = ?"
            if not connection.execute(query, (id_or_secret, _hash(id_or_secret))).rowcount:
                raise UsageError("No token has this id. `server_train tokens list` shows them.")

    def add_events(self, user: str, events: Iterable[Event]) -> int:
        """Returns how many were new."""
        rows = [(user, one.id, one.item, one.time.isoformat(), one.rating) for one in events]
        with self._database.transaction() as connection:
            added = connection.executemany("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?)", rows).rowcount
        return max(0, added)

    def erase(self, user: str) -> None:
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM events WHERE user = ?", (user,))
            connection.execute("DELETE FROM profiles WHERE user = ?", (user,))
            connection.execute("REPLACE INTO erased VALUES (?, ?)", (_hash(user), time.time()))
        self._database.rows("PRAGMA wal_checkpoint(TRUNCATE)")  # the log still holds the deleted pages

    def is_erased(self, user: str) -> bool:
        return bool(self._database.one("SELECT 1 FROM erased WHERE user_hash = ?", _hash(user)))

    def may_have_profile(self, user: str, trained: datetime) -> bool:
        """After a deletion, only a later model may know the user, and only if they have sent events since."""
        erased = self._database.one("SELECT time FROM erased WHERE user_hash = ?", _hash(user))
        returned = erased and self._database.one("SELECT 1 FROM events WHERE user = ? LIMIT 1", user)
        return erased is None or bool(returned and trained.timestamp() > erased)

    def profile(self, user: str) -> bytes | None:
        found: bytes | None = self._database.one("SELECT profile FROM profiles WHERE user = ?", user)
        return found

    def events(self) -> list[tuple[str, str, str, float | None]]:
        return self._database.rows("SELECT user, item, time, rating FROM events ORDER BY rowid")

    def _tokens(self, condition: str, *values: str) -> list[Token]:
        query = f"SELECT substr(hash, 1, {_ID_CHARS}), role, name, created FROM tokens WHERE {condition}"
        return [Token(*row) for row in self._database.rows(query, *values)]
