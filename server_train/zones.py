"""Time zones: the server gives each SD its own, so that a device needs no map of the world."""

import functools
import zoneinfo
from collections import Counter
from collections.abc import Iterable
from importlib import resources

from protocol.errors import UsageError


@functools.cache
def _names() -> dict[str, str]:
    return {name.casefold(): name for name in zoneinfo.available_timezones()}


def named(text: str) -> str:
    if text.casefold() not in _names():
        raise ValueError("not a time zone like Europe/Dublin")
    return _names()[text.casefold()]


def checked(text: str) -> str:
    """An option's value."""
    try:
        return named(text)
    except ValueError as error:
        raise UsageError(f'"{text}" is {error}.') from error


@functools.cache
def _countries() -> dict[str, str]:
    table = resources.files("tzdata").joinpath("zoneinfo/zone.tab").read_text("utf-8")
    return {cells[2]: cells[0] for line in table.splitlines() if line[:1] != "#" and (cells := line.split("\t"))}


def holiday_country(hours: str | None, zone: str | None) -> str | None:
    """The zone's country, for opening hours that name holidays."""
    return _countries().get(zone or "") if hours and ("PH" in hours or "SH" in hours) else None


def at(latitude: float | None, longitude: float | None) -> str | None:
    if latitude is None or longitude is None:
        return None
    import tzfpy  # loads the world's borders

    return _names().get(str(tzfpy.get_tz(longitude, latitude)).casefold())


def commonest(zones: Iterable[str | None]) -> str:
    counts = Counter(filter(None, zones))
    return counts.most_common(1)[0][0] if counts else "UTC"
