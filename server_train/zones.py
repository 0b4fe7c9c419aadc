"""Time zones: the server gives each SD its own, so that a device needs no map of the world."""

import functools
import zoneinfo
from collections import Counter
from collections.abc import Iterable


@functools.cache
def _names() -> dict[str, str]:
    return {name.casefold(): name for name in zoneinfo.available_timezones()}


def named(text: str) -> str:
    if text.casefold() not in _names():
        raise ValueError("not a time zone like Europe/Dublin")
    return _names()[text.casefold()]


def at(latitude: float | None, longitude: float | None) -> str | None:
    if latitude is None or longitude is None:
        return None
    import tzfpy  # loads the world's borders

    return _names().get(str(tzfpy.get_tz(longitude, latitude)).casefold())


def commonest(zones: Iterable[str | None]) -> str:
    counts = Counter(filter(None, zones))
    return counts.most_common(1)[0][0] if counts else "UTC"
