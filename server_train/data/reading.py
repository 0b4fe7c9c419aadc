"""The options of one reading of a dataset, and the record of all that it dropped, guessed or decided."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import msgspec

_KEPT_LINES = 1000
_SHOWN_LINES = 20


class ReadOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    columns: dict[str, str] = {}  # our name -> the file's
    ignore: tuple[str, ...] = ()
    dates: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    timezone: str | None = None


class Note(msgspec.Struct):
    file: str
    what: str
    count: int = 0
    lines: list[int] = []
    example: str | None = None

    def __str__(self) -> str:
        if not self.count:
            return f"{self.file}: {self.what}"
        shown = ", ".join(map(str, self.lines[:_SHOWN_LINES])) + (", ..." if self.count > _SHOWN_LINES else "")
        example = "" if self.example is None else f', {"such as " * (self.count > 1)}"{self.example[:80]}"'
        where = f"line {shown}" if self.count == 1 else f"{self.count:,} rows, lines {shown}"
        return f"{self.file}, {where}: {self.what}{example}"


class ColumnUse(msgspec.Struct, frozen=True):
    file: str
    column: str
    use: str


@dataclass
class Reading:
    options: ReadOptions
    notes: list[Note] = field(default_factory=list)
    columns: list[ColumnUse] = field(default_factory=list)

    def note(self, file: str, what: str, lines: Iterable[int], example: str | None = None) -> None:
        """Count the rows on `lines` under `what`. No lines, no note."""
        numbers = list(lines)
        if not numbers:
            return
        found = next((note for note in self.notes if (note.file, note.what) == (file, what)), None)
        if found is None:
            self.notes.append(found := Note(file, what, example=example))
        found.count += len(numbers)
        found.lines += numbers[: _KEPT_LINES - len(found.lines)]

    def remark(self, file: str, what: str) -> None:
        self.notes.append(Note(file, what))

    def use(self, file: str, column: str, use: str) -> None:
        self.columns.append(ColumnUse(file, column, use))
