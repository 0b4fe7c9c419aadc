"""What several commands share: the flags for reading data, progress, and tables."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from edge_runtime.terminal import pairs, plain, tell
from protocol.errors import UsageError

if TYPE_CHECKING:
    from server_train.data.dataset import Dataset
    from server_train.models.task import Progress
    from server_train.settings import Settings

AddParser = Callable[..., ArgumentParser]


def command(add: AddParser, name: str, about: str, run: Callable[[Namespace], None]) -> ArgumentParser:
    parser = add(name, help=about, description=about)
    parser.set_defaults(run=run)
    return parser


def add_data(
    parser: ArgumentParser,
    name: str = "DATA",
    about: str = "a dataset folder, a log or a catalogue",
    optional: bool = False,
) -> None:
    parser.add_argument("data", type=Path, nargs="?" if optional else None, metavar=name, help=about)
    parser.add_argument("--config", type=Path, metavar="FILE.toml", help="settings")
    group = parser.add_argument_group("reading files")
    group.add_argument("--column", action="append", default=[], metavar="OURS=THEIRS", help="such as user=customer_no")
    group.add_argument("--ignore", action="append", default=[], metavar="COLUMN", help="leave a column out")
    group.add_argument("--dates", choices=["dmy", "mdy"], help="how to read 03/04/2020")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help='"." or ",": how to read 1,234')
    group.add_argument("--encoding", help="of text files (default: detected)")
    group.add_argument("--timezone", help="the deployment's (default: that of most services, else UTC)")


def check_output(path: Path, signature: str) -> None:
    """Before the work, not after it."""
    if not path.parent.is_dir():
        raise UsageError(f"{path.parent} is not a folder. Make it first.")
    if path.exists() and not (path.is_file() and (not path.stat().st_size or signature.encode() in path.read_bytes())):
        raise UsageError(f"{path} holds something other than an earlier result. Name a new file.")


def settings_of(found: Namespace) -> "Settings":
    """The config file's settings; flags win."""
    from server_train.settings import Settings, read_settings

    settings = read_settings(found.config) if found.config else Settings()
    given = {name: value for name in ("dates", "decimal", "encoding", "timezone") if (value := getattr(found, name))}
    columns = settings.data.columns | pairs(found.column, "--column", "user=customer_no")
    data = msgspec.structs.replace(
        settings.data, columns=columns, ignore=(*settings.data.ignore, *found.ignore), **given
    )
    return msgspec.structs.replace(settings, data=data)


def load(found: Namespace, catalogue: bool = False) -> tuple["Dataset", "Settings"]:
    """The dataset, with all that reading it dropped or guessed said aloud."""
    from server_train.data.dataset import load_dataset

    settings = settings_of(found)
    dataset = load_dataset(found.data, settings.data)
    if catalogue and found.data.is_file() and not dataset.events.is_empty():
        raise UsageError(f"{found.data} has a user column, so it is a log. Name a catalogue, or pass --ignore COLUMN.")
    for note in dataset.notes:
        tell(f"note: {note}")
    left_out = [use.column for use in dataset.columns if use.use.startswith("left out")]
    if left_out:
        tell(f"note: columns left out (`inspect` says why): {', '.join(left_out)}")
    return dataset, settings


@contextmanager
def progress() -> Iterator["Progress"]:
    """Bars in a terminal; elsewhere, a line for each stage and each validation figure."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    tasks: dict[str, TaskID] = {}
    terminal = sys.stderr.isatty()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not terminal) as bars:

        def report(stage: str, done: int, total: int, figure: float | None) -> None:
            text = None if figure is None else f"{stage}: validation NDCG@20 {figure:.4f} at {done}"
            if not terminal and (text or stage not in tasks):
                tell(text or f"{stage} ...")
            if stage not in tasks:
                for earlier in tasks.values():
                    bars.update(earlier, visible=False)
                tasks.clear()
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total, description=text)

        yield report


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        table.add_row(*(Text(f"{cell:,}" if isinstance(cell, int) else plain(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table, "")
