"""The device's public face: checks a caller's arguments, and asks the current edition."""

import operator
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from edge_runtime.context import Context
from edge_runtime.edition import Edition, Recommendation, Request
from edge_runtime.eligibility import STATUS_RULES, forbid
from edge_runtime.matching import matching_all
from edge_runtime.model import Model, lay_out_overlay
from edge_runtime.shelf import Shelf, Status
from protocol.errors import StoreError, UnknownItemWarning, UsageError
from protocol.profile import Profile, parse_profile
from protocol.service import Service, read_services
from protocol.tokens import token

PathName = str | os.PathLike[str]
Sort = Literal["distance", "price"]

_NO_CONTEXT = Context()


class Private(NamedTuple):
    """What a device remembers of its user."""

    history: Sequence[str] = ()
    dismissed: Sequence[str] = ()
    settings: Context = _NO_CONTEXT
    profile: Profile | None = None


class Recommender:
    """Ranks on this machine, and opens no socket. One instance serves any number of threads."""

    def __init__(self, current: Callable[[], tuple[Edition, Private]]) -> None:
        """Use `Recommender.open`, or `Device.recommender`."""
        self._current = current

    @classmethod
    def open(
        cls, bundle: PathName, services: PathName | Iterable[Service] | None = None, profile: PathName | None = None
    ) -> "Recommender":
        """`services` are new or edited SDs, or a JSON Lines file of them."""
        model = Model(Path(bundle))
        state = Edition(model, extra_shelves(model, services)), Private()
        return cls(lambda: state) if profile is None else cls(lambda: state).with_profile(profile)

    def with_profile(self, profile: PathName | Profile) -> "Recommender":
        """The same recommender, for the user whose profile, or profile file, this is."""
        own = profile if isinstance(profile, Profile) else _read_profile(Path(profile))

        if not self._current()[0].fits(own):
            raise StoreError(
                f"The profile of {own.user} belongs to another model. Export this bundle's run again with "
                "--profiles, or rank without a profile."
            )

        def current() -> tuple[Edition, Private]:
            edition, private = self._current()
            return edition, private._replace(profile=usable_profile(edition, own))

        return Recommender(current)

    def recommend(
        self,
        history: Iterable[str] | None = None,
        k: int = 10,
        only: Iterable[str] | None = None,
        exclude: Iterable[str] | None = None,
        context: Context | None = None,
        *,
        interests: Iterable[str] | str = (),
        category: str | None = None,
        sort: Sort | None = None,
        max_per_category: int | None = None,
        max_per_provider: int | None = None,
    ) -> list[Recommendation]:
        """Exactly min(k, eligible) services, best first, and none from the history (oldest first; by default the
        device's own). Only a cap can make the list shorter."""
        edition, private = self._current()
        request = _request(edition, private, history, interests, context)
        _hide(edition, request, request.person.history)
        if exclude is not None:
            _hide(edition, request, id_list(exclude, "exclude"))
        if only is not None:
            row_of, hidden = edition.catalogue.row_of, np.ones(edition.catalogue.size, bool)
            hidden[[row_of[item] for item in id_list(only, "only") if item in row_of]] = False
            forbid(request.boost, hidden)
        if category is not None:
            having = edition.catalogue.having(token("category", category))
            if not having.any():
                warnings.warn(f'No service has the category "{category}".', stacklevel=2)
            forbid(request.boost, ~having)
        if max_per_category is None and max_per_provider is None:
            return _best(edition, request, _count(k, "k"), sort)
        caps = {"category": max_per_category, "provider": max_per_provider}
        limits = {name: _count(cap, f"max_per_{name}", 1) for name, cap in caps.items() if cap is not None}
        return _capped(edition, request, _count(k, "k"), sort, limits)

    def similar(self, item: str, k: int = 10, context: Context | None = None) -> list[Recommendation]:
        """The eligible services that go best with one item, whoever asks."""
        edition, private = self._current()
        _row(edition, item)
        request = _request(edition, private._replace(profile=None), [item], (), context)
        _hide(edition, request, [item])
        return _best(edition, request, _count(k, "k"), None, lead="similar to")

    def search(
        self, text: str, k: int = 10, history: Iterable[str] | None = None, context: Context | None = None
    ) -> list[Recommendation]:
        """The eligible services that match every word, ordered for this person. It finds those in the history too."""
        edition, private = self._current()
        request = _request(edition, private, history, (), context)
        forbid(request.boost, ~matching_all(edition.catalogue, text))
        return _best(edition, request, _count(k, "k"), None)

    def get(self, item: str) -> Service | None:
        """An item's SD, or None if it is unknown or withdrawn."""
        edition, _ = self._current()
        row = edition.catalogue.row_of.get(item)
        if row is None or edition.catalogue.status[row] in (Status.UNLISTED, Status.WITHDRAWN):
            return None
        return edition.service(row, edition.now(_NO_CONTEXT))

    def why_not(self, item: str, history: Iterable[str] | None = None, context: Context | None = None) -> list[str]:
        """The names of the rules that hide an item; none if it is eligible."""
        edition, private = self._current()
        row, context = _row(edition, item), _settled(context, private)
        person, now, chords, _ = _request(edition, private, history, (), context)
        rules = [name for name, hidden in edition.eligibility.rules(context, now, chords) if hidden[row]]
        own = {"in the history": item in person.history, "dismissed": item in private.dismissed}
        status = [name for state, name in STATUS_RULES.items() if edition.catalogue.status[row] == state]
        return [*status, *(name for name, applies in own.items() if applies), *rules]


def extra_shelves(model: Model | None, services: PathName | Iterable[Service] | None) -> list[Shelf]:
    if isinstance(services, str | os.PathLike):
        services, complaints = read_services(Path(services))
        if complaints:
            warnings.warn(f"Skipped {len(complaints)} bad SDs: {'; '.join(complaints[:5])}", stacklevel=3)
    listed = list(services or ())
    return [Shelf(*lay_out_overlay(model, listed, [Status.LISTED] * len(listed)))] if listed else []


def usable_profile(edition: Edition, profile: Profile) -> Profile | None:
    if edition.fits(profile):
        return profile
    warnings.warn("The profile belongs to another model, so ranking goes on without it.", stacklevel=4)
    return None


def _read_profile(path: Path) -> Profile:
    try:
        return parse_profile(path.read_bytes(), path)
    except OSError as error:
        raise StoreError(f"Cannot read the profile {path}: {error.strerror}.") from error


def _settled(context: Context | None, private: Private) -> Context:
    if private.settings == _NO_CONTEXT:
        return context or _NO_CONTEXT
    merged = (context or _NO_CONTEXT).over(private.settings)
    if merged.latitude is None:  # a saved distance limit waits for a position
        return msgspec.structs.replace(merged, within_km=context.within_km if context else None)
    return merged


def _request(
    edition: Edition,
    private: Private,
    history: Iterable[str] | None,
    interests: Iterable[str] | str,
    context: Context | None,
) -> Request:
    row_of = edition.catalogue.row_of
    given = private.history if history is None else id_list(history, "history")
    known = [item for item in given if item in row_of]
    if len(known) < len(given) and history is not None:
        unknown = [item for item in given if item not in row_of]
        if not all(isinstance(item, str) for item in unknown):
            raise UsageError(f"Ids are text, and the history has {unknown[0]!r}. Convert them with str().")
        more = f" and {len(unknown) - 10} more" if len(unknown) > 10 else ""
        warnings.warn(f"Not in the catalogue, so skipped: {', '.join(unknown[:10])}{more}.", UnknownItemWarning, 3)
    if len(set(known)) < len(known):
        known = list(dict.fromkeys(reversed(known)))[::-1]
    stated = [interests] if isinstance(interests, str) else list(interests)
    request = edition.request(known, stated, _settled(context, private), private.profile)
    _hide(edition, request, private.dismissed)
    return request


def id_list(items: Iterable[str], name: str) -> list[str]:
    if isinstance(items, str):
        raise UsageError(f'{name} must be a list of ids: write ["{items}"].')
    return list(items)


def _count(value: int, name: str, least: int = 0) -> int:
    if not hasattr(value, "__index__") or value < least:
        raise UsageError(f"{name} is {value!r}. It must be a whole number, {least} or more.")
    return operator.index(value)


def _row(edition: Edition, item: str) -> int:
    if item not in edition.catalogue.row_of:
        raise UsageError(f'"{item}" is not in the catalogue. Find its id with `search`.')
    return edition.catalogue.row_of[item]


def _hide(edition: Edition, request: Request, items: Sequence[str]) -> None:
    if items:
        row_of = edition.catalogue.row_of
        request.boost.put([row_of[item] for item in items if item in row_of], -np.inf)


def _best(
    edition: Edition, request: Request, k: int, sort: Sort | None, lead: str = "because you use"
) -> list[Recommendation]:
    if not k or not len(request.boost):
        return []
    if sort is None:
        return edition.rank(request, k, lead)
    if sort not in ("distance", "price"):
        raise UsageError(f'sort is "{sort}". Choose distance or price.')
    keys = edition.eligibility.column("price") if sort == "price" else request.chords
    if keys is None:
        raise UsageError("Sorting by distance needs a position (--at LAT,LON), and services that have one.")
    # All eligible rows are ordered by the key, unknown last. The model decides among those that tie for the last place.
    keys = np.nan_to_num(keys, nan=np.inf)
    eligible = keys[request.boost > -np.inf]
    if not len(eligible):
        return []
    last = np.partition(eligible, min(k, len(eligible)) - 1)[min(k, len(eligible)) - 1]
    found: list[Recommendation] = []
    for hidden in (keys >= last, keys != last):
        part = request._replace(boost=request.boost.copy())
        forbid(part.boost, hidden)
        found += edition.rank(part, k - len(found), lead)
    return sorted(found, key=lambda one: keys[edition.catalogue.row_of[one.item]])


def _capped(
    edition: Edition, request: Request, k: int, sort: Sort | None, caps: dict[str, int]
) -> list[Recommendation]:
    """Take the best in order; whenever a cap has turned one away, hide what is full and rank again."""
    found: list[Recommendation] = []
    used: Counter[str] = Counter()
    full: set[str] = set()
    while len(found) < k and (batch := _best(edition, request, k - len(found), sort)):
        for one in batch:
            groups = {token(name, value): cap for name, cap in caps.items() for value in one.service.values(name)}
            if full.isdisjoint(groups):
                found.append(one)
                used.update(groups.keys())
                for term in (term for term, cap in groups.items() if used[term] == cap):
                    full.add(term)
                    forbid(request.boost, edition.catalogue.having(term))
        _hide(edition, request, [one.item for one in batch])
    return found
