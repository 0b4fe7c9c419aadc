"""The `Dataset`: a catalogue, a log and their side tables, with ids turned into rows."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from protocol.errors import DataError, UsageError
from protocol.service import Service
from server_train import zones
from server_train.data import columns, headers
from server_train.data.catalogue import read_catalogue
from server_train.data.log import catalogue_in, read_log
from server_train.data.reading import ColumnUse, Note, Reading, ReadOptions
from server_train.data.records import JOINT, polars_frame
from server_train.data.sources import find_tables
from server_train.data.tables import LINE, Table, frame_table

_FRAMES = {
    "interactions": headers.LOG,
    "items": headers.CATALOGUE,
    "users": headers.USERS,
    "friends": headers.FRIENDS,
    "triples": headers.TRIPLES,
}


@dataclass(frozen=True)
class Dataset:
    services: list[Service]  # by row: the catalogue, then the items that only the log knows
    listed: int  # the rows below it are the catalogue
    users: list[str]
    events: pl.DataFrame  # user, row, rating, time and contexts, in the order of time
    friends: pl.DataFrame  # user, friend
    groups: pl.DataFrame  # user, group
    triples: pl.DataFrame  # head, relation, tail, as text
    timezone: str
    columns: list[ColumnUse]
    notes: list[Note]


def load_dataset(
    source: str | os.PathLike[str] | Mapping[str, Any], options: ReadOptions | None = None, check_options: bool = True
) -> Dataset:
    """Read a folder, one log or catalogue file, or pandas or Polars frames keyed like a folder's files.

    With `check_options`, each column that the options name must be in some table.
    """
    reading = _start_reading(options)
    if isinstance(source, Mapping):
        if unknown := source.keys() - _FRAMES.keys():
            raise UsageError(f'"{unknown.pop()}" is no table of a dataset. Use: {", ".join(_FRAMES)}.')
        found = [frame_table(name, polars_frame(frame), [_FRAMES[name]], reading) for name, frame in source.items()]
        tables = {table.layout.name: table for table in found}
    elif isinstance(source, str | os.PathLike):
        tables = find_tables(Path(source), reading)
    else:
        raise UsageError('Name a path, or say which table each frame is: load_dataset({"interactions": frame}).')
    dataset = _assemble(tables, reading)
    seen = {headers.key(use.column) for use in reading.columns}
    for name in (*reading.options.columns.values(), *reading.options.ignore):
        if check_options and headers.key(name) not in seen:
            raise UsageError(f'No table has a column "{name}". Check --column and --ignore.')
    return dataset


def _start_reading(options: ReadOptions | None) -> Reading:
    options = options or ReadOptions()
    if unknown := options.columns.keys() - headers.NAMES:
        raise UsageError(f'"{unknown.pop()}" is not one of our columns. They are: {", ".join(sorted(headers.NAMES))}.')
    return Reading(msgspec.structs.replace(options, timezone=options.timezone and zones.checked(options.timezone)))


def _assemble(tables: dict[str, Table], reading: Reading) -> Dataset:
    log = columns.with_ids(tables["log"], reading) if "log" in tables else None
    services: list[Service] = []
    if "catalogue" in tables:
        services, timezone = read_catalogue(tables["catalogue"], reading)
    elif log:
        services, timezone = read_catalogue(catalogue_in(log), Reading(reading.options))
    if not services:
        causes = "".join(f" {note}." for note in reading.notes[:1])
        raise DataError(f"The dataset is empty: no item in {' or '.join(t.name for t in tables.values())}.{causes}")
    if log is None:
        empty = pl.DataFrame(schema={"user": pl.String, "item": pl.String})
        log = frame_table("", empty, [headers.LOG], Reading(reading.options))
    events = read_log(log, timezone, reading if "log" in tables else Reading(reading.options))

    listed = pl.Series([service.item for service in services], dtype=pl.String)
    rows = rows_of(events["item"], listed)
    lacking = events.filter(rows.is_null())
    what = "not in the catalogue: learned from, but never recommended"
    reading.note(log.name, what, lacking[LINE], next(iter(lacking["item"]), None))
    if len(lacking) == len(events) > 0:
        raise DataError(
            f'No item of {log.name} is in the catalogue: it has "{lacking["item"][0]}", the catalogue "{listed[0]}". '
            "Name the matching id column with --column item=ITS_NAME."
        )
    unlisted = lacking["item"].unique().sort()
    friends = _friends(tables.get("friends"), logged := events["user"].unique(), reading)
    users = pl.concat([logged, friends["user"], friends["friend"]]).unique().sort()
    rows = rows.scatter(rows.is_null().arg_true(), rows_of(lacking["item"], unlisted) + len(listed))
    events = events.with_columns(user=rows_of(events["user"], users), row=rows).drop("item")
    again = ~(pl.col("user").cast(pl.Int64) * 2**32 + pl.col("row")).is_first_distinct()
    reading.note(log.name, "a user and item again: one use, with the last rating", events.filter(again)[LINE])
    return Dataset(
        services=services + [Service(item) for item in unlisted],
        listed=len(listed),
        users=users.to_list(),
        events=events.drop(LINE).sort("time", maintain_order=True),
        friends=pl.DataFrame([rows_of(friends[column], users) for column in ("user", "friend")]),
        groups=_groups(tables.get("users"), users, reading),
        triples=_triples(tables.get("triples"), tables.get("links"), reading),
        timezone=timezone,
        columns=reading.columns,
        notes=reading.notes,
    )


def rows_of(ids: pl.Series, known: pl.Series) -> pl.Series:
    """Each id's position among the known ones, or null."""
    places = pl.LazyFrame({"id": known}).with_row_index("row")
    found = pl.LazyFrame({"id": ids.cast(pl.String)}).join(places, "id", "left", maintain_order="left")
    return found.collect()["row"].cast(pl.Int32).alias(ids.name)


def _select(table: Table, reading: Reading) -> pl.DataFrame:
    table = columns.with_ids(table, reading)
    for header, use in [*((header, ours) for ours, header in table.found.items()), *((h, "") for h in table.others)]:
        reading.use(table.name, header, use or "left out: not used")
    return table.frame.select(LINE, **{ours: table.frame[header] for ours, header in table.found.items()})


def _friends(table: Table | None, logged: pl.Series, reading: Reading) -> pl.DataFrame:
    """Pairs of ids. Someone with no row in the log can still be told what their friends use."""
    if table is None:
        return pl.DataFrame(schema={"user": pl.String, "friend": pl.String})
    friend = pl.col("friend")
    listed = friend.str.replace_all(f"[;{JOINT}]", "|").str.strip_chars("|").str.split("|")
    ids = pl.when(friend.is_in(logged.implode())).then(pl.concat_list(friend)).otherwise(listed)
    frame = _select(table, reading).with_columns(friend=ids).explode("friend")
    strangers = frame.filter(~pl.all_horizontal(pl.col("user", "friend").is_in(logged.implode())))
    reading.note(table.name, "names a user with no row in the log", strangers[LINE].unique(maintain_order=True))
    return frame.drop(LINE).unique(maintain_order=True)


def _groups(table: Table | None, users: pl.Series, reading: Reading) -> pl.DataFrame:
    frame = _select(table, reading) if table else pl.DataFrame()
    if table is None or "group" not in frame:
        return pl.DataFrame(schema={"user": pl.Int32, "group": pl.String})
    lists = columns.lists(table, table.found["group"], reading)
    groups = pl.Series("group", [lists.get(cell, ()) for cell in frame["group"]], pl.List(pl.String))
    frame = frame.with_columns(groups, rows_of(frame["user"], users))
    reading.note(table.name, "left out: a user with no row in the log", frame[LINE].filter(frame["user"].is_null()))
    return frame.select("user", "group").explode("group").drop_nulls().unique(maintain_order=True)


def _triples(table: Table | None, links: Table | None, reading: Reading) -> pl.DataFrame:
    if table is None:
        return pl.DataFrame(schema=dict.fromkeys(headers.TRIPLES.required, pl.String))
    frame = _select(table, reading)
    if links:  # RecBole numbers entities apart from items
        items = dict(_select(links, reading).select("entity", "item").iter_rows())
        frame = frame.with_columns(
            pl.col(end).replace_strict(items, default="entity:" + pl.col(end)) for end in ("head", "tail")
        )
    first = pl.struct(*headers.TRIPLES.required).is_first_distinct()
    reading.note(table.name, "a triple again: it counts once", frame.filter(~first)[LINE])
    return frame.filter(first).select(*headers.TRIPLES.required)
