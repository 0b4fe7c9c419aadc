"""What the default model promises beyond the contract of all models."""

import dataclasses
import zlib
from datetime import datetime

import numpy as np
import polars as pl
import pytest

from edge_runtime import Context, Recommender, Service
from protocol.errors import UsageError
from server_train import load_dataset, train
from server_train.graph.usage import liked_events

ALWAYS = Context(timeless=True)


@pytest.fixture(scope="module")
def histories(dataset):
    rows = dataset.events.group_by("user", maintain_order=True).agg("row")["row"].head(100)
    return [[dataset.services[row].item for row in one[:8]] for one in rows]


def test_reasons_are_true_by_removal(bundle, histories):
    device, rng, wins = Recommender.open(bundle), np.random.default_rng(0), []

    def score_without(history, dropped, item):
        return device.recommend([one for one in history if one != dropped], only=[item], context=ALWAYS)[0].score

    for history in histories:
        result = device.recommend(history, context=ALWAYS)[rng.integers(10)]
        named = next(item for item in history if result.reasons[0] == f"because you use {device.get(item).title}")
        other = rng.choice([item for item in history if item != named])
        wins.append(score_without(history, named, result.item) < score_without(history, other, result.item))
        for shared in result.reasons[1:]:
            relation, value = shared.removeprefix("same ").replace("tag:", "tags:").split(": ")
            assert value in set(result.service.values(relation)) & set(device.get(named).values(relation))
    assert np.mean(wins) >= 0.8


def test_context_shifts_the_ranking_where_it_helped(built, histories):
    device = Recommender.open(built("blend").bundle)

    def share(category, **context):
        lists = [device.recommend(history, context=Context(**context)) for history in histories]
        return np.mean([one.service.category == category for found in lists for one in found])

    assert share("transport", timeless=True, values={"weather": "Rain"}) > 1.3 * share(
        "transport", timeless=True, values={"weather": "sun"}
    )
    assert share("games", time=datetime(2027, 1, 12, 21)) > 1.5 * share("games", time=datetime(2027, 1, 12, 9))
    assert not any("day of week" in token for token in built("blend").run.about.contexts)  # none is planted
    with pytest.raises(UsageError, match=r'"wether" is not a context key.*weather'):
        device.recommend(context=Context(values={"wether": "rain"}))


def test_new_sds_are_neither_buried_nor_flooding(dataset, city, quick, histories, tmp_path):
    new = {one.item: one for one in dataset.services[::5]}
    tables = {name: pl.read_csv(city / f"{name}.csv", infer_schema=False) for name in ("items", "interactions")}
    old = {name: table.filter(~pl.col("item").is_in(list(new))) for name, table in tables.items()}
    train(load_dataset(old), settings=quick).export(tmp_path / "bundle")
    device = Recommender.open(tmp_path / "bundle", new.values())
    share = np.mean([one.item in new for history in histories for one in device.recommend(history, 20, context=ALWAYS)])
    assert 0.05 < share < 0.35  # they are a fifth of the catalogue


def test_a_channel_that_does_not_help_is_left_out(dataset, quick):
    blank = [Service(one.item, category=f"c{zlib.crc32(one.item.encode()) % 2}") for one in dataset.services]
    run = train(dataclasses.replace(dataset, services=blank), settings=quick)
    assert run.details["channel attributes"] == 0
    assert "rarity" not in run.weights


@pytest.mark.parametrize(
    ("ratings", "least", "liked"),
    [
        ([1, 2, 5], None, [1, 2]),
        ([1, 1, 1], None, [0, 1, 2]),
        ([0, 1, None], None, [1, 2]),
        ([1, 2, 370], None, [0, 1, 2]),
        ([1, 3, 5], 4, [2]),
    ],
)
def test_which_ratings_count_as_liking(ratings, least, liked):
    events = pl.DataFrame({"user": [0] * 3, "row": [0, 1, 2], "rating": pl.Series(ratings, dtype=pl.Float32)})
    assert liked_events(events, least)["row"].to_list() == liked


def test_the_last_rating_of_a_pair_counts(files):
    log = "user,item,rating,timestamp\nu,a,1,2020-02-01\nu,a,5,2020-01-01\nu,b,1,2020-01-01\nu,b,5,2020-02-01\n"
    assert set(liked_events(load_dataset(files(interactions_csv=log)).events, None)["row"]) == {1}


def test_caps(bundle, histories):
    device = Recommender.open(bundle)
    found = device.recommend(histories[0], k=12, max_per_category=2, max_per_provider=1, context=ALWAYS)
    categories, providers = zip(*((one.service.category, one.service.provider) for one in found), strict=True)
    assert (len(set(providers)), max(map(categories.count, categories))) == (12, 2)
    assert found[0] == device.recommend(histories[0], context=ALWAYS)[0]
    assert len(device.recommend(k=100, max_per_category=1, context=ALWAYS)) == 9
