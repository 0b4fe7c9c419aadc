"""Opening hours of a whole catalogue, each in its own time zone.

The library is asked in local wall-clock time, which has no gaps or offsets to trip over, and for a bounded span: each
distinct schedule is unrolled one week at a time.
"""

from bisect import bisect_right
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from opening_hours import OpeningHours, State, UnknownCountryError  # type: ignore[attr-defined]

from edge_runtime.catalogue import Catalogue
from edge_runtime.shelf import Array, Schedule

_DAY, _WEEK = 1440, 7 * 1440  # minutes
_START = datetime(1900, 1, 1)
_MINUTE = timedelta(minutes=1)


class _Week(NamedTuple):
    """Times are minutes of local time since _START."""

    closed_from: Array
    closed_until: Array
    closed_schedule: Array
    open_edges: dict[int, list[int]]  # schedule -> opens, closes, opens, ...


class Hours:
    def __init__(self, catalogue: Catalogue, timezone: str) -> None:
        numbers: dict[Schedule, int] = {}
        parts = []
        for shelf in catalogue.shelves:
            own = np.array([0, *(numbers.setdefault(one, len(numbers) + 1) for one in shelf.schedules())], np.intp)
            parts.append(own[shelf.arrays["schedule"]])
        self._of_row, self._count = np.concatenate(parts), len(numbers) + 1
        self._zones: dict[ZoneInfo, list[tuple[int, OpeningHours]]] = {}
        self._zone_of: dict[int, ZoneInfo] = {}
        for schedule, number in numbers.items():
            try:
                zone = ZoneInfo(schedule.timezone or timezone)
                parsed = _parse(schedule, zone)
            except Exception:  # the parser's errors share no base class; such hours count as unknown
                continue
            self._zones.setdefault(zone, []).append((number, parsed))
            self._zone_of[number] = zone
        self._week = lru_cache(64 * max(1, len(self._zones)))(self._unroll)
        self._local = lru_cache(64)(_local_minute)
        self._closed = lru_cache(4)(self._closed_at)

    def closed(self, now: float) -> Array:
        """A mask of the rows that are known to be closed at a Unix time."""
        return self._closed(int(now // 60))

    def describe(self, row: int, now: float) -> str | None:
        number = self._of_row.item(row)
        zone = self._zone_of.get(number)
        if zone is None:
            return "opening hours unknown" if number else None
        minute = self._local(zone, int(now // 60))
        edges = self._week(zone, minute // _WEEK).open_edges[number]
        at = bisect_right(edges, minute)
        if at % 2 == 0:
            return "opening hours unknown"
        hour, past = divmod(edges[at] % _DAY, 60)
        return f"open until {hour:02}:{past:02}" if edges[at] - minute < _DAY else "open"

    def _closed_at(self, utc_minute: int) -> Array:
        closed = np.zeros(self._count, bool)
        for zone in self._zones:
            minute = self._local(zone, utc_minute)
            week = self._week(zone, minute // _WEEK)
            closed[week.closed_schedule[(week.closed_from <= minute) & (minute < week.closed_until)]] = True
        return closed.take(self._of_row)

    def _unroll(self, zone: ZoneInfo, week: int) -> _Week:
        start = _START + week * _WEEK * _MINUTE
        closed: list[tuple[int, int, int]] = []
        edges: dict[int, list[int]] = {}
        for number, hours in self._zones[zone]:
            opened = edges[number] = []
            for first, last, state in _intervals(hours, start):
                span = [_minute(first), _minute(last)]
                if state == State.CLOSED:
                    closed.append((span[0], span[1], number))
                elif state == State.OPEN and opened[-1:] == span[:1]:  # only its comment changed
                    opened[-1] = span[1]
                elif state == State.OPEN:
                    opened += span
        columns = np.array(closed, np.int32).reshape(-1, 3).T.copy()
        return _Week(columns[0], columns[1], columns[2], edges)


def _parse(schedule: Schedule, zone: ZoneInfo) -> OpeningHours:
    def parse(country: str | None) -> OpeningHours:
        # The library ignores coordinates unless it may look up their zone, though the zone that we give wins.
        sun: dict[str, Any] = {"timezone": zone, "coords": schedule.position} if schedule.position else {}
        return OpeningHours(schedule.hours, country=country, auto_country=False, auto_timezone=bool(sun), **sun)

    try:
        return parse(schedule.country and schedule.country.upper())
    except UnknownCountryError:  # it loses only its holidays
        return parse(None)


def _intervals(hours: OpeningHours, start: datetime) -> Iterator[tuple[datetime, datetime, State]]:
    """A week and a day. Past a fallback rule (`||`) the library skips days, so such hours are asked day by day."""
    step = _DAY if "||" in str(hours) else _WEEK + _DAY
    for offset in range(0, _WEEK + _DAY, step):
        end = start + (offset + step) * _MINUTE
        for first, last, state, _ in hours.intervals(start + offset * _MINUTE, end):
            yield first, last or end, state


def _minute(local: datetime) -> int:
    return (local.toordinal() - _START.toordinal()) * _DAY + local.hour * 60 + local.minute


def _local_minute(zone: ZoneInfo, utc_minute: int) -> int:
    return _minute(datetime.fromtimestamp(utc_minute * 60, zone))
