"""A column of dates and times, in any common spelling, to instants."""

import re
import warnings
from collections.abc import Callable
from datetime import datetime

import polars as pl
from dateutil import parser

from protocol.errors import DataError
from server_train.data.reading import ReadOptions

_EPOCH = datetime(1970, 1, 1)
_EPOCHS = (1e8, 1e19)  # seconds to nanoseconds; fewer digits are 2018 or 20180115
_SERIALS, _SERIAL_OF_EPOCH = (20_000, 80_000), 25_569  # a spreadsheet's own count of days, from 1954 to 2119
_CLOCK = r"(?i)^(?<day>.*?\d),?(?:\s+at\s+|T|\s+)(?<clock>\d{1,2}:\d{2}(?::\d{2})?)(?:[.,]\d+)?(?<rest>.*)$"
_COMPACT = r"^((?:19|20)\d\d[01]\d[0-3]\d)T?([0-2]\d)([0-5]\d)([0-5]\d)?$"  # 20200113103000 is no epoch
_NUMERIC = re.compile(r"(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(?:\d{2}|\d{4})")


def instants(cells: pl.Series, timezone: str, options: ReadOptions, where: Callable[[str], str]) -> pl.Series:
    """Times in `timezone`, null where a cell is empty or unreadable. A time with no offset is in that zone.

    Days and times of day are parsed apart, once each, because a long log has few distinct ones of either.
    `where` names the file and line of a cell that starts with the given text.
    """
    split = _split(cells)
    days, clocks = (split[name].drop_nulls().unique().to_list() for name in ("day", "clock"))
    day_first, times = _day_first(days, options, where), [_clock(one) for one in clocks]

    def parsed(name: str, texts: list[str], values: list[int | None]) -> pl.Expr:
        return pl.col(name).cast(pl.String).replace_strict(texts, values, default=None).cast(pl.Int64)

    number = pl.col("number")
    written = parsed("day", days, [_day(one, day_first) for one in days]) + parsed(
        "clock", clocks, [one[0] for one in times]
    )
    serial = ((number - _SERIAL_OF_EPOCH) * 86400).round().cast(pl.Int64, strict=False)
    unit = pl.when(number < 1e11).then(1).when(number < 1e14).then(1e3).when(number < 1e17).then(1e6).otherwise(1e9)
    wall = pl.when(number.is_between(*_SERIALS)).then(serial).otherwise(written)
    utc = pl.col("wall") - parsed("clock", clocks, [one[1] for one in times])
    utc = pl.when(number.is_between(*_EPOCHS)).then((number / unit).cast(pl.Int64, strict=False)).otherwise(utc)

    def local(shift: int) -> pl.Expr:
        naive = ((pl.col("wall") + shift) * 1000).cast(pl.Datetime("ms"))
        return naive.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null")

    stated = (utc * 1000).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(timezone)
    found = pl.coalesce(stated, local(0), local(3600))  # the last is for the hour that a clock skips
    return split.lazy().with_columns(wall=wall).select(found).collect(engine="streaming").to_series()


def _split(cells: pl.Series) -> pl.DataFrame:
    """Each cell as a number, or as a day and a time of day. Streamed, so that a long log's text is not held again."""
    cell, number, parts = pl.col("cell"), pl.col("number"), pl.col("parts").struct
    text = pl.when(number.is_between(*_EPOCHS) | number.is_between(*_SERIALS)).then(None).otherwise(cell)
    return (
        pl.LazyFrame({"cell": cells})
        .select(cell=cell.str.replace(_COMPACT, "${1}T${2}:${3}:${4}").str.strip_suffix(":"))
        .with_columns(number=cell.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False))
        .with_columns(cell=text, parts=text.str.extract_groups(_CLOCK))
        .select(
            number,
            day=parts.field("day").fill_null(cell).cast(pl.Categorical),
            clock=(parts.field("clock") + parts.field("rest")).fill_null("0:00").cast(pl.Categorical),
        )
        .collect(engine="streaming")
    )


def _day_first(days: list[str], options: ReadOptions, where: Callable[[str], str]) -> bool:
    if options.dates:
        return options.dates == "dmy"
    found = sorted((day, int(m[1]), m[2], int(m[3])) for day in days if (m := _NUMERIC.fullmatch(day)))
    day_first = [day for day, first, _, second in found if second <= 12 < first <= 31]
    month_first = [day for day, first, _, second in found if first <= 12 < second <= 31]
    unsure = [day for day, first, mark, second in found if first != second and max(first, second) <= 12 and mark != "."]
    if day_first and month_first:
        raise DataError(
            f'{where(day_first[0])}: "{day_first[0]}" has the day first, but "{month_first[0]}" has the month first. '
            "Write all dates one way, such as 2020-04-03."
        )
    if unsure and not day_first and not month_first:
        raise DataError(
            f'{where(unsure[0])}: "{unsure[0]}" can have the day or the month first, and no other date shows which. '
            "Pass --dates dmy or --dates mdy."
        )
    return not month_first


def _day(text: str, day_first: bool) -> int | None:
    if len(text) > 60 or not (_NUMERIC.fullmatch(text) or re.search(r"\d{4}|\d[ -]\w{3}[ -]\d", text)):
        return None  # the parser would make a date of "5" or "may"
    if text.isdecimal() and len(text) not in (4, 8):
        return None
    try:
        day_first = day_first and bool(_NUMERIC.fullmatch(text))
        found = parser.parse(text, default=_EPOCH, dayfirst=day_first, ignoretz=True)
    except (ValueError, ArithmeticError):
        return None
    return int((found - _EPOCH).total_seconds()) if 1800 <= found.year <= 9998 else None


def _clock(text: str) -> tuple[int | None, int | None]:
    """Seconds since midnight, and the offset from UTC if the text has one."""
    if plain := re.fullmatch(r"([01]\d|2[0-3]):([0-5]\d):([0-5]\d)(Z?)", text):  # nearly all of a log's 86,400
        return int(plain[1]) * 3600 + int(plain[2]) * 60 + int(plain[3]), 0 if plain[4] else None
    try:
        with warnings.catch_warnings(action="error"):  # a zone name that the parser does not know
            found = parser.parse(re.sub(r"(?:GMT|UTC)(?=[+-])", "", text[:60]), default=_EPOCH)
        offset = found.utcoffset()
    except (ValueError, ArithmeticError, Warning):
        return None, None
    return found.hour * 3600 + found.minute * 60 + found.second, None if offset is None else int(offset.total_seconds())
