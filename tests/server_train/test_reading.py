import gzip
import json
from datetime import date

import openpyxl
import pandas as pd
import polars as pl
import pytest

from protocol import limits
from protocol.errors import DataError, UsageError
from protocol.service import Service
from server_train import ReadOptions, load_dataset

CLEAN = "item,title,price,category\n007,Café Müller,4.5,food|drink\nNA,Plain,0,food\n1234567890123456789,Third,12.25,\n"
SERVICES = [
    Service("007", "Café Müller", category=("food", "drink"), price=4.5),
    Service("NA", "Plain", category="food", price=0),
    Service("1234567890123456789", "Third", price=12.25),
]


def notes(dataset):
    return "\n".join(map(str, dataset.notes))


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n\r\n,,,\r\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("item,title,price,category", "appId,NAME,Price,Genre"),
        "Our apps, January\n\n" + CLEAN,
        CLEAN.removesuffix(",\n"),
    ],
)
def test_a_table_however_it_was_saved(files, saved):
    assert load_dataset(files(items_csv=saved)).services == SERVICES


def test_every_format_gives_the_same(tmp_path):
    records = [
        {"item": one.item, "title": one.title, "price": float(one.price), "category": list(one.values("category"))}
        for one in SERVICES
    ]
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, records)).encode()))
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    pl.DataFrame(records).write_parquet(tmp_path / "a.parquet")
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in [
        ["Apps"],
        [],
        list(records[0]),
        *([*list(one.values())[:3], "|".join(one["category"])] for one in records),
    ]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    for source in [*tmp_path.iterdir(), {"items": pd.DataFrame(records)}, {"items": pl.DataFrame(records)}]:
        assert load_dataset(source).services == SERVICES, source


def test_kaggles_play_table(files):
    dataset = load_dataset(files(items_csv="""App,Category,Rating,Size,Installs,Price,Genres,Last Updated,Ver
Moana,ART,3.9,14M,"500,000+",0,Art;Play,"January 15, 2018",1
Moana,ART,NaN,Varies with device,"500,000+",$4.99,Art;Play,"January 15, 2018",1
Shifted,1.9,19,"1,000+",Free,Everyone,,"February 11, 2018"
"""))  # fmt: skip
    assert dataset.services == [
        Service(
            "Moana",
            "Moana",
            None,
            "ART",
            ("Art", "Play"),
            price=4.99,
            installs=500_000,
            updated=date(2018, 1, 15),
            attributes={"ver": "1"},
        )
    ]
    assert 'line 4: left out: too few cells, and they look shifted, "Shifted"' in notes(dataset)
    assert "line 3: an item again" in notes(dataset)


def test_harmful_columns_are_left_out_and_named(files):
    rows = [f"a{at},<b>Mail</b> x@example.org,x@example.org,1 Main St,http://e.org,s{at},c{at % 2}" for at in range(12)]
    dataset = load_dataset(
        files(items_csv="\n".join(["appId,description,owner,developerAddress,icon,serial,city", *rows]))
    )
    assert dataset.services[0] == Service("a0", description="Mail ", attributes={"city": "c0"})
    assert [use.column for use in dataset.columns if use.use.startswith("left out")] == [
        "owner",
        "developerAddress",
        "icon",
        "serial",
    ]


def test_fdroids_index(files):
    app = {
        "packageName": "org.a",
        "categories": ["Net"],
        "lastUpdated": 1383174000000,
        "localized": {"en-US": {"name": "A", "description": "<p>Hi</p>"}},
    }
    index = {"repo": {}, "apps": [app], "packages": {"org.a": [{"size": 5}]}}
    folder = files(**{"index-v1_json": json.dumps(index, indent=2)})
    assert load_dataset(folder).services == [
        Service("org.a", "A", "Hi", "Net", ads=False, updated=date(2013, 10, 30), size=5)
    ]


def test_recboles_atomic_files(files):
    folder = files(
        d_inter="user_id:token\titem_id:token\trating:float\ttimestamp:float\nu\t1\t3\t881250949\n",
        d_item='item_id:token\tmovie_title:token_seq\tclass:token_seq\n1\t"Toy" Story\tKids Comedy\n',
        d_kg="head_id:token\trelation_id:token\ttail_id:token\nm.a\tactor\t1\n",
        d_link="item_id:token\tentity_id:token\n1\tm.a\n",
    )
    dataset = load_dataset(folder)
    assert dataset.services == [Service("1", '"Toy" Story', category=("Kids", "Comedy"))]
    assert dataset.triples.rows() == [("1", "actor", "entity:1")]
    assert dataset.events["time"][0].year == 1997


def test_a_single_log_with_other_headers(files):
    log = files(x_csv="Kunde,app,genre,Weather\nu,b,Games,Rain\nv,a,Tools,\n") / "x.csv"
    dataset = load_dataset(log, ReadOptions(columns={"user": "kunde"}))
    assert dataset.users == ["u", "v"]
    assert [(one.item, one.category) for one in dataset.services] == [("a", "Tools"), ("b", "Games")]
    assert dataset.events["context:weather"].to_list() == ["rain", None]
    with pytest.raises(UsageError, match='"nobody"'):
        load_dataset(log, ReadOptions(columns={"user": "kunde"}, ignore=("nobody",)))


def test_all_that_is_dropped_is_named_by_file_and_line(files):
    items = 'item,description,price,opening_hours\na,"two\nlines",1,24/7\nb,,ca. 5,when we like\n'
    log = "user,item,rating\nu,a,5\nu,a,4\nu,ghost,3\n,a,1\nv,a,good\nv,b,1,2\n"
    found = notes(load_dataset(files(items_csv=items, interactions_csv=log)))
    for expected in (
        'items.csv, line 4: price taken as empty: not a number, "ca. 5"',
        "items.csv, line 4: opening hours do not parse",
        "interactions.csv, line 3: a user and item again",
        "interactions.csv, line 4: not in the catalogue",
        "interactions.csv, line 5: left out: no user",
        "interactions.csv, line 6: rating taken as empty",
        "interactions.csv, line 7: left out: more cells",
    ):
        assert expected in found


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("item\n", "dataset is empty"),
        ("thing,price\na,1\n", 'no "item" column'),
        ("item,updated\na,03/04/2020\n", "line 2.*--dates dmy"),
        ('item,price\na,"1,234"\n', "line 2.*--decimal"),
        ('item,title\na,"open\nb,x\n', "line 2: a quotation mark"),
        ("item,Price,price\na,1,2\n", "two columns"),
        ("item\n1.23457E+18\n", "rounded"),
        ("item,description\na," + "x" * (limits.CELL_CHARS + 1), "line 2: a cell is over the limit"),
        ("item,tags\na," + "|".join(map(str, range(limits.LIST_LENGTH + 1))), "line 2: tags lists 1,001 values"),
    ],
    ids=range(10),
)
def test_a_refusal_names_its_cause(files, text, cause):
    with pytest.raises(DataError, match=cause):
        load_dataset(files(items_csv=text))


def test_the_size_limit_counts_unpacked_bytes(files, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 1000)
    with pytest.raises(DataError, match="over the limit of 1,000 bytes"):
        load_dataset(files(items_csv_gz=gzip.compress(b"item\n" + b"a\n" * 1000)))


def test_described_sds_read_back_the_same(server, city, dataset, tmp_path):
    assert server("describe", city / "items.csv", "--out", tmp_path / "all.jsonl").code == 0
    assert load_dataset(tmp_path / "all.jsonl").services == dataset.services
    assert "earlier result" in server.refused("describe", tmp_path / "all.jsonl", "--out", city / "users.csv")


def test_a_reviewers_words_do_not_describe_the_item(files):
    log = "user,name,item,title,summary\nu,Ann,a,Alpha,good\nv,Bo,a,Alpha,poor\nu,Ann,b,Beta,after my diagnosis\n"
    assert load_dataset(files(log_csv=log)).services == [Service("a", "Alpha"), Service("b", "Beta")]
    assert load_dataset(files(log_csv=log.replace("title", "x"))).services == [Service("a"), Service("b")]


def test_a_stray_rating_or_a_total_does_not_move_the_scale(files):
    dataset = load_dataset(files(log_csv="user,item,rating\nu,a,1\nu,b,5\nv,a,1\nv,b,55\nw,a,4\nTotal,5,66\n"))
    assert dataset.events["rating"].to_list() == [1, 5, 1, None, 4]
    for expected in ("line 5: rating taken as empty: above the scale of 5", "line 7: left out: a row of totals"):
        assert expected in notes(dataset)


def test_a_log_with_an_unknown_user_column_is_not_taken_for_a_catalogue(files):
    with pytest.raises(DataError, match="looks like a log"):
        load_dataset(files(x_csv="member,item,rating\nann,a,5\nann,b,4\n") / "x.csv")


def test_validity_lasts_through_the_period_that_is_named(files):
    cells = ["2027", "2027-02", "2027-02-03", "31/12/2027 6pm", "20270203103000", "202702031030"]
    dataset = load_dataset(files(items_csv="item,valid_until\n" + "".join(f"{cell},{cell}\n" for cell in cells)))
    assert [f"{one.valid_until:%F %R}" for one in dataset.services] == [
        *("2028-01-01 00:00", "2027-03-01 00:00", "2027-02-04 00:00", "2027-12-31 18:00"),
        *["2027-02-03 10:30"] * 2,
    ]


def test_frames_as_pandas_keeps_them():
    items = pd.DataFrame({"item_id": [1, "b"], "app": ["A", "B"], "wait": pd.to_timedelta([1, 1], "s")})
    log = pd.DataFrame({"user": ["u", "v", "w"], "item": ["1", "b", "b"]})
    friends = pd.DataFrame({"user": ["u"], "friend": ["v;w"]})
    dataset = load_dataset({"items": items.set_index("item_id"), "interactions": log, "friends": friends})
    assert [(one.item, one.title) for one in dataset.services] == [("1", "A"), ("b", "B")]
    assert dataset.friends.rows() == [(0, 1), (0, 2)]


def test_a_newcomer_with_friends_is_a_user(files):
    dataset = load_dataset(files(log_csv="user,item\nu,a\nv,a\n", friends_csv="user,friend\nnew,u|v\n"))
    assert (dataset.users, dataset.friends.rows()) == (["new", "u", "v"], [(0, 1), (0, 2)])
    assert "friends.csv, line 2: names a user with no row in the log" in notes(dataset)
