"""The wire: URL paths, the signed targets, and the bodies of requests. docs/protocol.md describes them."""

from typing import Annotated

import msgspec

from protocol import limits
from protocol.service import Amount, Instant, ItemId, Service
from protocol.tokens import model_tokens, tokens

METADATA_PATH = "v1/metadata"
TARGETS_PATH = "v1/targets"
SERVICES_PATH = "v1/services"
LIVE_PATH = "v1/live"
EVENTS_PATH = "v1/events"
PROFILE_PATH = "v1/profile"

FORMAT = 1
INDEX = "index.json.gz"  # every target is gzipped


def model_target(name: str) -> str:
    return f"model/{name}.gz"


class Segment(msgspec.Struct, frozen=True):
    """The latest entry of each item that changed after the segment before, up to the change `last`."""

    target: str
    last: int


class Digest(msgspec.Struct, frozen=True):
    """Of every item's latest entry. A device whose own differs reads all segments again, as after a restore."""

    entries: int
    crc32_sum: int  # of their lines, without the line ends


class Index(msgspec.Struct, frozen=True):
    format: int
    model: str | None  # the SHA-256 of the bundle's manifest
    segments: list[Segment]  # oldest first; the first is the snapshot
    digest: Digest
    live: str | None  # the target that holds the live values
    timezone: str


class Entry(msgspec.Struct, frozen=True):
    """One line of a segment. `service` is null for a withdrawal; `tokens` spare a client from making them."""

    seq: int
    item: ItemId
    service: msgspec.Raw
    tokens: msgspec.Raw = msgspec.Raw(b"[]")

    @classmethod
    def of(cls, seq: int, item: str, service: Service | None) -> "Entry":
        parts = service, model_tokens(tokens(service)) if service else []
        return cls(seq, item, *(msgspec.Raw(msgspec.json.encode(part)) for part in parts))


class Event(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    id: Annotated[str, msgspec.Meta(min_length=1, max_length=64)]  # chosen by the device, so that a retry counts once
    item: ItemId
    time: Instant
    rating: Amount | None = None


class Events(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    events: Annotated[list[Event], msgspec.Meta(max_length=limits.EVENTS)]
