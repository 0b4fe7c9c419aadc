"""What both commands share: text stays text in a terminal, and a user's mistake is one line and exit code 2."""

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import NoReturn

import msgspec

from protocol.errors import UcwwError, UsageError

# Control characters, and those that reorder or break a line.
_UNSAFE = (*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A))
_REPLACEMENTS = {**dict.fromkeys(_UNSAFE, "\ufffd"), **dict.fromkeys(b"\t\n\r", " ")}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def plain(text: object) -> str:
    return str(text).translate(_REPLACEMENTS)


def tell(text: object) -> None:
    """Say something beside the result."""
    print(plain(text), file=sys.stderr)


def print_json(value: object) -> None:
    """All in ASCII, so that it is safe in a terminal too."""
    import json

    print(json.dumps(msgspec.to_builtins(value), indent=2))


def pairs(arguments: Sequence[str], flag: str, example: str) -> dict[str, str]:
    if bad := [one for one in arguments if "=" not in one]:
        raise UsageError(f'{flag} "{bad[0]}" has no "=". Write it like {example}.')
    return {name.strip(): value.strip() for name, _, value in (one.partition("=") for one in arguments)}


def run(command: Callable[[], None]) -> int:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            command()
        sys.stdout.flush()
    except UcwwError as error:
        tell(f"error: {error}")
        return 2
    except UnicodeEncodeError:
        tell("error: an argument is not valid text. Pass it as UTF-8.")
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        tell(f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}.")
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
