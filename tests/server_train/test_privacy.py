"""One person must leave no trace in a public bundle, even as a group's only member or an only friend."""

import shutil

import pytest
import torch

from edge_runtime import Context, Recommender
from server_train import load_dataset, train
from server_train.city.generate import write_city
from server_train.graph.friends import friends_items
from server_train.graph.pairs import consumer_path, friend_path, rp3beta
from server_train.graph.usage import Privacy, Usage, matrix
from server_train.models.ease import ease
from server_train.models.table import MODELS

RARE = [f"rare-{at}" for at in range(10)]


def add(path, lines):
    with path.open("a") as file:
        file.writelines(line + "\n" for line in lines)


@pytest.fixture(scope="module")
def towns(tmp_path_factory):
    """Two datasets that differ in whether the loner has ten rare items. Two other people have each of the twenty."""
    base = tmp_path_factory.mktemp("privacy") / "first"
    write_city(base, services=60, users=150)
    others = [f"other-{at}" for at in range(10)]
    add(base / "items.csv", ["secret", *RARE, *others])
    add(base / "users.csv", ["the-loner,club-of-one"])
    add(base / "friends.csv", ["the-loner,the-only-friend"])
    add(
        base / "interactions.csv",
        [f"resident-{at * 2 + n + 1:04},{item},5,,sun" for at, item in enumerate(RARE + others) for n in (0, 1)],
    )
    add(
        base / "interactions.csv",
        ["the-loner,secret,5,,fog", "the-loner,only-in-the-log,5,,", "the-only-friend,secret,5,,"],
    )
    shutil.copytree(base, second := base.with_name("second"))
    add(base / "interactions.csv", [f"the-loner,{item},5,,fog" for item in RARE])
    return base, second


@pytest.mark.parametrize("model", MODELS)
def test_a_rare_item_does_not_bring_back_its_users_history(towns, quick, tmp_path, model):
    train(load_dataset(towns[0]), model, quick).export(tmp_path / "bundle")
    found = Recommender.open(tmp_path / "bundle").recommend(["secret"], context=Context(timeless=True))
    assert len({one.item for one in found} & set(RARE)) <= 1
    public = b"".join(path.read_bytes() for path in (tmp_path / "bundle").iterdir())
    for private in (
        b"loner",
        b"only-friend",
        b"resident-",
        b"club-of-one",
        b"only-in-the-log",
        b"weather=fog",
        str(tmp_path.parent).encode(),
        b"server_train",
    ):
        assert private not in public


@pytest.mark.parametrize("model", MODELS)
def test_likes_below_the_floor_change_no_weight(towns, quick, tmp_path, model):
    shutil.copytree(towns[1], tmp_path / "less")
    log = tmp_path / "less/interactions.csv"
    log.write_text(log.read_text().replace("the-only-friend,secret", "the-only-friend,only-in-the-log"))
    first, second = (train(load_dataset(folder), model, quick).weights for folder in (towns[1], tmp_path / "less"))
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_no_table_has_a_pair_of_one_person():
    # Items 0 to 2 each have three users. Users 0 and 1 share items 0 and 1; user 0 alone ties item 2 to them.
    likes = matrix([0, 0, 0, 1, 1, 2, 3, 4, 5], [0, 1, 2, 0, 1, 0, 1, 2, 2], (6, 3))
    friends = matrix([0, 0, 4, 5], [4, 5, 0, 0], (6, 6))
    usage = Usage(likes, friends, matrix([], [], (6, 0)), Privacy())
    for table in (consumer_path(usage, 5), friend_path(usage, 5), rp3beta(usage, 5, 1, 0), ease(usage, 5, 1, 5)):
        assert set(zip(*table.nonzero(), strict=True)) == {(0, 1), (1, 0)}
    assert friends_items(usage).nnz == 0


def test_only_relations_in_use_reach_the_bundle(files, tmp_path):
    folder = files(items_csv="item,city,margin\na,Cork,secret-1\nb,Cork,secret-2\nc,Sligo,secret-3\n")
    train(load_dataset(folder)).export(tmp_path / "bundle")
    assert Recommender.open(tmp_path / "bundle").get("c").attributes == {"city": "Sligo"}
    assert not any(b"secret" in path.read_bytes() for path in (tmp_path / "bundle").iterdir())
