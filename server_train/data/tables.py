"""One file, in any supported format, to a table of text cells that know their lines."""

import csv
import gzip
import io
import itertools
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import chardet
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from protocol import limits
from protocol.errors import DataError
from server_train.data import records
from server_train.data.headers import Layout, key
from server_train.data.reading import Reading

LINE = "#line"
SHORT = "#short"  # the row has fewer cells than the header
ATOMIC = (".inter", ".item", ".kg", ".link")  # RecBole's files
SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx", *ATOMIC)

_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp874", "cp932", "cp949", "gb18030"),
)
_HEADER_SEARCH = 50  # rows
_BATCH_CELLS = 40_000  # small enough to stay in the processor's cache

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    name: str
    layout: Layout
    frame: pl.DataFrame  # text cells under the file's own headers, null where empty; and LINE, SHORT
    found: dict[str, str]  # our names -> the file's headers

    @property
    def others(self) -> list[str]:
        return [name for name in self.frame.columns if name not in (LINE, SHORT, *self.found.values())]


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_table(path: Path, layouts: Sequence[Layout], reading: Reading) -> Table:
    """Read the file as the first of `layouts` whose required columns it has."""
    try:
        data, kind = _read_bytes(path), suffix(path)
        if kind == ".parquet":
            return frame_table(path.name, pl.read_parquet(data), layouts, reading)
        if kind == ".xlsx":
            return _sheet_table(path.name, data, layouts, reading)
        text = _open_text(path.name, data, reading)
        if kind in (".json", ".jsonl", ".ndjson"):
            return _finish(path.name, records.json_frame(path.name, text, LINE), layouts, reading)
        return _text_table(path.name, text, kind in ATOMIC, layouts, reading)
    except UnicodeError as error:
        raise DataError(f"{path} is not text in one encoding. Save it as UTF-8, or pass --encoding.") from error
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, CalamineError, pl.exceptions.PolarsError) as error:
        raise DataError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


def frame_table(name: str, frame: pl.DataFrame, layouts: Sequence[Layout], reading: Reading) -> Table:
    """A typed frame, from Parquet or from a caller. Its "lines" are row numbers."""
    return _finish(name, records.text_frame(frame).with_row_index(LINE, 1), layouts, reading)


def _read_bytes(path: Path) -> bytes:
    too_large = DataError(f"{path} is over the limit of {limits.FILE_BYTES:,} bytes, unpacked. Split it.")
    if path.stat().st_size > limits.FILE_BYTES:
        raise too_large
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    with gzip.open(path) as file:
        # Seeking unpacks without keeping anything, so a bomb is refused before it takes memory.
        if file.seek(limits.FILE_BYTES + 1) > limits.FILE_BYTES:
            raise too_large
        file.seek(0)
        return file.read()


def _open_text(name: str, data: bytes, reading: Reading) -> io.TextIOWrapper:
    encoding = reading.options.encoding
    if encoding is None:
        encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
        if encoding is None:
            raise DataError(f"{name} is not a text file. Save it as CSV, JSON Lines, Parquet or xlsx.")
        if not data.isascii() and not encoding.lower().startswith("utf"):
            reading.remark(name, f"not Unicode, so read as {encoding}; if letters look wrong, pass --encoding")
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding)
    except LookupError as error:
        raise DataError(f'"{encoding}" is not an encoding. Try utf-8 or cp1252.') from error


def _text_table(name: str, text: io.TextIOWrapper, atomic: bool, layouts: Sequence[Layout], reading: Reading) -> Table:
    top = [line.lstrip("\ufeff") for line in itertools.islice(text, _HEADER_SEARCH)]

    def fit(separator: str) -> tuple[int, ...]:
        rows = (next(csv.reader([line[:50_000]], delimiter=separator, skipinitialspace=True), []) for line in top)
        return max((_header_fit(cells, layouts, reading) for cells in rows), default=())

    def rows() -> Iterator[Row]:
        reader = csv.reader(
            itertools.chain(top, text),
            delimiter=max(",;\t|", key=fit),
            skipinitialspace=True,
            strict=True,
            quoting=csv.QUOTE_NONE if atomic else csv.QUOTE_MINIMAL,
        )
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise _cell_too_large(name, line) from error
            raise DataError(f"{name}, line {line}: a quotation mark is stray or not closed ({error}).") from error

    table = _rows_table(name, rows(), layouts, reading)
    if not atomic:
        return table
    prose = [table.found.get("title"), table.found.get("description")]
    lists = [column for column in table.frame.columns if column.endswith("_seq") and column not in prose]
    frame = table.frame.with_columns(pl.col(column).str.replace_all(" ", records.JOINT) for column in lists)
    return Table(name, table.layout, frame, table.found)


def _sheet_table(name: str, data: bytes, layouts: Sequence[Layout], reading: Reading) -> Table:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > limits.FILE_BYTES:
            raise DataError(f"{name} is over the limit of {limits.FILE_BYTES:,} bytes, unpacked. Split it.")
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))

    def rows(sheet: str, count: int | None = None) -> Iterator[Row]:
        cells = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False, nrows=count)
        return enumerate(([records.cell_text(cell) for cell in row] for row in cells), 1)

    def fit(sheet: str) -> tuple[int, ...]:
        return max((_header_fit(cells, layouts, reading) for _, cells in rows(sheet, _HEADER_SEARCH)), default=())

    best = max(book.sheet_names, key=fit)
    if len(book.sheet_names) > 1:
        reading.remark(name, f'of its {len(book.sheet_names)} sheets, only "{best}" was read')
    return _rows_table(name, rows(best), layouts, reading)


def _header_fit(cells: list[str], layouts: Sequence[Layout], reading: Reading) -> tuple[int, ...]:
    """How much a row looks like the header: it has the required columns, and then the most known ones."""
    matches = [(layout, layout.match(cells, reading.options)) for layout in layouts]
    complete = any(not layout.lacks(found) for layout, found in matches)
    return complete, max(len(found) for _, found in matches), sum(bool(cell.strip()) for cell in cells)


def _rows_table(name: str, rows: Iterator[Row], layouts: Sequence[Layout], reading: Reading) -> Table:
    top = list(itertools.islice(rows, _HEADER_SEARCH))
    if not any("".join(cells).strip() for _, cells in top):
        raise DataError(f"{name} is empty. It needs a header and at least one row.")
    at = max(range(len(top)), key=lambda index: _header_fit(top[index][1], layouts, reading))
    reading.note(name, "skipped above the header", (line for line, cells in top[:at] if "".join(cells).strip()))
    header = [cell.strip() or f"(column {index})" for index, cell in enumerate(top[at][1], 1)]
    if len(header) > limits.COLUMNS:
        raise DataError(f"{name} has {len(header):,} columns, over the limit of {limits.COLUMNS:,}.")
    spelled = [cell.casefold() for cell in header]
    if twice := [cell for cell in header if spelled.count(cell.casefold()) > 1]:
        raise DataError(f'{name}, line {top[at][0]}: two columns are called "{twice[0]}". Rename or remove one.')
    body = itertools.chain(top[at + 1 :], rows)
    frames = [_batch(name, header, (), reading)]
    for first in body:  # rows are not kept in lists, which would keep the garbage collector busy
        batch = itertools.chain([first], itertools.islice(body, _BATCH_CELLS // len(header)))
        frames.append(_batch(name, header, batch, reading))
    return _finish(name, pl.concat(frames), layouts, reading)


def _batch(name: str, header: list[str], rows: Iterable[Row], reading: Reading) -> pl.DataFrame:
    width = len(header)
    flat: list[str] = []
    lines, short, long = [], [], []
    for line, cells in rows:
        if len(cells) < width:
            short.append(line)
            cells += [""] * (width - len(cells))
        elif len(cells) > width:
            if "".join(cells[width:]).strip():
                long.append(line)
                continue
            del cells[width:]
        flat += cells
        lines.append(line)
    reading.note(name, "left out: more cells than the header (put a value that holds the separator in quotes)", long)
    together = pl.Series(flat, dtype=pl.String)
    frame = pl.DataFrame([together.gather_every(width, index).alias(column) for index, column in enumerate(header)])
    numbers = pl.Series(LINE, lines, pl.UInt32)
    return frame.with_columns(numbers, numbers.is_in(short).alias(SHORT))


def _finish(name: str, frame: pl.DataFrame, layouts: Sequence[Layout], reading: Reading) -> Table:
    columns = [column for column in frame.columns if column not in (LINE, SHORT)]
    matches = [(layout, layout.match(columns, reading.options)) for layout in layouts]
    layout, found = min(matches, key=lambda match: bool(match[0].lacks(match[1])))
    if lacking := layout.lacks(found):
        raise DataError(
            f'{name} has no "{lacking[0]}" column; it has: {", ".join(columns[:12]) or "none"}. '
            f"Rename one, or pass --column {lacking[0]}=ITS_NAME."
        )
    cells = [frame.get_column(column).str.strip_chars().replace("", None) for column in columns]
    for values in cells:
        if (large := values.str.len_chars() > limits.CELL_CHARS).any():
            raise _cell_too_large(name, frame[LINE].filter(large)[0])
    frame = frame.with_columns(*cells, *([] if SHORT in frame else [pl.lit(False).alias(SHORT)]))
    frame = frame.filter(pl.any_horizontal(column.is_not_null() for column in cells))
    if len(columns) > 1:
        again = pl.all_horizontal(frame[column].eq_missing(column) for column in found.values())
        reading.note(name, "skipped: the header again", frame.filter(again)[LINE])
        frame = frame.filter(~again)
    for column in columns:
        if key(column) in map(key, reading.options.ignore):
            reading.use(name, column, "left out: --ignore")
            frame = frame.drop(column)
    return Table(name, layout, frame, found)


def _cell_too_large(name: str, line: int) -> DataError:
    return DataError(
        f"{name}, line {line}: a cell is over the limit of {limits.CELL_CHARS:,} characters. "
        "Shorten it, or look for a quotation mark that is not closed."
    )
