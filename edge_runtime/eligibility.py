"""Which services a context allows, and the boost for those that are nearer, cheaper or better. See docs/device.md."""

import math
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from edge_runtime.catalogue import Catalogue
from edge_runtime.context import Context
from edge_runtime.live import Live
from edge_runtime.shelf import Array, Status
from protocol.errors import UsageError
from protocol.tokens import token

if TYPE_CHECKING:
    from edge_runtime.hours import Hours

EARTH_KM = 6371.0088

# Scores are log-odds, so a boost of -0.7 halves a service's odds.
DISTANCE_WEIGHT = 1.0  # times log(1 + km)
PRICE_WEIGHT = 0.05  # times log(1 + price)
LATENCY_WEIGHT = 0.2  # times log((100 + ms) / 200)
AVAILABILITY_WEIGHT = 5.0  # times (availability - 0.99)

STATUS_RULES = {
    Status.UNLISTED: "not in the catalogue",
    Status.WITHDRAWN: "withdrawn",
    Status.UNAVAILABLE: "unavailable",
}
_LISTS = (("network", "networks"), ("platform", "platforms"), ("language", "languages"), ("package", "packages"))
_CEILINGS = (
    ("bandwidth", "bandwidth_kbps", "min_bandwidth_kbps"),
    ("age", "age", "min_age"),
    ("budget", "budget", "price"),
)
_MINUS_INFINITY = np.float32(-np.inf).view(np.uint32)


def forbid(boost: Array, hidden: Array) -> None:
    """boost[hidden] = -inf, but with no branch for each row, which makes it ten times quicker."""
    boost += np.multiply(hidden, _MINUS_INFINITY).view(np.float32)


def chord(km: Array | float) -> Array:
    """Distances are compared as straight lines through the Earth, which needs no trigonometry for each row."""
    return np.asarray(2 * EARTH_KM * np.sin(np.minimum(np.asarray(km) / (2 * EARTH_KM), np.pi / 2)))


def arc(chord_km: float) -> float:
    return 2 * EARTH_KM * math.asin(min(1.0, chord_km / (2 * EARTH_KM)))


class Eligibility:
    def __init__(self, catalogue: Catalogue, live: Live, timezone: str) -> None:
        self._catalogue, self.live, self._timezone = catalogue, live, timezone
        self._has = {name for shelf in catalogue.shelves for name in shelf.arrays}
        self.has_hours = any(shelf.arrays["schedule"].any() for shelf in catalogue.shelves)
        self.column = lru_cache(None)(catalogue.column)
        self._lacking = lru_cache(64)(self._lacks)
        self._static = self._static_boost()

    @cached_property
    def hours(self) -> "Hours":
        from edge_runtime.hours import Hours  # a catalogue of apps never loads the library

        return Hours(self._catalogue, self._timezone)

    def chords(self, context: Context) -> Array | None:
        """From the context's position to each service, NaN for one without a position."""
        if context.latitude is None or context.longitude is None:
            if context.within_km is not None:
                raise UsageError("A distance limit needs a position: add --at LAT,LON, or latitude and longitude.")
            return None
        if "latitude" not in self._has:
            return None
        north, east = math.radians(context.latitude), math.radians(context.longitude)
        around = EARTH_KM * math.cos(north)
        here = [[around * math.cos(east)], [around * math.sin(east)], [EARTH_KM * math.sin(north)]]
        gaps = self._positions - np.array(here, np.float32)
        gaps *= gaps
        squares: Array = gaps[0] + gaps[1] + gaps[2]
        return np.sqrt(squares, out=squares)

    def rules(self, context: Context, now: float | None, chords: Array | None) -> Iterator[tuple[str, Array]]:
        """Each rule that applies, with a mask of the rows that it hides."""
        if chords is not None:
            if context.within_km is not None:
                yield "distance", chords > float(chord(context.within_km))
            if "radius_km" in self._has:
                yield "service radius", chords > self._radii
        if now is not None:
            if self.has_hours:
                yield "opening hours", self.hours.closed(now)
            if "valid_until" in self._has:
                yield "expiry", self.column("valid_until") <= now
            if self.live.any_full:
                yield "live value", self.live.full(now)
        for name, field in _LISTS:
            if value := getattr(context, name):
                yield name, self._lacking(field, value)
        for name, stated, column in _CEILINGS:
            if (value := getattr(context, stated)) is not None and column in self._has:
                yield name, self.column(column) > value

    def boost(self, context: Context, now: float | None, chords: Array | None) -> Array:
        """A new array, minus infinity where a service is not eligible."""
        if chords is None:
            boost = self._static.copy()
        else:
            boost = self._static - np.float32(DISTANCE_WEIGHT) * np.log(np.fmax(chords + 1, 1))
        hidden = None
        for _, mask in self.rules(context, now, chords):
            hidden = mask if hidden is None else hidden | mask
        if hidden is not None:
            forbid(boost, hidden)
        return boost

    def _static_boost(self) -> Array:
        boost = np.zeros(self._catalogue.size, np.float32)
        if "price" in self._has:
            boost -= np.nan_to_num(PRICE_WEIGHT * np.log1p(self.column("price")))
        if "latency_ms" in self._has:
            boost -= np.nan_to_num(LATENCY_WEIGHT * np.log((100 + self.column("latency_ms")) / 200))
        if "availability" in self._has:
            boost += np.nan_to_num(AVAILABILITY_WEIGHT * (self.column("availability") - 0.99))
        forbid(boost, self._catalogue.status != Status.LISTED)
        return boost

    @cached_property
    def _positions(self) -> Array:
        north, east = np.radians(self.column("latitude")), np.radians(self.column("longitude"))
        points = [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
        return np.array(EARTH_KM * np.array(points), np.float32)

    @cached_property
    def _radii(self) -> Array:
        return chord(self.column("radius_km")).astype(np.float32)

    def _lacks(self, field: str, value: str) -> Array:
        """The rows that list some values of a field, but not this one. `en` and `en-GB` are one language."""
        having, term = self._catalogue.having, token(field, value)
        if field != "languages":
            return np.asarray(having(f"{field}=", prefix=True) & ~having(term))
        term = term.replace("_", "-").partition("-")[0]
        spoken = having(term) | having(f"{term}-", prefix=True) | having(f"{term}_", prefix=True)
        return np.asarray(having(f"{field}=", prefix=True) & ~spoken)
