"""SDs and live values: who may change them, and what a change writes.

The one rule: an item's entry here, whether an edit or a withdrawal, wins over the catalogue of any bundle.
`provider` names who asks; None is the operator, who may do anything.
"""

import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from http import HTTPStatus

import msgspec

from export.signing import next_version
from protocol import limits
from protocol.feed import Entry
from protocol.service import Reading, Service, decode_service
from protocol.tokens import token
from server_train.registry.database import Database
from server_train.registry.refusal import Refusal

_NULL = b"null"


def provider_tokens(service: Service) -> set[str]:
    return {token("provider", name) for name in service.values("provider")}


def _service_of(line: bytes) -> Service | None:
    found = msgspec.json.decode(line, type=Entry).service
    return None if bytes(found) == _NULL else decode_service(found)


class Services:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, services: Iterable[Service], provider: str | None = None) -> int:
        """All or none. Returns how many of them devices did not list before."""
        new = 0
        with self._database.transaction():
            for service in services:
                current, _, barred = self._look_up(service.item, provider)
                if barred and provider is not None:
                    raise Refusal(
                        HTTPStatus.FORBIDDEN, f'The operator withdrew "{service.item}", and alone can restore it.'
                    )
                new += current is None
                if service != current or not self._database.one("SELECT 1 FROM changes WHERE item = ?", service.item):
                    self._write(service.item, service, list(service.values("provider")), barred=False)
        return new

    def withdraw(self, items: Iterable[str], provider: str | None = None) -> None:
        with self._database.transaction() as connection:
            for item in items:
                _, owners, barred = self._look_up(item, provider)
                if owners is None:
                    raise _unknown(item)
                self._write(item, None, owners, barred or provider is None)
                if connection.execute("DELETE FROM live WHERE item = ?", (item,)).rowcount:
                    self._database.set("live changed", True)

    def owners(self, item: str, provider: str) -> str | tuple[str, ...]:
        """An SD's `provider` field once `provider` has written it. No provider can change who owns an SD."""
        names = self._look_up(item, provider)[1] or [provider]
        return names[0] if len(names) == 1 else tuple(names)

    def get(self, item: str, provider: str | None = None) -> Service:
        found = self._look_up(item, provider)[0]
        if found is None:
            raise _unknown(item)
        return found

    def update_live(self, updates: Mapping[str, Mapping[str, Reading]], provider: str | None = None) -> None:
        """All or none. A reading never replaces a later one, so that requests may overtake each other."""
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM live WHERE expires < ?", (time.time(),))
            for item, readings in updates.items():
                self.get(item, provider)
                for name, one in readings.items():
                    taken = one.time.timestamp()
                    connection.execute(
                        "INSERT INTO live VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET time = excluded.time, "
                        "expires = excluded.expires, reading = excluded.reading WHERE excluded.time >= time",
                        (item, name, taken, taken + one.ttl_s, msgspec.json.encode(one)),
                    )
                if self._database.one("SELECT count(*) FROM live WHERE item = ?", item) > limits.LIVE_NAMES:
                    raise Refusal(HTTPStatus.BAD_REQUEST, f'"{item}" would have over {limits.LIVE_NAMES} live values.')
            self._database.set("live changed", True)

    def everything(self) -> Iterator[tuple[str, str, Service | None]]:
        """Each item with where its SD comes from, `registry` or `catalogue`, and the SD unless it is withdrawn."""
        for item, source, data in self._database.rows(
            "SELECT item, 'registry', line FROM changes UNION ALL "
            "SELECT item, 'catalogue', service FROM catalogue WHERE item NOT IN (SELECT item FROM changes) ORDER BY 1"
        ):
            yield item, source, _service_of(data) if source == "registry" else decode_service(data)

    def _look_up(self, item: str, provider: str | None) -> tuple[Service | None, list[str] | None, bool]:
        """The current SD, the owners (None for an id that nobody has used), and whether the operator withdrew it."""
        service, owners, barred = None, None, False
        if rows := self._database.rows("SELECT line, owners, barred FROM changes WHERE item = ?", item):
            service, owners, barred = _service_of(rows[0][0]), msgspec.json.decode(rows[0][1]), bool(rows[0][2])
        elif listed := self._database.one("SELECT service FROM catalogue WHERE item = ?", item):
            owners = list((service := decode_service(listed)).values("provider"))
        allowed = {token("provider", name) for name in owners or ()}
        if provider is not None and owners is not None and token("provider", provider) not in allowed:
            raise Refusal(HTTPStatus.CONFLICT, f'"{item}" belongs to another provider. Choose another id.')
        return service, owners, barred

    def _write(self, item: str, service: Service | None, owners: list[str], barred: bool) -> None:
        seq = next_version(self._database.one("SELECT max(seq) FROM changes") or 0)
        line = msgspec.json.encode(Entry.of(seq, item, service))
        values = seq, item, zlib.crc32(line), msgspec.json.encode(owners), barred, line
        self._database.connection.execute("REPLACE INTO changes VALUES (?, ?, ?, ?, ?, ?)", values)


def _unknown(item: str) -> Refusal:
    return Refusal(HTTPStatus.NOT_FOUND, f'No service has the id "{item}".')
