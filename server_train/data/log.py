"""The usage log's table to typed events."""

import re

import polars as pl

from server_train.data import columns, values
from server_train.data.headers import CATALOGUE
from server_train.data.reading import Reading
from server_train.data.tables import LINE, SHORT, Table

CONTEXT = "context:"  # starts the name of each context column of the events
_ABOUT_ITEM = [name for name in CATALOGUE.spellings if name not in ("item", "rating")]


def read_log(table: Table, timezone: str, reading: Reading) -> pl.DataFrame:
    """Columns `user`, `item`, `rating`, `time`, LINE and the contexts, in the order of time."""
    table = columns.with_ids(table, reading)
    frame, found = table.frame, table.found
    for ours, header in found.items():
        reading.use(table.name, header, f"the item's {ours}, if there is no catalogue" if ours in _ABOUT_ITEM else ours)
    events = frame.select(LINE, user=frame[found["user"]], item=frame[found["item"]])
    events = events.with_columns(rating=pl.lit(None, pl.Float32), time=pl.lit(None, pl.Datetime("ms", timezone)))
    if "rating" in found:
        ratings, _ = columns.parse(table, found["rating"], values.number, reading)
        cells = frame[found["rating"]]
        events = events.with_columns(rating=cells.replace_strict(ratings, default=None).cast(pl.Float32))
    if "timestamp" in found:
        stamps = frame[found["timestamp"]]
        if "clock" in found:
            stamps += (" " + frame[found["clock"]]).fill_null("")
        stamped = Table(table.name, table.layout, frame.with_columns(stamps), found)
        events = events.with_columns(time=columns.times(stamped, stamps.name, timezone, reading))
    for header in table.others:
        harm = columns.harm(frame[header])
        reading.use(table.name, header, f"left out: {harm}" if harm else "context")
        if not harm:
            name = re.sub(r"[\s_=-]+", "_", re.sub(r":(token|float)(_seq)?$", "", header).casefold())
            cells = frame[header].str.normalize("NFKC").str.to_lowercase()
            events = events.with_columns(cells.replace(list(values.BLANKS), None).alias(CONTEXT + name))
    return events if events["time"].is_null().all() else events.sort("time", maintain_order=True)


def catalogue_in(log: Table) -> Table:
    """The catalogue that a log implies: its items, with whatever its rows say about them."""
    found = {ours: header for ours, header in log.found.items() if ours == "item" or ours in _ABOUT_ITEM}
    frame = log.frame[[*found.values(), LINE, SHORT]].group_by(found["item"])
    # By id: in the order of the log, a person's rare items would stand side by side in the public bundle.
    return Table(log.name, CATALOGUE, frame.agg(pl.all().drop_nulls().last()).sort(found["item"]), found)
