"""Finding a dataset's tables, in a folder or in one file."""

import re
from pathlib import Path

from protocol.errors import DataError
from protocol.folders import MANIFEST
from server_train.data import headers
from server_train.data.reading import Reading
from server_train.data.tables import SUFFIXES, Table, read_table, suffix

_LOG_NAMES = r"(interactions|ratings|events|log)\.\w+|.+\.inter"
_NAMES = [
    (headers.CATALOGUE, r"(items|catalogue|catalog|services|apps|index-v1)\.\w+|.+\.item"),
    (headers.LOG, _LOG_NAMES),
    (headers.USERS, r"users\.\w+"),
    (headers.FRIENDS, r"friends\.\w+"),
    (headers.TRIPLES, r"triples\.\w+|.+\.kg"),
    (headers.LINKS, r".+\.link"),
]


def _is_named(path: Path, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, path.name.lower().removesuffix(".gz")))


def _looks_like_a_log(path: Path, table: Table) -> bool:
    """Read as a catalogue, a log's users would become a public attribute."""
    ids, bare = table.frame[table.found["item"]], table.found.keys() <= {"item", "rating"}
    repeats = len(ids) - ids.n_unique()
    suspect = repeats > len(ids) / 2 + 1 or (bare and bool(table.others) and (repeats > 0 or "rating" in table.found))
    return _is_named(path, _LOG_NAMES) or (suspect and not _is_named(path, _NAMES[0][1]))


def find_tables(path: Path, reading: Reading) -> dict[str, Table]:
    """The tables by their layout's name. A single file is a log if it has a user column, else a catalogue."""
    if not path.exists():
        raise DataError(f"{path} does not exist. Name a dataset folder, a log file or a catalogue file.")
    if not path.is_dir():
        table = read_table(path, [headers.LOG, headers.CATALOGUE], reading)
        if table.layout is headers.CATALOGUE and _looks_like_a_log(path, table):
            raise DataError(
                f'{path.name} looks like a log, but has no "user" column. '
                f"Pass --column user=ITS_NAME, or call it items{suffix(path)}."
            )
        return {table.layout.name: table}
    files = sorted(file for file in path.iterdir() if suffix(file) in SUFFIXES and file.name[0] not in ".~")
    tables = {}
    for layout, pattern in _NAMES:
        named = [file for file in files if _is_named(file, pattern)]
        if len(named) > 1:
            raise DataError(f"{path} has both {named[0].name} and {named[1].name} as its {layout.name}. Keep one.")
        if named:
            files.remove(named[0])
            tables[layout.name] = read_table(named[0], [layout], reading)
    if not tables.keys() & {"log", "catalogue"}:
        raise DataError(f"{path} has neither interactions.csv nor items.csv. Add one, or name the file itself.")
    for file in (file for file in files if file.name != MANIFEST):
        reading.remark(file.name, "not read: no table of a dataset has this name")
    return tables
