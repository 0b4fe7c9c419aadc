"""The commands that only read data: inspect and describe."""

import sys
from argparse import Namespace
from pathlib import Path

import msgspec

from edge_runtime.terminal import plain, print_json, tell
from protocol.errors import DataError, UsageError
from protocol.folders import write_file
from protocol.service import read_services
from server_train.cli.common import AddParser, add_data, command, load, print_table, settings_of


def add_commands(add: AddParser) -> None:
    inspect = command(add, "inspect", "show what was read, and what each column is used for", _inspect)
    add_data(inspect)
    inspect.add_argument("--json", action="store_true")
    describe = command(add, "describe", "turn any catalogue file into service descriptions", _describe)
    add_data(describe, "CATALOGUE", "a catalogue file")
    describe.add_argument("--out", type=Path, metavar="FILE.jsonl", help="default: standard output")


def _inspect(found: Namespace) -> None:
    from server_train.data.dataset import load_dataset
    from server_train.inspection import inspect

    settings = settings_of(found)
    seen = inspect(load_dataset(found.data, settings.data), settings)
    if found.json:
        print_json(seen)
        return
    print_table(["what", "count"], ((name.replace("_", " "), count) for name, count in seen.counts.items()))
    print(f"Time zone: {seen.timezone}\n")
    print_table(["file", "column", "use"], ((use.file, use.column, use.use) for use in seen.columns))
    print_table(["relation", "tails", "entities", "triples"], map(msgspec.structs.astuple, seen.relations))
    if seen.topics:
        print_table(["topic", "words"], ((at, " ".join(words)) for at, words in enumerate(seen.topics)))
    for note in seen.notes:
        print(plain(f"note: {note}"))


def _describe(found: Namespace) -> None:
    if found.out and found.out.is_file() and found.out.stat().st_size:
        try:
            ours = not read_services(found.out)[1] and not found.out.samefile(found.data)
        except DataError:
            ours = False
        if not ours:
            raise UsageError(f"{found.out} holds something other than an earlier result. Name a new file.")
    dataset, _ = load(found, catalogue=True)
    lines = msgspec.json.Encoder().encode_lines(dataset.services[: dataset.listed])
    if found.out:
        write_file(found.out, lines)
        tell(f"Wrote {dataset.listed:,} service descriptions to {found.out}.")
    elif sys.stdout.isatty():
        print("\n".join(map(plain, lines.decode().split("\n")[:-1])))
    else:
        sys.stdout.buffer.write(lines)
