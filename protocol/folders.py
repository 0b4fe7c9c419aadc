"""Folders that this product writes: each has a manifest with its kind, its format version and its files."""

import mmap
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

import msgspec

from protocol.errors import StoreError, UsageError

MANIFEST = "manifest.json"
_MANY = 100  # files; from here on, one flush of the disk is quicker than one for each


class File(msgspec.Struct, frozen=True):
    size: int
    crc32: int


class _Head(msgspec.Struct):
    kind: str = ""
    format: int = 0


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """What every manifest starts with. A subclass sets KIND and FORMAT, and adds its own fields."""

    KIND: ClassVar[str] = ""
    FORMAT: ClassVar[int] = 1

    kind: str = ""
    format: int = 0
    files: dict[str, File] = {}


M = TypeVar("M", bound=Manifest)


def parse_manifest(data: bytes, kind: type[M], name: object) -> M:
    """Check kind and version first: a newer format may have changed every other field."""
    try:
        head = msgspec.json.decode(data, type=_Head)
        if head.kind != kind.KIND:
            raise StoreError(f"{name} is not a {kind.KIND}" + (f": it is a {head.kind}." if head.kind else "."))
        if head.format > kind.FORMAT:
            raise StoreError(
                f"{name} is a {kind.KIND} of format {head.format}, and this release reads up to {kind.FORMAT}. "
                "Upgrade ucww-edge."
            )
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise StoreError(f"{name} is damaged: {MANIFEST}: {error}. Copy or make it again.") from error


class Folder(Generic[M]):
    """An open folder. Its files stay readable when a later command replaces the folder."""

    def __init__(self, path: Path, kind: type[M]) -> None:
        self.path = path
        try:
            self.manifest = parse_manifest((path / MANIFEST).read_bytes(), kind, path)
        except (FileNotFoundError, NotADirectoryError):
            cause = f"it has no {MANIFEST}" if path.exists() else "no such folder"
            raise StoreError(f"{path} is not a {kind.KIND}: {cause}.") from None
        self._maps = {name: self._map(name, file) for name, file in self.manifest.files.items()}

    def __getitem__(self, name: str) -> mmap.mmap | bytes:
        if name not in self._maps:
            raise self.damaged(f"{MANIFEST} does not list {name}")
        return self._maps[name]

    def damaged(self, cause: str) -> StoreError:
        return StoreError(f"{self.path} is damaged: {cause}. Copy or make it again.")

    def _map(self, name: str, expected: File) -> mmap.mmap | bytes:
        try:
            with (self.path / name).open("rb") as file:
                crc = 0
                while block := file.read(1 << 18):  # in blocks, so that checking takes no memory
                    crc = zlib.crc32(block, crc)
                if File(file.tell(), crc) != expected:
                    raise self.damaged(f"{name} does not match its checksum")
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if expected.size else b""
        except FileNotFoundError:
            raise self.damaged(f"{name} is missing") from None


def check_replaceable(path: Path, kind: type[Manifest]) -> None:
    """A command replaces its own earlier output, and nothing else."""
    if not path.exists():
        return
    if not path.is_dir():
        raise UsageError(f"{path} is a file. Name a new folder for the {kind.KIND}.")
    try:
        head = msgspec.json.decode((path / MANIFEST).read_bytes(), type=Manifest)
    except (OSError, msgspec.DecodeError):
        head = Manifest()
    own = {MANIFEST, ".DS_Store", *head.files} if head.kind == kind.KIND else set()
    if foreign := sorted(set(os.listdir(path)) - own):
        raise UsageError(f"{path} holds {foreign[0]}, which is no part of a {kind.KIND}. Name a new or empty folder.")


def write_file(path: Path, data: bytes, private: bool = False) -> None:
    """Replace one file atomically and durably."""
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is a folder or a device. Name a file.")
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        _write(draft, data, private)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
    _flush(path.parent)


def drafts(path: Path) -> list[Path]:
    """What `write_file` has left behind when it was killed."""
    return list(path.parent.glob(f".{path.name}.{'[0-9a-f]' * 8}"))


@contextmanager
def staged_folder(path: Path, manifest: Manifest, files: Mapping[str, bytes], private: bool = False) -> Iterator[Path]:
    """Write a folder beside `path` and lend it for checks. It takes the place of `path` only if they pass."""
    import shutil

    check_replaceable(path, type(manifest))
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    old = draft.with_name(f"{draft.name}.old")
    listed = {name: File(len(data), zlib.crc32(data)) for name, data in files.items()}
    manifest = msgspec.structs.replace(manifest, kind=manifest.KIND, format=manifest.FORMAT, files=listed)
    draft.mkdir(mode=0o700 if private else 0o777)
    try:
        for name, data in {**files, MANIFEST: msgspec.json.format(msgspec.json.encode(manifest))}.items():
            _write(draft / name, data, private, durable=len(files) < _MANY)
        if len(files) >= _MANY and hasattr(os, "sync"):
            os.sync()
        _flush(draft)
        yield draft
        check_replaceable(path, type(manifest))
        if path.exists():
            path.rename(old)
        draft.rename(path)
        _flush(path.parent)
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)


def write_folder(path: Path, manifest: Manifest, files: Mapping[str, bytes], private: bool = False) -> None:
    with staged_folder(path, manifest, files, private):
        pass


def _write(path: Path, data: bytes, private: bool, durable: bool = True) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if private else 0o666)) as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def _flush(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
