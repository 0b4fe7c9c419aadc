"""Residents, their clubs and friends, and the log that their tastes produce."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from server_train.city.places import DISTRICTS

# Persona: the categories it likes, and its clubs.
PERSONAS = {
    "student": (["study", "cafe", "music"], ["debating-society", "film-society"]),
    "commuter": (["parking", "transport", "finance"], ["car-share", "business-network"]),
    "gamer": (["games", "music", "cafe"], ["board-game-night", "esports-league"]),
    "athlete": (["fitness", "pharmacy", "transport"], ["rowing-club", "road-runners"]),
    "parent": (["pharmacy", "parking", "games"], ["parents-circle", "allotment-society"]),
    "freelancer": (["cafe", "finance", "fitness"], ["makers-guild", "book-club"]),
}
CLUBS = [club for _, clubs in PERSONAS.values() for club in clubs]
HOURS = {"cafe": (8, 11), "games": (19, 24), "parking": (7, 19), "pharmacy": (10, 18)}
# The log ends before the clocks change, so UTC is also the local time.
FIRST_DAY, DAYS = datetime(2026, 1, 1, tzinfo=UTC), 84
HOUSEHOLDS_EVERY = 100  # Residents. Two who do everything together give the graph its USIMILAR links.


@dataclass(frozen=True)
class Resident:
    user: str
    persona: str
    district: str
    clubs: list[str]
    friends: list[int]  # Positions of earlier residents, so that each friendship is held once.


def make_residents(rng: np.random.Generator, count: int) -> list[Resident]:
    """Most friends share persona and district; most clubs go with the persona."""
    residents = []
    circles: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index in range(count):
        persona = str(rng.choice(list(PERSONAS)))
        on_campus = persona == "student" and rng.random() < 0.6
        district = "campus" if on_campus else str(rng.choice(list(DISTRICTS)))
        clubs = {str(rng.choice(PERSONAS[persona][1]))}
        if rng.random() < 0.3:
            clubs.add(str(rng.choice(CLUBS)))
        circle = circles[persona, district]
        friends = {int(friend) for friend in rng.choice(circle, min(2, len(circle)), replace=False)}
        if index and rng.random() < 0.2:
            friends.add(int(rng.integers(index)))
        circle.append(index)
        residents.append(Resident(f"resident-{index + 1:04d}", persona, district, sorted(clubs), sorted(friends)))
    return residents


def make_log(
    rng: np.random.Generator, residents: list[Resident], items: list[dict[str, str]], appeal: NDArray[np.float64]
) -> list[dict[str, str]]:
    """Rows of interactions.csv in time order. Odds of use: exp(appeal + taste + nearness + friends' use)."""
    tastes = {persona: _taste(rng, categories, items) for persona, (categories, _) in PERSONAS.items()}
    districts = np.array([item.get("district", "") for item in items])
    nearness = {home: np.select([districts == home, districts == ""], [1.5, 0.0], -1.5) for home in DISTRICTS}
    weather = rng.permutation(np.resize(["sun", "cloud", "rain"], DAYS))
    rainy_days = np.flatnonzero(weather == "rain")
    histories: list[NDArray[np.intp]] = []
    opinions: list[NDArray[np.str_]] = []
    log = []
    for resident in residents:
        score = appeal + tastes[resident.persona] + nearness[resident.district]  # (items,)
        for friend in resident.friends:
            score[histories[friend]] += 0.8
        # The top of Gumbel-perturbed scores is a weighted sample without replacement.
        history = np.argsort(-score - rng.gumbel(size=len(items)))[: rng.integers(15, 26)]
        ratings = rng.choice(["1", "2", "3", "4", "5"], len(history), p=[0.03, 0.02, 0.08, 0.37, 0.5])
        if len(histories) % HOUSEHOLDS_EVERY == HOUSEHOLDS_EVERY - 1:
            history, ratings = histories[-1], opinions[-1]
        histories.append(history)
        opinions.append(ratings)
        for row, rating in zip(history, ratings, strict=True):
            item = items[row]
            shelters = item["category"] == "transport" or "covered" in item["tags"].split("|")
            day = rainy_days[rng.integers(len(rainy_days))] if shelters and rng.random() < 0.7 else rng.integers(DAYS)
            start, end = HOURS.get(item["category"], (7, 23))
            time = FIRST_DAY + timedelta(days=int(day), minutes=int(rng.integers(start * 60, end * 60)))
            visit = {"user": resident.user, "item": item["item"], "rating": rating}
            log.append(visit | {"timestamp": time.isoformat(), "weather": weather[day]})
    return sorted(log, key=lambda visit: visit["timestamp"])


def _taste(rng: np.random.Generator, categories: list[str], items: list[dict[str, str]]) -> NDArray[np.float64]:
    """One persona's liking for each item: its categories, and a favourite tag and provider within each."""
    taste = np.zeros(len(items))
    for category in categories:
        rows = [row for row, item in enumerate(items) if item["category"] == category]
        tag = items[rng.choice(rows)]["tags"].split("|")[0]
        provider = items[rng.choice(rows)]["provider"]
        for row in rows:
            taste[row] = 1.8 + 1.2 * (tag in items[row]["tags"].split("|")) + 0.8 * (items[row]["provider"] == provider)
    return taste
