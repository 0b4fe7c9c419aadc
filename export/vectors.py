"""Test vectors: made-up queries with the lists that the Python runtime gives, for anyone who ports the client."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import numpy as np

from edge_runtime import Context, Recommender, Service
from edge_runtime.edition import Edition
from edge_runtime.model import Model, lay_out_overlay
from edge_runtime.recommender import Private
from edge_runtime.shelf import Shelf, Status
from protocol.feed import Entry
from protocol.service import Qos, Reading, decode_service

KIND = "ucww-edge test vectors"
_START = datetime(2030, 12, 20, 12, tzinfo=UTC)  # the queries' times run over Christmas
_CASES = 60
_SAMPLE = 200  # of the bundle's items, in the queries that list all that is eligible


class Case(msgspec.Struct, omit_defaults=True):
    history: list[str]
    k: int
    context: Context
    only: list[str] | None = None
    category: str | None = None
    expected: list[tuple[str, float]] = []


class Vectors(msgspec.Struct):
    kind: str
    format: int
    model_id: str
    tolerance: float  # on scores; items whose scores are this close may change places
    entries: list[Entry]  # as in the feed
    live: dict[str, dict[str, Reading]]
    cases: list[Case]


def make_vectors(bundle: Path) -> Vectors:
    model, rng = Model(bundle), np.random.default_rng(0)
    listed = np.flatnonzero(model.shelf.arrays["status"] != Status.UNLISTED)
    sample = [model.shelf.service(row) for row in rng.permutation(listed)[:_SAMPLE].tolist()]
    north, east = next(
        ((one.latitude, one.longitude) for one in sample if one.latitude and one.longitude), (52.0, -8.0)
    )
    differences: dict[str, dict[str, object]] = {
        "plain": {},
        "expiring": {"valid_until": _START + timedelta(days=3)},
        "unavailable": {"available": False},
        "nights": {"opening_hours": "Th-Sa 20:00-04:00; Su 10:00-18:00", "timezone": "Asia/Tokyo"},
        "holidays": {"opening_hours": "24/7; PH off", "timezone": "Europe/Dublin", "country": "IE"},
        "nearby": {"latitude": north, "longitude": east, "radius_km": 2.0},
        "full": {"price": 12.5, "qos": Qos(latency_ms=300, availability=0.95)},
    }
    unlimited = dict.fromkeys(("opening_hours", "radius_km", "valid_until", "available", "live"))
    new = [
        msgspec.structs.replace(sample[at % len(sample)], item=f"vector/{name}", **(unlimited | fields))
        for at, (name, fields) in enumerate(differences.items())
    ]
    edited = msgspec.structs.replace(sample[0], category=sample[-1].category, title="Edited")
    changes = {one.item: one for one in (*new, edited)} | {one.item: None for one in sample[1:2]}
    ids, cases = [one.item for one in (*new, *sample)], []
    for at in range(_CASES):
        place = np.clip(rng.normal((north, east), 0.015), (-90, -180), (90, 180)).tolist() if at % 3 else (None, None)
        time = _START + timedelta(minutes=int(rng.integers(7 * 1440)))
        context = Context(latitude=place[0], longitude=place[1], within_km=3 if at % 3 == 2 else None, time=time)
        history = [ids[row] for row in rng.permutation(len(ids))[: (0, 1, 3, 8, 30)[at % 5]]]
        category = next(iter(sample[at % len(sample)].values("category")), None) if at % 7 == 6 else None
        cases.append(Case(history, len(ids) if at % 2 else 10, context, ids if at % 2 else None, category))
    entries = [Entry.of(seq, item, service) for seq, (item, service) in enumerate(changes.items(), 1)]
    live = {"vector/full": {"free_spaces": Reading(0, _START, 4 * 86400)}}
    vectors = Vectors(KIND, 1, model.manifest.model_id, 0.05, entries, live, cases)
    for case, expected in zip(cases, answers(bundle, vectors), strict=True):
        case.expected = expected
    return vectors


def answers(bundle: Path, vectors: Vectors) -> list[list[tuple[str, float]]]:
    """The Python runtime's list for each case."""
    model, gone = Model(bundle), [bytes(entry.service) == b"null" for entry in vectors.entries]
    services = [
        Service(one.item) if out else decode_service(one.service)
        for one, out in zip(vectors.entries, gone, strict=True)
    ]
    overlay = Shelf(*lay_out_overlay(model, services, [Status.WITHDRAWN if out else Status.LISTED for out in gone]))
    state = Edition(model, [overlay], vectors.live), Private()
    ask = Recommender(lambda: state).recommend
    found = (ask(case.history, case.k, case.only, None, case.context, category=case.category) for case in vectors.cases)
    return [[(one.item, round(one.score, 4)) for one in results] for results in found]
