"""The `server_train` command. Each command imports what it needs when it runs."""

from collections.abc import Sequence

from edge_runtime import terminal
from protocol.errors import UsageError
from server_train.cli import judging, learning, operating, reading

_OURS = ("protocol", "edge_runtime", "export", "server_train")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = terminal.Parser(prog="server_train", description="Trains models, exports bundles and serves them.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True, parser_class=terminal.Parser)
    for group in (reading, learning, judging, operating):
        group.add_commands(commands.add_parser)

    def command() -> None:
        found = parser.parse_args(arguments)
        try:
            found.run(found)
        except ModuleNotFoundError as error:
            if (error.name or "").partition(".")[0] in _OURS:
                raise
            raise UsageError(
                f'The server extra is needed ({error.name} is missing). In the checkout, run: pip install ".[server]"'
            ) from error

    return terminal.run(command)
