"""The service description (SD): the one record that describes an item."""

from datetime import date, datetime
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from protocol import limits
from protocol.errors import DataError

ItemId = Annotated[str, Meta(max_length=limits.ID_CHARS, pattern=r"^[^\x00-\x1f\x7f]+$(?!\n)")]
Value = Annotated[str, Meta(max_length=limits.VALUE_CHARS)]
Values = Annotated[tuple[Value, ...], Meta(max_length=limits.LIST_LENGTH)]
Amount = Annotated[float, Meta(ge=0, le=1e15)]
Count = Annotated[int, Meta(ge=0, le=10**15)]
Latitude = Annotated[float, Meta(ge=-90, le=90)]
Longitude = Annotated[float, Meta(ge=-180, le=180)]
Instant = Annotated[datetime, Meta(tz=True)]
LiveValue = bool | Annotated[int, Meta(ge=-(10**15), le=10**15)] | float | Annotated[str, Meta(max_length=100)]
Lifetime = Annotated[int, Meta(ge=1, le=7 * 86400)]


class Qos(msgspec.Struct, frozen=True, omit_defaults=True):
    """Quality of service. Availability is the share of time that the service is up."""

    latency_ms: Amount | None = None
    availability: Annotated[float, Meta(ge=0, le=1)] | None = None


class Reading(msgspec.Struct, frozen=True):
    """One fast-changing value, which counts as unknown `ttl_s` seconds after `time`."""

    value: LiveValue
    time: Instant
    ttl_s: Lifetime = 300


ReadingName = Annotated[str, Meta(min_length=1, max_length=50)]
Readings = Annotated[dict[ReadingName, Reading], Meta(max_length=limits.LIVE_NAMES)]


class Service(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Only `item` is required. docs/data.md gives each field's meaning."""

    item: ItemId
    title: Value | None = None
    description: Annotated[str, Meta(max_length=limits.CELL_CHARS)] | None = None
    category: Value | Values | None = None
    tags: Value | Values | None = None
    provider: Value | Values | None = None
    content_rating: Value | Count | None = None
    ads: bool | None = None
    price: Amount | None = None
    interactive_elements: Value | Values | None = None
    rating: Amount | None = None
    installs: Count | None = None
    updated: date | None = None
    size: Count | None = None
    url: Annotated[str, Meta(max_length=4 * limits.VALUE_CHARS)] | None = None
    attributes: Annotated[dict[Value, Value | Values], Meta(max_length=limits.COLUMNS)] | None = None

    latitude: Latitude | None = None
    longitude: Longitude | None = None
    radius_km: Amount | None = None
    opening_hours: Annotated[str, Meta(max_length=limits.HOURS_CHARS)] | None = None
    timezone: Value | None = None
    country: Value | None = None
    valid_until: Instant | None = None
    available: bool | None = None
    live: Readings | None = None

    networks: Value | Values | None = None
    min_bandwidth_kbps: Amount | None = None
    platforms: Value | Values | None = None
    languages: Value | Values | None = None
    min_age: Count | None = None
    packages: Value | Values | None = None
    qos: Qos | None = None
    bid: Amount | None = None

    def __post_init__(self) -> None:
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("latitude and longitude must be given together")

    def values(self, relation: str) -> tuple[str, ...]:
        """The values of a field or an attribute, however many there are."""
        if relation in FIELDS:
            found = getattr(self, relation)
        else:
            found = self.attributes.get(relation) if self.attributes else None
        if found is None:
            return ()
        return found if isinstance(found, tuple) else tuple(found) if isinstance(found, list) else (str(found),)


FIELDS = frozenset(Service.__struct_fields__)
decode_service = msgspec.json.Decoder(Service, strict=False).decode  # "4.5" and 12.0 are numbers too


def read_services(path: Path) -> tuple[list[Service], list[str]]:
    """The good SDs of a JSON Lines file, and one complaint for each bad line. Unknown fields are ignored."""
    import json

    try:
        if path.stat().st_size > limits.FILE_BYTES:
            raise DataError(f"{path} is over the limit of {limits.FILE_BYTES:,} bytes. Split it.")
        data = path.read_bytes()
        lines = data.decode(json.detect_encoding(data)).encode().splitlines()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise DataError(f"{path} is not Unicode text. Convert it with `server_train describe`.") from error
    services, complaints = [], []
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                services.append(decode_service(line))
            except (msgspec.DecodeError, RecursionError) as error:
                complaints.append(f"{path.name}, line {number}: {error}")
    if complaints and not services:
        raise DataError(f"{complaints[0]}. It must hold one SD a line, as `server_train describe` writes them.")
    return services, complaints
