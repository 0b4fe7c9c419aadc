"""The bodies of providers' requests, read strictly: a mistyped field is an error here, and never reaches a device."""

from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from typing import Annotated, Any, TypeVar

import msgspec
import opening_hours

from protocol import limits
from protocol.service import FIELDS, Instant, ItemId, Lifetime, LiveValue, Qos, Reading, ReadingName, Service
from server_train import zones
from server_train.registry.refusal import Refusal
from server_train.registry.services import provider_tokens

T = TypeVar("T")
_SKEW = timedelta(minutes=2)


class LiveUpdate(msgspec.Struct, forbid_unknown_fields=True):
    value: LiveValue
    time: Instant | None = None  # now, by default
    ttl_s: Lifetime = 300


LiveUpdates = Annotated[
    dict[ItemId, dict[ReadingName, LiveUpdate | LiveValue]], msgspec.Meta(max_length=limits.LIVE_ITEMS)
]


def _invalid(message: str) -> Refusal:
    return Refusal(HTTPStatus.BAD_REQUEST, message)


def decoded(body: bytes, kind: type[T] | Any) -> T:
    try:
        found: T = msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _invalid(f"The body is not valid: {error}.") from error
    return found


def service_of(body: bytes, item: str, owners: str | tuple[str, ...]) -> Service:
    """The SD, with its id, its providers, its time zone and its holidays' country filled in."""
    fields: dict[str, Any] = {"item": item} | decoded(body, dict[str, Any])
    service: Service = decoded(msgspec.json.encode(fields), Service)
    unknown = fields.keys() - FIELDS | (fields.get("qos") or {}).keys() - set(Qos.__struct_fields__)
    for reading in (fields.get("live") or {}).values():
        unknown |= reading.keys() - set(Reading.__struct_fields__)
    if unknown:
        raise _invalid(f'"{min(unknown)}" is not a field of an SD. Other relations go under "attributes".')
    if service.item != item:
        raise _invalid(f'The body has the id "{service.item}", and the URL "{item}".')
    owned = msgspec.structs.replace(service, provider=owners)
    if not provider_tokens(service) <= provider_tokens(owned):
        raise Refusal(HTTPStatus.FORBIDDEN, f"This SD's provider is {', '.join(owned.values('provider'))}.")
    if service.opening_hours and not opening_hours.validate(service.opening_hours):
        raise _invalid('opening_hours is not in OpenStreetMap syntax, such as "Mo-Fr 09:00-17:00; PH off".')
    try:
        zone = zones.named(service.timezone) if service.timezone else zones.at(service.latitude, service.longitude)
    except ValueError as error:
        raise _invalid(f'timezone "{service.timezone}" is {error}.') from error
    country = service.country or zones.holiday_country(service.opening_hours, zone)
    return msgspec.structs.replace(owned, timezone=zone, country=country)


def readings_of(body: bytes) -> dict[str, dict[str, Reading]]:
    now = datetime.now(UTC)

    def reading(given: LiveUpdate | LiveValue) -> Reading:
        update = given if isinstance(given, LiveUpdate) else LiveUpdate(given)
        if update.time and update.time > now + _SKEW:
            raise _invalid(f"The time {update.time.isoformat()} is in the future. Check the clock, or leave it out.")
        return Reading(update.value, update.time or now, update.ttl_s)

    updates: dict[str, dict[str, LiveUpdate | LiveValue]] = decoded(body, LiveUpdates)
    return {item: {name: reading(one) for name, one in values.items()} for item, values in updates.items()}
