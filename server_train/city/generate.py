"""Write the city as a dataset folder: `python -m server_train.city.generate FOLDER`."""

import argparse
import csv
from collections import Counter
from pathlib import Path

import numpy as np

from server_train.city.apps import make_apps
from server_train.city.people import make_log, make_residents
from server_train.city.places import CAMPUS, CENTRE, make_places

__all__ = ["CAMPUS", "CENTRE", "write_city"]

ITEM_COLUMNS = (
    "item,title,description,category,tags,provider,content_rating,ads,price,interactive_elements,rating,installs,"
    "updated,size,latitude,longitude,radius_km,opening_hours,timezone,country,networks,min_bandwidth_kbps,"
    "platforms,languages,min_age,packages,latency_ms,availability"
)
MIN_SERVICES = 30  # Every category, and more items than the longest history.


def write_city(folder: Path, seed: int = 0, services: int = 240, users: int = 600) -> None:
    """Write items.csv, interactions.csv, users.csv and friends.csv. The same arguments give the same bytes."""
    if services < MIN_SERVICES or users < 1:
        raise ValueError(f"{services} services and {users} users are too few. Ask for at least {MIN_SERVICES} and 1.")
    rng = np.random.default_rng(seed)
    items = make_places(rng, services // 2) + make_apps(rng, services - services // 2)
    _number_repeats(items)

    appeal = rng.normal(0, 0.7, services)
    campus_parking = np.array([item["item"].startswith("parking-campus-") for item in items])
    # A few items that hardly anyone uses exercise the privacy floor; the demo's car parks must clear it.
    appeal[rng.choice(np.flatnonzero(~campus_parking), max(2, services // 50), replace=False)] = -5
    appeal[campus_parking] = np.abs(appeal[campus_parking])
    for item, value in zip(items, appeal, strict=True):
        item["rating"] = f"{np.clip(rng.normal(4.1 + 0.2 * value, 0.3), 1, 5):.1f}"
        if "district" not in item:
            item["installs"] = str(int(rng.lognormal(10 + value, 0.5)))

    residents = make_residents(rng, users)
    groups = [{"user": resident.user, "group": "|".join(resident.clubs)} for resident in residents]
    pairs = [(resident.user, residents[friend].user) for resident in residents for friend in resident.friends]
    friends = [{"user": user, "friend": friend} for user, friend in sorted(pairs + [(b, a) for a, b in pairs])]

    folder.mkdir(parents=True, exist_ok=True)
    _write(folder / "items.csv", ITEM_COLUMNS, items)
    _write(folder / "interactions.csv", "user,item,rating,timestamp,weather", make_log(rng, residents, items, appeal))
    _write(folder / "users.csv", "user,group", groups)
    _write(folder / "friends.csv", "user,friend", friends)


def _number_repeats(items: list[dict[str, str]]) -> None:
    """Keep ids and titles unique in a city that outgrows the word lists."""
    seen: Counter[str] = Counter()
    for item in items:
        seen[item["item"]] += 1
        if (number := seen[item["item"]]) > 1:
            item["item"] += f"-{number}"
            item["title"] += f" {number}"


def _write(path: Path, header: str, rows: list[dict[str, str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, header.split(","), extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a small invented city as a dataset.")
    parser.add_argument("folder", type=Path)
    write_city(parser.parse_args().folder)
