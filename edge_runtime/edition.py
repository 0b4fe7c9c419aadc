"""An edition: one model, overlay and set of live values, ready to answer. It never changes once made."""

import copy
import math
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, tzinfo
from functools import cached_property, lru_cache
from typing import NamedTuple

import msgspec
import numpy as np

from edge_runtime import reasons
from edge_runtime.context import Context
from edge_runtime.eligibility import Eligibility, arc
from edge_runtime.live import Live
from edge_runtime.matching import interest_share
from edge_runtime.model import Model
from edge_runtime.ranker import Interest, Person, Ranker
from edge_runtime.shelf import Array, Shelf
from protocol import moments
from protocol.errors import UsageError
from protocol.profile import Profile
from protocol.service import Reading, Service
from protocol.tokens import token

_FIRST_RELEASE = datetime(2027, 1, 1, tzinfo=UTC).timestamp()  # with no bundle, an earlier clock is wrong
_KEPT = 8192  # parsed SDs
INTEREST_WEIGHT = 12.0  # for a full match and an empty history; it halves at INTEREST_FADE items
INTEREST_FADE = 5
FRIENDS_WEIGHT = 0.3  # times log(1 + friends who use the service)


class Recommendation(msgspec.Struct, frozen=True, gc=False):
    item: str
    title: str  # the id, if the SD has none
    score: float
    reasons: list[str]
    service: Service  # its `live` holds only values that are still fresh
    distance_km: float | None


class Request(NamedTuple):
    """A person in a context. `boost` is the request's own, and may be narrowed further."""

    person: Person
    now: float | None
    chords: Array | None
    boost: Array


class Edition:
    def __init__(
        self,
        model: Model | None,
        overlay: Sequence[Shelf],
        live: Mapping[str, Mapping[str, Reading]] | None = None,
        timezone: str = "UTC",
    ) -> None:
        self.model, self.ranker = model, Ranker(model, overlay)
        self.catalogue = self.ranker.catalogue
        self._timezone = model.manifest.timezone if model else timezone
        self._born = model.manifest.created.timestamp() if model else _FIRST_RELEASE
        self._timed = bool(model and any(text.startswith("#") for text in model.manifest.contexts))
        self.eligibility = Eligibility(self.catalogue, Live(self.catalogue, live or {}), self._timezone)
        self._relations = model.manifest.relations if model else ()
        self._described = lru_cache(_KEPT)(self._describe)
        self._interest = lru_cache(32)(lambda text: interest_share(self.catalogue, text))

    def fits(self, profile: Profile) -> bool:
        about = self.model.manifest if self.model else None
        return about is not None and profile.model_id == about.model_id and len(profile.values) in (0, about.widths[3])

    def with_live(self, live: Mapping[str, Mapping[str, Reading]]) -> "Edition":
        """Live values change often, and all that was worked out about the catalogue still holds."""
        edition = copy.copy(self)
        edition.eligibility = copy.copy(self.eligibility)
        edition.eligibility.live = Live(self.catalogue, live)
        return edition

    def request(
        self, history: Sequence[str], interests: Sequence[str], context: Context, profile: Profile | None
    ) -> Request:
        now = self.now(context)
        chords = self.eligibility.chords(context)
        boost = self.eligibility.boost(context, now, chords)
        if self.model is None and not interests:  # with no model, a history speaks through its categories
            used = [self.catalogue.service(self.catalogue.row_of[item]) for item in history[-10:]]
            interests = list(dict.fromkeys(name for service in used for name in service.values("category")[:1]))
        if interests:
            weight = np.float32(INTEREST_WEIGHT / (1 + len(history) / INTEREST_FADE))
            boost += weight * np.maximum.reduce([self._interest(text) for text in interests])
        if profile and profile.friends:
            row_of = self.catalogue.row_of
            counts = {row_of[item]: count for item, count in profile.friends.items() if item in row_of}
            boost[list(counts)] += FRIENDS_WEIGHT * np.log1p(list(counts.values()))
        tokens = self._context_tokens(context, now) if context.values or self._timed else ()
        return Request(Person(history, interests, tokens, profile), now, chords, boost)

    def now(self, context: Context) -> float | None:
        """A clock that is earlier than the bundle is wrong, and the time then counts as unknown."""
        if context.timeless:
            return None
        if context.time is None:
            now = time.time()
            return now if now >= self._born - 3600 else None
        return (context.time if context.time.tzinfo else context.time.replace(tzinfo=self._zone)).timestamp()

    def service(self, row: int, now: float | None) -> Service:
        service, live = self.catalogue.service(row), self.eligibility.live
        return msgspec.structs.replace(service, live=live.fresh(row, now) or None) if row in live.readings else service

    def rank(self, request: Request, k: int, lead: str) -> list[Recommendation]:
        """The best k, each with its reasons. `lead` introduces the item that did most for a result."""
        person, now, chords, boost = request
        catalogue = self.catalogue
        described, live = self._described, self.eligibility.live.readings
        hours = self.eligibility.hours if self.eligibility.has_hours else None
        found = []
        for row, score, source in zip(*self.ranker.rank(person, boost, k), strict=True):
            service, ours = described(row)
            if row in live:
                service = self.service(row, now)
            why: list[str] = []
            if person.interests:
                matched = [text for text in person.interests if text is source or self._interest(text)[row] > 0.25]
                why += [f"matches your interest in {text}" for text in matched]
            if isinstance(source, Interest):
                why = why or [f"related to your interest in {source}"]
            elif source is not None:
                used, theirs = described(catalogue.row_of[source])
                why.append(f"{lead} {used.title or source}")
                why += reasons.shared(ours, theirs)
            if person.profile and service.item in person.profile.friends:
                why.append(f"{person.profile.friends[service.item]} friends use it")
            if not why:
                why.append(self._plain_reason(service.item))
            km = None
            if chords is not None and not math.isnan(chord_km := chords.item(row)):
                why.append(reasons.distance(km := arc(chord_km)))
            if now is not None:
                if hours and (state := hours.describe(row, now)):
                    why.append(state)
                if service.live:
                    why += [reasons.reading(name, value, now) for name, value in service.live.items()]
            found.append(Recommendation(service.item, service.title or service.item, score, why, service, km))
        return found

    def _plain_reason(self, item: str) -> str:
        if self.model is None:
            return "listed"
        return (
            "new"
            if item not in self.model.row_of
            else "popular"
            if self.model.manifest.summary.interactions
            else "listed"
        )

    def _describe(self, row: int) -> tuple[Service, dict[str, str]]:
        service = self.catalogue.service(row)
        return service, reasons.shareable(service, self._relations)

    def _context_tokens(self, context: Context, now: float | None) -> list[str]:
        keys, found = self.model.manifest.context_keys if self.model else (), []
        for key, value in (context.values or {}).items():
            if key.casefold() not in keys:
                known = (
                    f"The model's log has: {', '.join(keys)}." if keys else "The model's log has no context columns."
                )
                raise UsageError(f'"{key}" is not a context key. {known}')
            found.append(token(key.casefold(), str(value)))
        if now is not None and self._timed:
            local = datetime.fromtimestamp(now, self._zone)
            found.append(f"{moments.PART_OF_DAY}={moments.PARTS[local.hour]}")
            found.append(f"{moments.DAY_OF_WEEK}={moments.DAYS[local.weekday()]}")
        return found

    @cached_property
    def _zone(self) -> tzinfo:
        from zoneinfo import ZoneInfo

        return UTC if self._timezone == "UTC" else ZoneInfo(self._timezone)
