"""The public files of a repository: gzipped, named by their hash, and pruned a while after they go out of use."""

import gzip
import os
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from tuf.api.metadata import TargetFile

from protocol.feed import METADATA_PATH, TARGETS_PATH
from protocol.folders import write_file

GRACE_S = 1800  # for a device that began to sync before a file was replaced


def target_path(public: Path, target: TargetFile) -> Path:
    return public / TARGETS_PATH / target.get_prefixed_paths()[0]


def write_target(public: Path, name: str, data: bytes) -> TargetFile:
    packed = gzip.compress(data, 6 if len(data) < 2**24 else 3, mtime=0)
    target = TargetFile.from_data(name, packed, ["sha256"])
    path = target_path(public, target)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_file(path, packed)
    return target


def retire(paths: Iterable[Path]) -> None:
    """A file's grace period starts now."""
    for path in paths:
        if path.exists():
            os.utime(path)


def prune(public: Path, current: Collection[Path]) -> None:
    """Every root stays: a device that is far behind needs the whole chain."""
    for folder in (METADATA_PATH, TARGETS_PATH):
        for path in (public / folder).rglob("*"):
            kept = path in current or path.name == "timestamp.json" or path.name.endswith(".root.json") or path.is_dir()
            if not kept and path.stat().st_mtime < time.time() - GRACE_S:
                path.unlink()
