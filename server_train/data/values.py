"""Cells as app stores and spreadsheets write them, to numbers, flags and lists. A bad cell raises ValueError."""

import ast
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

from server_train.data.records import JOINT

BLANKS = frozenset(("", "nan", "na", "n/a", "#n/a", "null", "none", "nat", "-", "–", "—", "\\n", "varies with device"))

_NUMBER = re.compile(
    r"(?P<before>[^\d.,+-]*?)\s*(?P<sign>[+-]?)(?P<digits>[.,]?\d(?:[\d.,]|[ '’](?=\d{3}(?!\d)))*)"
    r"(?P<power>e[+-]?\d{1,2})?\s*(?P<after>[^\d]*?)\s*\+?"
)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:(\D)\d{2,3}(?=\1\d))*\D\d{3}")  # also India's 1,00,000
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_CURRENCY = re.compile(r"(?:[a-z]{0,2}[$¢-¥₠-₿]|usd|eur|gbp|inr|jpy|cny|chf|cad|aud|brl|[sdn][eko]k|pln|rs|kr|zł)?")
_THOUSANDS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
COUNTS = {**_THOUSANDS, "b": 10**9}
BYTES = {
    **_THOUSANDS,
    **{f"{prefix}b": factor for prefix, factor in _THOUSANDS.items()},
    "kib": 2**10,
    "mib": 2**20,
    "gib": 2**30,
    "bytes": 1,
}
_FLAGS = {
    **dict.fromkeys(("true", "yes", "y", "t", "1", "1.0", "wahr", "vrai", "ja", "oui"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0", "0.0", "falsch", "faux", "nein", "non"), False),
}


def is_blank(cell: str | None) -> bool:
    return cell is None or cell.casefold() in BLANKS


def _parts(cell: str) -> re.Match[str] | None:
    return _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell[:100]).casefold().replace("−", "-").lstrip("'"))


def is_ambiguous(cell: str) -> bool:
    """1,234 and 1.234 can each be a little over one, or over a thousand."""
    parts = _parts(cell)
    return bool(parts and _EITHER.fullmatch(parts["digits"]))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that the cells prove."""
    proven = set()
    for parts in filter(None, map(_parts, cells)):
        marks = re.findall("[.,]", parts["digits"])
        if marks and not _EITHER.fullmatch(parts["digits"]):
            proven.add(marks[-1] if marks.count(marks[-1]) == 1 else ".,".replace(marks[-1], ""))
    return proven


def number(cell: str, mark: str | None = None, units: dict[str, int] | None = None, money: bool = False) -> float:
    """`mark` settles an ambiguous cell. Without it, a bare count (`units`) is whole and all else is a fraction."""
    if money and cell.casefold() in ("free", "gratis", "gratuit", "kostenlos"):
        return 0.0
    parts = _parts(cell)
    if parts is None:
        raise ValueError("not a number")
    unit = parts["before"] + parts["after"]
    if not (_CURRENCY.fullmatch(unit) if money else not parts["before"] and unit in (units or ("", "%", "°"))):
        raise ValueError("not a number")
    digits = parts["digits"]
    if _EITHER.fullmatch(digits):
        mark = "" if units and not unit and not parts["power"] else mark or digits[-4]
    else:
        mark = next(iter(decimal_marks([digits])), "")
    whole, _, fraction = digits.partition(mark) if mark else (digits, "", "")
    if not ((whole or "0").isdecimal() or _GROUPED.fullmatch(whole)) or not (fraction or "0").isdecimal():
        raise ValueError("not a number")
    value = Decimal(f"{parts['sign']}0{re.sub('[^0-9]', '', whole)}.{fraction}0{parts['power'] or ''}")
    return float(value / 100 if unit == "%" else value * (units or {}).get(unit, 1))


def flag(cell: str) -> bool:
    if cell.casefold() not in _FLAGS:
        raise ValueError("not yes or no")
    return _FLAGS[cell.casefold()]


def values(cell: str, separators: str = "|;") -> tuple[str, ...]:
    """`a|b`, `a;b`, or `['a', 'b']` as a data frame saves a list."""
    parts: list[object] = list(cell.split(JOINT) if JOINT in cell else re.split(f"[{separators}]", cell))
    if re.fullmatch(r"\[\s*(?:[\"'].*[\"']\s*)?\]", cell, re.DOTALL):
        try:
            parts = list(ast.literal_eval(cell))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
            raise ValueError("not a list") from error
    return tuple(dict.fromkeys(text for part in parts if not is_blank(text := str(part).strip())))
