"""Rules and boosts. Most tests need no model: the rules are the same without one."""

import math
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opening_hours import OpeningHours

from edge_runtime import Context, Recommender, Service
from edge_runtime.edition import Edition
from edge_runtime.model import Model
from edge_runtime.recommender import Private, extra_shelves
from protocol.errors import UsageError
from protocol.service import Qos, Reading

NOON = datetime(2027, 1, 12, 12, tzinfo=UTC)


def among(*services, model=None, live=None):
    state = Edition(model, extra_shelves(model, services), live), Private()
    return Recommender(lambda: state)


def items(found):
    return [one.item for one in found]


@pytest.mark.parametrize(
    ("hours", "zone", "country", "time", "state"),
    [
        # Friday's late opening belongs to Saturday's small hours.
        ("Fr 20:00-03:00", "Europe/Helsinki", "FI", "2027-01-16T00:30Z", "open until 03:00"),
        ("Fr 20:00-03:00", "Europe/Helsinki", "FI", "2027-01-16T01:00Z", None),
        ("Su 20:00-02:00", "Europe/Helsinki", "FI", "2027-01-17T21:59Z", "open until 02:00"),  # across our weeks
        ("Su 20:00-02:00", "Europe/Helsinki", "FI", "2027-01-17T22:00Z", "open until 02:00"),
        # Epiphany is a holiday in Finland, not in Ireland; a country that the library lacks has none.
        ("09:00-17:00; PH off", "Europe/Helsinki", "fi", "2027-01-06T12:00+02:00", None),
        ("09:00-17:00; PH off", "Europe/Dublin", "IE", "2027-01-06T12:00+02:00", "open until 17:00"),
        ("09:00-17:00; PH off", "Asia/Kolkata", "XX", "2027-01-26T12:00+05:30", "open until 17:00"),
        ("09:00-17:00; PH off", "Asia/Kolkata", "IN", "2027-01-26T18:00+05:30", None),
        # On 28 March 2027 Helsinki's clocks go from 03:00 to 04:00, and on 31 October from 04:00 to 03:00.
        ("00:00-03:30", "Europe/Helsinki", "FI", "2027-03-28T00:59Z", "open until 03:30"),
        ("00:00-03:30", "Europe/Helsinki", "FI", "2027-03-28T01:00Z", None),
        ("00:00-03:30", "Europe/Helsinki", "FI", "2027-10-31T00:45Z", None),
        ("00:00-03:30", "Europe/Helsinki", "FI", "2027-10-31T01:15Z", "open until 03:30"),
        # One instant is Tuesday morning west of the date line, and Monday morning east of it.
        ("Tu 09:00-17:00", "Pacific/Kiritimati", None, "2027-01-11T20:00Z", "open until 17:00"),
        ("Tu 09:00-17:00", "Pacific/Honolulu", None, "2027-01-11T20:00Z", None),
        ("Mo-Su 00:00-24:00; PH open", "Europe/Helsinki", "FI", "2027-01-12T12:00Z", "open"),
        ('Mo-Fr 08:00-19:00 || "on appointment"', "Europe/Helsinki", "FI", "2027-01-12T10:00Z", "open until 19:00"),
        ("sunrise-sunset", "Europe/Helsinki", "FI", "2027-01-12T17:00+02:00", None),
        ("when the sun shines", "Europe/Helsinki", "FI", "2027-01-12T12:00Z", "opening hours unknown"),
        ("24/7", "Mars/Olympus", None, "2027-01-12T12:00Z", "opening hours unknown"),
    ],
)
def test_opening_hours_worked_out_by_hand(hours, zone, country, time, state):
    shop = Service("shop", opening_hours=hours, timezone=zone, country=country, latitude=60.2, longitude=24.9)
    found = among(shop).recommend(context=Context(time=datetime.fromisoformat(time)))
    assert [one.reasons[-1] for one in found] == ([state] if state else [])


def test_a_time_in_a_daylight_saving_gap_is_taken():
    shop = Service("shop", opening_hours="04:00-05:00", timezone="Europe/Helsinki")
    assert among(shop).recommend(context=Context(time=datetime(2027, 3, 28, 3, 30, tzinfo=ZoneInfo("Europe/Helsinki"))))


def test_distance_across_the_date_line():
    near = Service("near", latitude=0, longitude=-179.999)
    found = among(near, Service("far", latitude=0, longitude=179.9)).recommend(
        context=Context(latitude=0, longitude=179.999, within_km=1)
    )
    assert [(one.item, one.reasons[-1]) for one in found] == [("near", "220 m")]
    assert found[0].distance_km == pytest.approx(0.2224, abs=0.001)


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        ({"latitude": 0.001, "longitude": 0}, {"latitude": 0.02, "longitude": 0}),
        ({"price": 1}, {"price": 9}),
        ({"qos": Qos(latency_ms=20)}, {"qos": Qos(latency_ms=400)}),
        ({"qos": Qos(availability=0.999)}, {"qos": Qos(availability=0.9)}),
    ],
)
def test_nearer_cheaper_and_better_rank_higher(better, worse):
    found = among(Service("worse", **worse, bid=100), Service("better", **better)).recommend(
        context=Context(latitude=0, longitude=0)
    )
    assert items(found) == ["better", "worse"]


def test_live_values_show_their_age_hide_what_is_full_and_go_stale():
    live = {"full": {"free_spaces": Reading(0, NOON, 300)}, "some": {"free_spaces": Reading(12, NOON, 300)}}
    device = among(Service("full"), Service("some"), live=live)
    soon, later = (Context(time=NOON + timedelta(seconds=seconds)) for seconds in (130, 300))
    assert [(one.item, one.reasons[-1]) for one in device.recommend(context=soon)] == [
        ("some", "free spaces: 12 (2 min ago)")
    ]
    assert device.why_not("full", context=soon) == ["live value"]
    assert [one.service.live for one in device.recommend(context=later)] == [None, None]


def maybe(*values):
    return st.none() | st.sampled_from(values)


GRID = st.tuples(st.sampled_from([52.6, 52.613, 52.7]), st.sampled_from([-8.6, -8.581, -8.4]))
SERVICES = st.builds(
    lambda place, **fields: Service(
        "", latitude=place and place[0], longitude=place and place[1], timezone="Europe/Dublin", country="IE", **fields
    ),
    place=st.none() | GRID,
    radius_km=maybe(0.5, 5),
    opening_hours=maybe("24/7", "Mo-Fr 09:00-17:00; PH off", "Sa 22:00-04:00", "unknown", "soon"),
    valid_until=maybe(NOON, NOON + timedelta(days=90)),
    available=maybe(True, True, False),
    networks=maybe("wifi", ("4G", "5g")),
    platforms=maybe("ios", ("ios", "android")),
    languages=maybe("en-GB", ("ga", "fr")),
    packages=maybe("basic", ()),
    min_bandwidth_kbps=maybe(100, 5000),
    min_age=maybe(12, 18),
    price=maybe(0, 3, 10),
    category=maybe("games", "cafe"),
)
CONTEXTS = st.builds(
    lambda place, within, minutes, **fields: Context(
        **({"latitude": place[0], "longitude": place[1], "within_km": within} if place else {}),
        time=(NOON + timedelta(minutes=30 * minutes)).astimezone(timezone(timedelta(hours=-7))),
        **fields,
    ),
    place=st.none() | GRID,
    within=maybe(1, 12),
    minutes=st.integers(-1000, 10_000),
    network=maybe("WiFi", "4g"),
    platform=maybe("android"),
    language=maybe("en", "ga_IE"),
    package=maybe("basic", "plus"),
    bandwidth_kbps=maybe(100),
    age=maybe(12),
    budget=maybe(0, 3),
)


def kilometres(one, other):
    north, other_north, east = map(math.radians, (one.latitude, other.latitude, one.longitude - other.longitude))
    haversine = (
        math.sin((north - other_north) / 2) ** 2 + math.cos(north) * math.cos(other_north) * math.sin(east / 2) ** 2
    )
    return 2 * 6371.0088 * math.asin(math.sqrt(haversine))


def literally_eligible(one, context):
    def both(first, second):
        return first is not None and second is not None

    def offers(field, value, length=None):
        return (
            not value
            or not one.values(field)
            or value.lower()[:length] in [name.lower()[:length] for name in one.values(field)]
        )

    km = kilometres(one, context) if both(one.latitude, context.latitude) else None
    local = context.time.astimezone(ZoneInfo("Europe/Dublin")).replace(tzinfo=None)
    ceilings = [
        *((km, context.within_km), (km, one.radius_km), (one.min_age, context.age)),
        *((one.price, context.budget), (one.min_bandwidth_kbps, context.bandwidth_kbps)),
    ]
    return (
        one.available is not False
        and not any(both(value, ceiling) and value > ceiling for value, ceiling in ceilings)
        and not (one.valid_until and one.valid_until <= context.time)
        and not (
            one.opening_hours not in (None, "soon") and OpeningHours(one.opening_hours, country="IE").is_closed(local)
        )
        and offers("networks", context.network)
        and offers("platforms", context.platform)
        and offers("packages", context.package)
        and offers("languages", context.language, 2)
    )


@pytest.fixture(scope="module")
def model(bundle):
    return Model(bundle)


@given(
    kinds=st.lists(SERVICES, min_size=1, max_size=12),
    context=CONTEXTS,
    k=st.sampled_from([1, 10, 150, 1000]),
    data=st.data(),
)
def test_exactly_the_eligible_are_found(model, dataset, kinds, context, k, data):
    ids = [one.item for one in dataset.services[:100]] + [f"new-{at}" for at in range(150)]
    overlay = {item: msgspec.structs.replace(kinds[at % len(kinds)], item=item) for at, item in enumerate(ids)}
    services = {one.item: one for one in dataset.services} | overlay
    some = st.lists(st.sampled_from(sorted(services)), max_size=30)
    history, exclude, only = data.draw(some), data.draw(some), data.draw(st.none() | st.just([]) | some)
    sort = data.draw(maybe("price", *["distance"] * (context.latitude is not None)))
    eligible = {item for item, one in services.items() if literally_eligible(one, context)}
    device = among(*overlay.values(), model=model)
    assert {item for item in ids[::25] if not device.why_not(item, context=context)} == eligible & set(ids[::25])
    eligible = (eligible - {*history, *exclude}) & set(services if only is None else only)
    found = device.recommend(history, k, only, exclude, context, sort=sort)
    assert len(set(items(found)) & eligible) == len(found) == min(k, len(eligible))
    if sort:

        def key(one):
            value = one.price if sort == "price" else one.latitude and kilometres(one, context)
            return math.inf if value is None else value

        assert [key(one.service) for one in found] == pytest.approx(
            sorted(key(services[item]) for item in eligible)[:k], abs=0.002
        )


@pytest.mark.parametrize(
    "fields", [{"latitude": 1}, {"latitude": 91, "longitude": 0}, {"budget": -1}, {"time": "noon"}]
)
def test_a_context_that_makes_no_sense_is_refused(fields):
    with pytest.raises(UsageError):
        Context(**fields)
