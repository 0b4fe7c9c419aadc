"""Typed and nested records (JSON, F-Droid's index, Parquet, spreadsheets) to flat text cells."""

import json
from collections.abc import Iterator
from datetime import date, time
from decimal import Decimal
from typing import Any, TextIO

import polars as pl

from protocol import limits
from protocol.errors import DataError

JOINT = "\x1f"  # follows each value of a list that came ready split
ATTRIBUTE = "attributes."  # starts the header of a column that an SD itself calls an attribute


def cell_text(value: object) -> str:
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        value = value.tolist()
    if value is None or value != value:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 2**53:
            return str(int(value))
        # Three decimals would look like a group of thousands to the number reader.
        return f"{value}0" if len(repr(value).partition(".")[2]) == 3 else repr(value)
    if isinstance(value, list):
        return "".join(cell_text(part) + JOINT for part in value)
    if isinstance(value, date | time):
        return value.isoformat()
    return json.dumps(value, default=str) if isinstance(value, dict) else str(value)


def polars_frame(frame: Any) -> pl.DataFrame:
    """A pandas frame may keep its ids in a named index, and mix types within a column."""
    if hasattr(frame, "reset_index"):
        frame = frame.reset_index() if any(frame.index.names) else frame.copy(deep=False)
        for name in frame.columns[frame.dtypes == "object"]:
            frame[name] = frame[name].map(cell_text, na_action="ignore")
    return pl.DataFrame(frame)


def text_frame(frame: pl.DataFrame) -> pl.DataFrame:
    def text(column: pl.Series) -> pl.Series:
        if column.dtype.is_float() or column.dtype.is_decimal():
            distinct = column.drop_nulls().unique()
            spelled = [cell_text(float(Decimal(one))) for one in distinct.cast(pl.String)]
            return column.replace_strict(distinct, spelled, default=None, return_dtype=pl.String)
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration, pl.Binary):
            return pl.Series(column.name, [cell_text(value) for value in column.to_list()], pl.String)
        return column.cast(pl.String)

    return pl.DataFrame([text(column) for column in frame])


def json_frame(name: str, text: TextIO, line_column: str) -> pl.DataFrame:
    """JSON Lines, a JSON list of records, or F-Droid's `index-v1.json`."""
    cells: dict[str, tuple[list[int], list[str]]] = {}
    spellings: dict[str, str] = {}
    lines: list[int] = []
    for line, record in _records(name, text.read().lstrip("\ufeff")):
        for field, value in _flatten(record):
            rows, values = cells.setdefault(spellings.setdefault(field.casefold(), field), ([], []))
            rows.append(len(lines))
            values.append(cell_text(value).encode(errors="replace").decode())
        lines.append(line)
        if len(cells) > limits.COLUMNS:
            raise DataError(f"{name}, line {line}: more than {limits.COLUMNS:,} different fields, which is the limit.")
    if not lines:
        raise DataError(f"{name} is empty. It needs at least one record.")
    columns = [
        pl.repeat(None, len(lines), dtype=pl.String, eager=True).alias(field).scatter(rows, values)
        for field, (rows, values) in cells.items()
    ]
    return pl.DataFrame([*columns, pl.Series(line_column, lines, pl.UInt32)])


def _records(name: str, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """JSON values that follow one another. The records inside one value are numbered from 1."""
    decoder, at, line = json.JSONDecoder(), 0, 1
    while True:
        start = json.decoder.WHITESPACE.match(text, at).end()  # type: ignore[attr-defined]
        if start == len(text):
            return
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too deep or too long a value")
            raise DataError(f"{name}, line {getattr(error, 'lineno', line)}: not JSON ({cause}).") from error
        if isinstance(value, dict) and isinstance(value.get("apps"), list) and "repo" in value:
            try:
                value = [_fdroid_app(app, value.get("packages", {})) for app in value["apps"]]
            except (AttributeError, TypeError, LookupError) as error:
                raise DataError(f"{name} is not laid out like F-Droid's index-v1.json.") from error
        for number, record in enumerate(value, 1) if isinstance(value, list) else [(line, value)]:
            if not isinstance(record, dict):
                raise DataError(f'{name}, line {number}: expected a record like {{"item": "a"}}.')
            yield number, record
        line += text.count("\n", start, at)


def _flatten(record: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for field, value in record.items():
        if field.casefold() in ("attributes", "qos") and isinstance(value, dict):
            yield from ((f"{field.casefold()}.{inner}", part) for inner, part in value.items())
        else:
            yield field, value


def _fdroid_app(app: dict[str, Any], packages: dict[str, Any]) -> dict[str, Any]:
    """Newer indexes keep an app's texts under `localized` alone."""
    localized = app.get("localized", {})
    languages = sorted(localized, key=lambda code: (code != "en-US", not code.startswith("en")))
    texts = [app, *(localized[code] for code in languages)]

    def first(field: str) -> Any:
        return next((one[field] for one in texts if one.get(field)), None)

    return {
        **{field: app.get(field) for field in ("packageName", "categories", "authorName", "lastUpdated", "webSite")},
        "name": first("name"),
        "description": first("description") or first("summary"),
        "ads": "Ads" in app.get("antiFeatures", ()),
        "size": (packages.get(app.get("packageName", "")) or [{}])[0].get("size"),
        f"{ATTRIBUTE}license": app.get("license"),
    }
