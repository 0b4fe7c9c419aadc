"""A repository as a device sees it: only what TUF has verified comes out of here."""

import gzip
import logging
from pathlib import Path

import msgspec
from tuf.api.metadata import TargetFile
from tuf.ngclient import Updater, UpdaterConfig

from edge_runtime.store.documents import Source
from edge_runtime.store.transport import Transport
from protocol import feed
from protocol.errors import UpdateError

TRUST = "trust"
_CONFIG = UpdaterConfig(max_root_rotations=10_000)  # each sync walks the chain from the root that `init` was given

logging.getLogger("tuf").addHandler(logging.NullHandler())


class _Version(msgspec.Struct):
    format: int


class Remote:
    def __init__(self, home: Path, source: Source, transport: Transport) -> None:
        self._base, self._transport, self._trust = f"{source.url}/{feed.TARGETS_PATH}/", transport, home / TRUST
        self._trust.mkdir(mode=0o700, exist_ok=True)
        for draft in self._trust.glob("tmp*"):  # of a sync that was killed
            draft.unlink()
        metadata = f"{source.url}/{feed.METADATA_PATH}/"
        self._updater = Updater(
            str(self._trust), metadata, fetcher=transport, config=_CONFIG, bootstrap=source.root.encode()
        )
        self._updater.refresh()

    def index(self) -> feed.Index:
        """Kept between syncs, so that one with no change costs only the timestamp."""
        target, kept = self._target(feed.INDEX), str(self._trust / feed.INDEX)
        if not self._updater.find_cached_target(target, kept):
            self._updater.download_target(target, kept, self._base)
        data = gzip.decompress(Path(kept).read_bytes())
        if (found := msgspec.json.decode(data, type=_Version).format) > feed.FORMAT:
            raise UpdateError(
                f"its feed has format {found}, and this release reads up to {feed.FORMAT}; upgrade ucww-edge"
            )
        return msgspec.json.decode(data, type=feed.Index)

    def hash(self, name: str) -> str:
        return self._target(name).hashes["sha256"]

    def read(self, name: str) -> bytes:
        target = self._target(name)
        data = self._transport.download_bytes(self._base + target.get_prefixed_paths()[0], target.length)
        target.verify_length_and_hashes(data)
        return gzip.decompress(data)

    def _target(self, name: str) -> TargetFile:
        found = self._updater.get_targetinfo(name)
        if found is None:
            raise UpdateError(f"the repository does not list {name}")
        return found
