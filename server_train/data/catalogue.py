"""A catalogue table to SDs."""

import re
from collections.abc import Callable
from typing import Any

import msgspec
import opening_hours
import polars as pl
from dateutil.relativedelta import relativedelta

from protocol.service import Qos, Readings, Service
from protocol.words import plain_text
from server_train import zones
from server_train.data import columns, values
from server_train.data.headers import key
from server_train.data.reading import Reading
from server_train.data.records import ATTRIBUTE
from server_train.data.tables import LINE, SHORT, Table

_LISTS = {  # and their separators: a provider's name may hold a comma or a semicolon
    "provider": "|",
    **dict.fromkeys(("tags", "interactive_elements", "networks", "platforms", "languages", "packages"), "|;,"),
    "category": "|;",
}
_FRACTIONS = ("rating", "latitude", "longitude", "availability")  # never in the thousands
_AMOUNTS = ("price", "radius_km", "min_bandwidth_kbps", "latency_ms", "bid")
_COUNTS = {"installs": values.COUNTS, "size": values.BYTES, "min_age": values.COUNTS}
_TYPES = {field.name: field.type for struct in (Service, Qos) for field in msgspec.structs.fields(struct)}


def read_catalogue(table: Table, reading: Reading) -> tuple[list[Service], str]:
    """One SD for each distinct item, in the file's order, and the deployment's time zone."""
    table = columns.with_ids(table, reading)
    frame, found = table.frame, dict(table.found)
    if "title" not in found and re.fullmatch("app|service|.*title|(app|service|item)?name", key(found["item"])):
        found["title"] = found["item"]
    for ours, header in found.items():
        reading.use(table.name, header, ours)

    fields: dict[str, list[Any]] = {"item": frame[found.pop("item")].to_list()}
    unreadable = pl.Series([False] * len(frame), dtype=pl.Boolean)
    dated = {name: found.pop(name) for name in ("updated", "valid_until") if name in found}
    for name, header in found.items():
        if name in _LISTS:
            good: dict[str, Any] = _collapse(columns.lists(table, header, reading, _LISTS[name]))
        else:
            good, bad = columns.parse(table, header, _reader(name, table, reading), reading)
            unreadable |= frame[header].is_in(bad).fill_null(False)
        fields[name] = [good.get(cell) for cell in frame[header]]
    if "description" in found:
        addressed = frame[LINE].filter(frame[found["description"]].str.contains(columns.EMAIL))
        reading.note(table.name, "e-mail address removed from the description", addressed)
    _settle_places(table, fields, reading)
    timezone = reading.options.timezone or zones.commonest(fields["timezone"])
    fields |= {name: _dates(name, table, timezone, reading) for name in dated}
    attributes = _attributes(table, reading)

    shifted = frame[SHORT] & unreadable
    what = "left out: too few cells, and they look shifted"
    names = frame[table.found["item"]].filter(shifted)
    reading.note(table.name, what, frame[LINE].filter(shifted), next(iter(names), None))
    services: dict[str, Service] = {}
    repeats = []
    for row in (~shifted).arg_true():
        one = {name: cells[row] for name, cells in fields.items() if cells[row] is not None}
        qos = {name: one.pop(name) for name in Qos.__struct_fields__ if name in one}
        related = {name: cells[row] for name, cells in attributes.items() if cells[row]}
        if one["item"] in services:
            repeats.append(row)
        services[one["item"]] = Service(**one, qos=Qos(**qos) if qos else None, attributes=related or None)
    example = fields["item"][repeats[0]] if repeats else None
    reading.note(table.name, "an item again: its last row counts", frame[LINE].gather(repeats), example)
    return list(services.values()), timezone


def _collapse(lists: dict[str, tuple[str, ...]]) -> dict[str, str | tuple[str, ...]]:
    return {cell: found[0] if len(found) == 1 else found for cell, found in lists.items() if found}


def _reader(name: str, table: Table, reading: Reading) -> Callable[[str], Any]:
    """The parser of one field's cells. The SD's own type has the last word on range and length."""
    mark = None
    if name in _AMOUNTS:
        numeric = [table.found[other] for other in (*_FRACTIONS, *_AMOUNTS, *_COUNTS) if other in table.found]
        mark = columns.decimal_mark(table, table.found[name], numeric, reading)

    def typed(cell: str) -> object:
        if name in _AMOUNTS or name in _FRACTIONS:
            return values.number(cell, mark, money=name in ("price", "bid"))
        if name in _COUNTS:
            return round(values.number(cell, units=_COUNTS[name]))
        if name in ("ads", "available"):
            return values.flag(cell)
        if name == "timezone":
            return zones.named(cell)
        if name == "country":
            return cell.upper() if len(cell) == 2 else cell
        if name != "title" and values.is_blank(cell):
            return None
        if name != "description":
            return cell
        text = plain_text(cell)
        return (re.sub(columns.EMAIL, "", text) if "@" in text else text) or None

    def read(cell: str) -> Any:
        try:
            if name == "live":
                return msgspec.json.decode(cell, type=Readings)
            return msgspec.convert(typed(cell), _TYPES[name])
        except msgspec.DecodeError as error:
            raise ValueError(f"out of range ({error})") from error

    return read


def _settle_places(table: Table, fields: dict[str, list[Any]], reading: Reading) -> None:
    """Pair the coordinates, find each place's time zone and holidays, and name the hours that do not parse."""
    lines = table.frame[LINE]
    latitudes, longitudes, stated, hours = (
        fields.setdefault(name, [None] * len(lines)) for name in ("latitude", "longitude", "timezone", "opening_hours")
    )
    halves = [row for row in range(len(lines)) if (latitudes[row] is None) != (longitudes[row] is None)]
    reading.note(table.name, "no position: it has only one of latitude and longitude", lines.gather(halves))
    for row in halves:
        latitudes[row] = longitudes[row] = None
    fields["timezone"] = [zone or zones.at(*place) for zone, *place in zip(stated, latitudes, longitudes, strict=True)]
    countries = zip(fields.get("country", [None] * len(lines)), hours, fields["timezone"], strict=True)
    fields["country"] = [country or zones.holiday_country(text, zone) for country, text, zone in countries]
    broken = {text for text in set(hours) if text and not opening_hours.validate(text)}
    rows = [row for row, text in enumerate(hours) if text in broken]
    what = "opening hours do not parse, and count as unknown"
    reading.note(table.name, what, lines.gather(rows), hours[rows[0]] if rows else None)


def _dates(name: str, table: Table, timezone: str, reading: Reading) -> list[Any]:
    cells = table.frame[table.found[name]]
    if name == "updated":  # a day, which no zone should move
        return columns.times(table, cells.name, "UTC", reading).dt.date().to_list()
    # A service that is valid until a day, a month or a year lasts through it.
    spans = {
        r"\d{4}": "years",
        r"\d{4}[-/]\d\d?|[^\W\d]+ \d{4}": "months",
        r"(?i)(?!.*(:|\d ?[ap]m)|\d{9}|\d{5}[.,]).*": "days",
    }
    units = [next((unit for form, unit in spans.items() if re.fullmatch(form, cell or "")), None) for cell in cells]
    found = zip(columns.times(table, cells.name, timezone, reading), units, strict=True)
    return [end + relativedelta(**{unit: 1}) if end and unit else end for end, unit in found]


def _attributes(table: Table, reading: Reading) -> dict[str, list[Any]]:
    related = {}
    for header in table.others:
        harm = columns.harm(table.frame[header])
        reading.use(table.name, header, f"left out: {harm}" if harm else "relation")
        if not harm:
            name = header.removeprefix(ATTRIBUTE)
            if name == header:
                name = re.sub(r"[\s_-]+", "_", re.sub(r":(token|float)(_seq)?$", "", header).casefold())
            good = _collapse(columns.lists(table, header, reading))
            related[name] = [good.get(cell) for cell in table.frame[header]]
    return related
