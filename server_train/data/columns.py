"""Whole columns of a table to typed values, with every unreadable cell named."""

import re
from collections.abc import Callable
from typing import TypeVar

import polars as pl

from protocol import limits
from protocol.errors import DataError
from server_train.data import dates, values
from server_train.data.headers import key
from server_train.data.reading import Reading
from server_train.data.records import ATTRIBUTE, JOINT
from server_train.data.tables import LINE, SHORT, Table

T = TypeVar("T")

_CONTACT = re.compile(r"e?mail|address|street|phone|^(tel|fax|contact|ip|password|token|secret)$")
_LINK = r"(?i)\b(https?|ftp)://|^www\."
EMAIL = r"[A-Za-z0-9_.+-]{1,64}@[A-Za-z0-9-]{1,63}(?:\.[A-Za-z0-9-]{1,63}){1,4}"
_FEW = 10  # rows; in fewer, values that never repeat say nothing about a column


def where(table: Table, header: str, start: str) -> str:
    return f"{table.name}, line {table.frame.filter(table.frame[header].str.starts_with(start))[LINE][0]}"


def _without_total(table: Table, reading: Reading) -> pl.DataFrame:
    """A spreadsheet's last row may add up the others: its first cell says so, and it has numbers but no other text."""
    first, *rest = table.frame.drop(LINE, SHORT).row(-1) if len(table.frame) > 1 else [None]
    filled = [cell for cell in rest if cell]
    if (
        not re.fullmatch(r"(?i)(grand )?(totals?|sum):?", first or "")
        or not filled
        or re.search(r"[^\W\d]", "".join(filled))
    ):
        return table.frame
    reading.note(table.name, "left out: a row of totals", table.frame[LINE].tail(1))
    return table.frame.head(-1)


def with_ids(table: Table, reading: Reading) -> Table:
    """The rows whose required cells are usable ids."""
    frame = _without_total(table, reading)
    for name in table.layout.required:
        cells = frame[table.found[name]]
        if (rounded := cells.str.contains(r"^\d[.,]\d+[eE]\+(1[1-9]|2\d)$")).any():
            raise DataError(
                f'{table.name}, line {frame[LINE].filter(rounded)[0]}: {name} "{cells.filter(rounded)[0]}" is a long '
                "id that a spreadsheet has rounded. Export the file again with that column as text."
            )
        reading.note(table.name, f"left out: no {name}", frame[LINE].filter(cells.is_null()))
        bad = cells.str.contains(r"[\x00-\x1f\x7f]") | (cells.str.len_chars() > limits.ID_CHARS)
        what = f"left out: {name} has a control character, or over {limits.ID_CHARS} characters"
        reading.note(table.name, what, frame[LINE].filter(bad))
        frame = frame.filter(~bad)
    return Table(table.name, table.layout, frame, table.found)


def parse(table: Table, header: str, read: Callable[[str], T], reading: Reading) -> tuple[dict[str, T], list[str]]:
    """Each distinct cell's value, and the cells that cannot be read."""
    good: dict[str, T] = {}
    bad: dict[str, list[str]] = {}
    for cell in table.frame[header].drop_nulls().unique(maintain_order=True):
        try:
            good[cell] = read(cell)
        except ValueError as error:
            if not values.is_blank(cell):
                bad.setdefault(str(error), []).append(cell)
    for cause, cells in bad.items():
        lines = table.frame[LINE].filter(table.frame[header].is_in(cells))
        reading.note(table.name, f"{header} taken as empty: {cause}", lines, cells[0])
    return good, [cell for cells in bad.values() for cell in cells]


def decimal_mark(table: Table, header: str, numeric: list[str], reading: Reading) -> str | None:
    """The mark that reads a column's `1,234`: the option's, the column's own, or that of the `numeric` columns."""
    cells = table.frame[header].drop_nulls().unique(maintain_order=True)
    unsure = next(filter(values.is_ambiguous, cells), None)
    if unsure is None or reading.options.decimal:
        return reading.options.decimal
    marks = values.decimal_marks(cells) or values.decimal_marks(
        cell for other in numeric for cell in table.frame[other].drop_nulls().unique()
    )
    if len(marks) != 1:
        raise DataError(
            f'{where(table, header, unsure)}: {header} "{unsure}" can be a fraction or thousands, and no other '
            'number shows which. Pass --decimal "." or --decimal ",".'
        )
    return marks.pop()


def times(table: Table, header: str, timezone: str, reading: Reading) -> pl.Series:
    cells = table.frame[header]
    found = dates.instants(cells, timezone, reading.options, lambda start: where(table, header, start))
    bad = table.frame.filter(found.is_null() & cells.is_not_null())
    bad = bad.filter(~bad[header].str.to_lowercase().is_in(list(values.BLANKS)))
    reading.note(table.name, f"{header} taken as empty: not a date", bad[LINE], next(iter(bad[header]), None))
    return found


def lists(table: Table, header: str, reading: Reading, separators: str = "|;") -> dict[str, tuple[str, ...]]:
    def read(cell: str) -> tuple[str, ...]:
        found = values.values(cell, separators)
        if len(found) > limits.LIST_LENGTH:
            raise DataError(
                f"{where(table, header, cell)}: {header} lists {len(found):,} values, "
                f"over the limit of {limits.LIST_LENGTH:,}. Shorten it, or pass --ignore."
            )
        if any(len(one) > limits.VALUE_CHARS for one in found):
            raise ValueError(f"a value of over {limits.VALUE_CHARS:,} characters")
        return found

    return parse(table, header, read, reading)[0]


def harm(cells: pl.Series) -> str | None:
    """Why a column that we do not know must not become a relation or a context, if it must not."""
    name, cells = cells.name, cells.drop_nulls()
    distinct = cells.unique()
    if cells.is_empty():
        return "it is empty"
    if re.fullmatch(r"\(column \d+\)|Unnamed: \d+", name):
        return "it has no header"
    if distinct.str.contains(EMAIL).any():
        return "it holds e-mail addresses"
    if cells.str.contains(_LINK).sum() > len(cells) / 10:
        return "it holds URLs"
    if _CONTACT.search(key(name)):
        return "it looks like contact details"
    if name.startswith(ATTRIBUTE):
        return None
    parts = cells if len(cells) > 10**6 else cells.str.replace_all(f"[;{JOINT}]", "|").str.split("|").explode()
    parts = parts.filter(parts != "")
    if parts.str.len_chars().sum() > 100 * len(parts):
        return "it is free text"
    if len(cells) >= _FEW and parts.n_unique() > 0.9 * len(parts):
        return "nearly every row has a value of its own"
    if len(distinct) > max(100, len(cells) / 4) and distinct.str.contains(r"^[\d., ]+$").all():
        return "it is a measurement, with a value of its own in most rows"
    return None
