"""The UCWW paper's three scenarios, end to end, as docs/scenarios.md walks through them."""

import json
from datetime import UTC, datetime

from edge_runtime import Context
from server_train.city.generate import CAMPUS, CENTRE
from server_train.registry.publishing import publish


def test_parking_on_entering_a_campus(site):
    def car_parks(place):
        context = Context(latitude=place[0], longitude=place[1], time=datetime.now(UTC))
        return [
            one
            for one in site.device.recommender().recommend(category="parking", context=context, k=50)
            if "campus" in one.item
        ]

    assert car_parks(CENTRE) == []
    full, free = [one for one in car_parks(CAMPUS) if one.service.opening_hours == "24/7"][:2]
    for one, spaces in ((full, 0), (free, 12)):
        assert (
            site.call(
                "PATCH", "/v1/live", site.token("provider", one.service.provider), {one.item: {"free_spaces": spaces}}
            ).status
            == 200
        )
    site.sync()
    found = {one.item: one.reasons[-1] for one in car_parks(CAMPUS)}
    assert full.item not in found
    assert found[free.item].startswith("free spaces: 12 (")


def test_the_cheapest_pharmacy_nearby(edge, site):
    flags = (
        "--category",
        "pharmacy",
        "--at",
        "{},{}".format(*CENTRE),
        "--within",
        2,
        "--time",
        "2027-01-12T12:00",
        "--home",
        site.device.home,
    )
    everything, cheapest = (
        json.loads(edge("recommend", *flags, "--json", *more).out)
        for more in (("-k", 100), ("-k", 1, "--sort", "price"))
    )
    prices = {one["item"]: site.device.recommender().get(one["item"]).price for one in everything}
    assert prices[cheapest[0]["item"]] == min(prices.values()) < max(prices.values())
    assert cheapest[0]["reasons"][-2].endswith("m")
    assert cheapest[0]["reasons"][-1].startswith("open")


def test_a_service_that_two_friends_use(site, built):
    made, always = built("blend"), Context(timeless=True)
    publish(made.bundle, site.repository.path, made.profiles)
    item = next(item for item, friends in made.run.profile(99).friends.items() if friends == 2)
    before = site.device.recommender().recommend(only=[item], context=always)[0]
    site.device.share_events(site.token("user", "resident-0100"))
    site.sync()
    after = site.device.recommender().recommend(only=[item], context=always)[0]
    assert after.score > before.score
    assert after.reasons == ["2 friends use it"]
