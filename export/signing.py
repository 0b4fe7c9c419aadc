"""A repository's keys and TUF metadata. One online key signs all but the root, whose key can be kept offline."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_private_key
from securesystemslib.signer import CryptoSigner
from tuf.api.metadata import Metadata, MetaFile, Root, Signed, Snapshot, TargetFile, Targets, Timestamp
from tuf.api.serialization.json import JSONSerializer

from protocol.errors import StoreError, UsageError
from protocol.feed import METADATA_PATH
from protocol.folders import write_file

ONLINE_LIFE = timedelta(days=7)
ONLINE_RENEWAL = timedelta(days=6)  # signed again when less than this is left, so that a daily cron job has slack
ROOT_LIFE = timedelta(days=730)
ROOT_NOTICE = timedelta(days=120)
_ONLINE_ROLES = ("targets", "snapshot", "timestamp")


class Signing:
    """The caller holds the repository's lock. Writing the next root is what commits a change of keys."""

    def __init__(self, repository: Path) -> None:
        self.folder, self.keys = repository / "public" / METADATA_PATH, repository / "private" / "keys"
        self._trust_anchor = repository / "root.json"

    def create(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.keys.mkdir(mode=0o700, exist_ok=True)
        root, signer = Root(expires=_now() + ROOT_LIFE), self._new_key("root")
        root.add_key(signer.public_key, "root")
        _set_key(root, self._new_key("online"), *_ONLINE_ROLES)
        self._write_root(root, [signer])

    def root(self) -> Root:
        version = 1
        while (self.folder / f"{version + 1}.root.json").exists():
            version += 1
        return Metadata[Root].from_bytes((self.folder / f"{version}.root.json").read_bytes()).signed

    def expires(self) -> datetime | None:
        """When devices stop updating, unless the online metadata is signed again. None if it must be signed now."""
        try:
            timestamp = Metadata[Timestamp].from_bytes((self.folder / "timestamp.json").read_bytes())
        except FileNotFoundError:
            return None
        return (
            timestamp.signed.expires
            if set(timestamp.signatures) <= set(self.root().roles["timestamp"].keyids)
            else None
        )

    def sign(self, targets: Mapping[str, TargetFile], version: int) -> None:
        """Publish these targets. The timestamp goes last, and is the switch."""
        signer, expires = self._signer("timestamp"), _now() + ONLINE_LIFE
        assert signer is not None
        listed = _signed(Targets(version, expires=expires, targets=dict(targets)), [signer])
        meta = {"targets.json": MetaFile.from_data(version, listed, ["sha256"])}
        snapshot = _signed(Snapshot(version, expires=expires, meta=meta), [signer])
        stamp = Timestamp(version, expires=expires, snapshot_meta=MetaFile.from_data(version, snapshot, ["sha256"]))
        files = {
            f"{version}.targets.json": listed,
            f"{version}.snapshot.json": snapshot,
            "timestamp.json": _signed(stamp, [signer]),
        }
        for name, data in files.items():
            write_file(self.folder / name, data)

    def has_root_key(self) -> bool:
        return self._signer("root", required=False) is not None

    def next_root(self, root_key: Path | None = None, new_online: bool = False, new_root: bool = False) -> Path | None:
        """Extend the root's life, replacing keys if asked. Returns the new root key's file."""
        root, signer = self.root(), self._signer("root", root_key)
        assert signer is not None
        signers, retired = [signer], set(root.keys)
        if new_online:
            _set_key(root, self._new_key("online"), *_ONLINE_ROLES)
        if new_root:
            signers.append(self._new_key("root"))
            _set_key(root, signers[1], "root")
        root.version, root.expires = root.version + 1, _now() + ROOT_LIFE
        self._write_root(root, signers)
        for keyid in retired - set(root.keys):
            for path in self.keys.glob(f"*-{keyid[:12]}.pem"):
                path.unlink()
        return self._key_path("root", signers[1]) if new_root else None

    def _write_root(self, root: Root, signers: list[CryptoSigner]) -> None:
        data = _signed(root, signers)
        write_file(self.folder / f"{root.version}.root.json", data)
        write_file(self._trust_anchor, data)

    def _key_path(self, name: str, signer: CryptoSigner) -> Path:
        return self.keys / f"{name}-{signer.public_key.keyid[:12]}.pem"

    def _new_key(self, name: str) -> CryptoSigner:
        signer = CryptoSigner.generate_ed25519()
        write_file(self._key_path(name, signer), signer.private_bytes, private=True)
        return signer

    def _signer(self, role: str, given: Path | None = None, required: bool = True) -> CryptoSigner | None:
        wanted = self.root().roles[role].keyids
        for path in [given] if given else self.keys.glob(f"*-{wanted[0][:12]}.pem"):
            try:
                signer = CryptoSigner(load_pem_private_key(path.read_bytes(), None))
            except (ValueError, TypeError) as error:
                raise UsageError(f"{path} is not an unencrypted private key in PEM form.") from error
            if signer.public_key.keyid not in wanted:
                raise UsageError(f"{path} is not this repository's current {role} key.")
            return signer
        if not required:
            return None
        if role == "root":
            raise UsageError("This needs the root key, which is offline. Pass it with --root-key FILE.")
        raise StoreError(f"{self.keys} lacks the online key. Restore it, or replace it with `server_train rotate`.")


def next_version(last: int) -> int:
    """Milliseconds since 1970, so that a number never repeats, even after a restore from backup."""
    return max(last + 1, time.time_ns() // 10**6)


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def _set_key(root: Root, signer: CryptoSigner, *roles: str) -> None:
    for role in roles:
        for keyid in list(root.roles[role].keyids):
            root.revoke_key(keyid, role)
        root.add_key(signer.public_key, role)


def _signed(content: Signed, signers: list[CryptoSigner]) -> bytes:
    metadata = Metadata(content)  # type: ignore[type-var]
    for signer in signers:
        metadata.sign(signer, append=True)
    return metadata.to_bytes(JSONSerializer(compact=True))
