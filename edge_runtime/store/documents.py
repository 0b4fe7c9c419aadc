"""The home's three JSON files. Each has a format version, is replaced atomically, and is for its owner alone."""

import os
from pathlib import Path
from typing import ClassVar, TypeVar

import msgspec

from edge_runtime.context import Context
from protocol.errors import StoreError
from protocol.feed import Digest, Event
from protocol.folders import write_file
from protocol.profile import Profile
from protocol.service import Reading

FORMAT = 1


class Document(msgspec.Struct, kw_only=True):
    NAME: ClassVar[str] = ""

    format: int = FORMAT


class Source(Document):
    """Where updates come from, and whom to trust."""

    NAME: ClassVar[str] = "source.json"

    url: str = ""
    root: str = ""


class State(Document):
    """What ranks. Replacing this file is the one step that switches a device to an update."""

    NAME: ClassVar[str] = "state.json"

    model: str | None = None  # a folder in `models`
    shelves: list[str] = []  # folders in `shelves`, oldest first
    seq: int = 0  # the last change that the shelves hold
    epoch: int = 0  # of the copy of the feed that they were made from
    digest: Digest = Digest(0, 0)
    live: dict[str, dict[str, Reading]] = {}
    live_hash: str | None = None
    timezone: str = "UTC"


class Memory(Document):
    """All that the device knows of its user."""

    NAME: ClassVar[str] = "private.json"

    history: list[str] = []  # the most recent last
    dismissed: list[str] = []
    settings: Context = Context()
    sharing: bool = False
    token: str | None = None
    outbox: list[Event] = []
    profile: Profile | None = None


D = TypeVar("D", bound=Document)


def read(home: Path, kind: type[D]) -> D:
    """An empty document if there is none yet."""
    path = home / kind.NAME
    try:
        data = path.read_bytes()
        while b"\0" in data and (again := path.read_bytes()) != data:  # replaced, and wiped, as it was being read
            data = again
        if (found := msgspec.json.decode(data, type=Document).format) > FORMAT:
            raise NewerStoreError(
                f"{path} has format {found}, and this release reads up to {FORMAT}. Upgrade ucww-edge."
            )
        return msgspec.json.decode(data, type=kind)
    except FileNotFoundError:
        return kind()
    except msgspec.DecodeError as error:
        way_out = {Source: "Run `init` again", State: "Run `sync`", Memory: "Restore it, or start afresh with `forget`"}
        raise StoreError(f"{path} is damaged ({error}). {way_out[kind]}.") from error


class NewerStoreError(StoreError):
    """A later release wrote it, so it must be neither read nor repaired."""


def write(home: Path, document: Document) -> None:
    write_file(home / document.NAME, msgspec.json.encode(document), private=True)


def stamp(path: str) -> tuple[int, int, int] | None:
    """Changes whenever the file is replaced."""
    try:
        found = os.stat(path)
    except FileNotFoundError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_size
