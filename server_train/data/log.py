"""The usage log's table to typed events."""

import re

import polars as pl

from server_train.data import columns, values
from server_train.data.headers import CATALOGUE
from server_train.data.reading import Reading
from server_train.data.tables import LINE, SHORT, Table

CONTEXT = "context:"  # starts the name of each context column of the events
_FEW_RATINGS = 5  # among fewer, none can be told to be stray
_ABOUT_ITEM = [name for name in CATALOGUE.spellings if name not in ("item", "rating")]


def read_log(table: Table, timezone: str, reading: Reading) -> pl.DataFrame:
    """Columns `user`, `item`, `rating`, `time`, LINE and the contexts."""
    frame, found, about = table.frame, table.found, _about_items(table)
    for ours, header in found.items():
        use = f"the item's {ours}, if there is no catalogue" if ours in about else "left out: it is not the item's own"
        reading.use(table.name, header, use if ours in _ABOUT_ITEM else ours)
    reading.note(
        table.name, "fewer cells than the header: the last ones are taken as empty", frame[LINE].filter(frame[SHORT])
    )
    events = frame.select(LINE, user=frame[found["user"]], item=frame[found["item"]])
    events = events.with_columns(rating=pl.lit(None, pl.Float32), time=pl.lit(None, pl.Datetime("ms", timezone)))
    if "rating" in found:
        numbers, _ = columns.parse(table, found["rating"], values.number, reading)
        ratings = frame[found["rating"]].replace_strict(numbers, default=None).cast(pl.Float32)
        events = events.with_columns(rating=_on_scale(ratings, table, reading))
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
    return events


def rating_scale(ratings: pl.Series) -> int | None:
    """The smallest scale that fits all but a few stray ratings. Numbers that fit none are counts, not ratings."""
    given = ratings.drop_nulls()
    strays = max(len(given) // 100, len(given) >= _FEW_RATINGS)
    fits = [scale for scale in (1, 5, 10) if (given > scale).sum() <= strays * (scale > 1)]
    return None if given.is_empty() else fits[0] if fits else 100 if given.max() == 100 else None


def _on_scale(ratings: pl.Series, table: Table, reading: Reading) -> pl.Series:
    scale = rating_scale(ratings)
    if scale is None:
        if ratings.count():
            reading.remark(table.name, "its ratings fit no scale, so they count as uses and not as opinions")
        return ratings
    stray = (ratings > scale).fill_null(False)
    reading.note(table.name, f"rating taken as empty: above the scale of {scale}", table.frame[LINE].filter(stray))
    if low := (ratings <= scale / 5).sum():
        what = f"ratings are out of {scale}; by default the {low:,} of {scale / 5:g} or less do not count as liking"
        reading.remark(table.name, what)
    return ratings.set(stray, None)


def _about_items(log: Table) -> dict[str, str]:
    """The columns that describe the item. A `name` or `summary` that varies within one is a reviewer's, and private."""
    found = {}
    for ours in _ABOUT_ITEM:
        if ours in log.found:
            stated = log.frame.select(item=log.frame[log.found["item"]], value=log.frame[log.found[ours]]).drop_nulls()
            counts = (
                stated.group_by("item").agg(rows=pl.len(), values=pl.col("value").n_unique()).filter(pl.col("rows") > 1)
            )
            if (counts["values"] == 1).sum() > 0.9 * len(counts) or (ours == "category" and counts.is_empty()):
                found[ours] = log.found[ours]
    return found


def catalogue_in(log: Table) -> Table:
    """The catalogue that a log implies: its items, with whatever its rows agree on about them."""
    found = {"item": log.found["item"], **_about_items(log)}
    frame = log.frame[[*found.values(), LINE, SHORT]].group_by(found["item"])
    # By id: in the order of the log, a person's rare items would stand side by side in the public bundle.
    return Table(log.name, CATALOGUE, frame.agg(pl.all().drop_nulls().last()).sort(found["item"]), found)
