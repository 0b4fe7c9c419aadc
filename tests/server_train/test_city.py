"""The generated city is repeatable, well formed, and holds the structure that was planted."""

import csv
import math
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean, median

import opening_hours
import pytest

from server_train.city.generate import CAMPUS, CENTRE, write_city

Rows = list[dict[str, str]]


def read(folder: Path, name: str) -> Rows:
    with (folder / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def km(item: dict[str, str], point: tuple[float, float]) -> float:
    east = (float(item["longitude"]) - point[1]) * math.cos(math.radians(point[0]))
    return 111.2 * math.hypot(float(item["latitude"]) - point[0], east)


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("city")
    write_city(path)
    return path


@pytest.fixture(scope="module")
def log(folder: Path) -> Rows:
    items = {item["item"]: item for item in read(folder, "items")}
    return [items[visit["item"]] | visit for visit in read(folder, "interactions")]


@pytest.fixture(scope="module")
def histories(log: Rows) -> dict[str, set[str]]:
    found = defaultdict(set)
    for visit in log:
        found[visit["user"]].add(visit["item"])
    return found


@pytest.mark.parametrize("seed", [0, 1])
def test_the_seed_decides_the_bytes(folder: Path, tmp_path: Path, seed: int) -> None:
    write_city(tmp_path, seed)
    for name in ("items.csv", "interactions.csv", "users.csv", "friends.csv"):
        assert ((tmp_path / name).read_bytes() == (folder / name).read_bytes()) == (seed == 0)


@pytest.mark.parametrize("services", [30, 240, 1001])
def test_catalogue_is_well_formed_at_any_size(tmp_path: Path, services: int) -> None:
    write_city(tmp_path, services=services, users=1)
    items = read(tmp_path, "items")
    assert len({item["item"] for item in items}) == len({item["title"] for item in items}) == services
    places = [item for item in items if item["latitude"]]
    assert len(places) == services // 2
    assert all(opening_hours.validate(place["opening_hours"]) for place in places)
    assert all(km(place, CENTRE) < 6 and not place["size"] for place in places)
    car_parks = [place for place in places if place["item"].startswith("parking-campus-")]
    assert len(car_parks) >= 3
    assert all(km(place, CAMPUS) < float(place["radius_km"]) for place in car_parks)


def test_too_small_a_city_is_refused(tmp_path: Path) -> None:
    with pytest.raises(ValueError, match="at least 30"):
        write_city(tmp_path, services=5)


def test_popularity_is_skewed_and_a_few_items_are_rare(folder: Path, log: Rows) -> None:
    uses = Counter(visit["item"] for visit in log)
    counts = [uses[item["item"]] for item in read(folder, "items")]
    assert max(counts) > 5 * median(counts)
    assert 2 <= sum(count < 3 for count in counts) <= 15


def test_time_and_weather_go_with_the_item(log: Rows) -> None:
    assert all(int(visit["timestamp"][11:13]) < 12 for visit in log if visit["category"] == "cafe")
    assert all(int(visit["timestamp"][11:13]) >= 18 for visit in log if visit["category"] == "games")
    assert mean(visit["weather"] == "rain" for visit in log if visit["category"] == "transport") > 0.7
    assert mean(visit["weather"] == "rain" for visit in log if "covered" in visit["tags"]) > 0.7
    assert mean(visit["weather"] == "rain" for visit in log if visit["category"] == "cafe") < 0.4


def test_friends_and_club_mates_share_items(folder: Path, histories: dict[str, set[str]]) -> None:
    def overlap(pairs: list[tuple[str, str]]) -> float:
        return mean(len(histories[a] & histories[b]) for a, b in pairs)

    clubs = {row["user"]: row["group"] for row in read(folder, "users")[:200]}
    anyone = [(a, b) for a in clubs for b in clubs if a < b]
    assert overlap([(a, b) for a, b in anyone if clubs[a] == clubs[b]]) > 1.5 * overlap(anyone)
    assert overlap([(row["user"], row["friend"]) for row in read(folder, "friends")]) > 2 * overlap(anyone)


def test_neighbours_predict_a_hidden_item_better_than_popularity(histories: dict[str, set[str]], log: Rows) -> None:
    assert all(15 <= len(history) <= 25 for history in histories.values())
    last = {visit["user"]: visit["item"] for visit in log}
    known = {user: history - {last[user]} for user, history in histories.items()}

    def hit_rate(neighbours: int) -> float:
        hits = []
        for user in list(known)[:200]:
            nearest = sorted(known, key=lambda other: -len(known[other] & known[user]))[:neighbours]
            votes = Counter(item for other in nearest for item in sorted(known[other] - known[user]))
            hits.append(last[user] in dict(votes.most_common(10)))
        return mean(hits)

    assert hit_rate(30) > 1.5 * hit_rate(len(known))
