"""The `edge_runtime` command."""

import contextlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from edge_runtime import terminal
from edge_runtime.cli import asking, keeping


def main(arguments: Sequence[str] | None = None) -> int:
    parser = terminal.Parser(prog="edge_runtime", description="Recommends apps and services on this device.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True, parser_class=terminal.Parser)
    asking.add_commands(commands.add_parser)
    keeping.add_commands(commands.add_parser)

    def command() -> None:
        found = parser.parse_args(asking.attach_positions(sys.argv[1:] if arguments is None else arguments))
        found.run(found)

    return terminal.run(command)


def program() -> NoReturn:
    """The installed command. It skips the interpreter's teardown, which is slow and has nothing to save."""
    code = main()
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(code)
