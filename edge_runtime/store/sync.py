"""A sync: download, verify, trial-load, and only then switch. Any failure leaves the last good state ranking."""

import hashlib
import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
from tuf.api import exceptions

from edge_runtime.edition import Edition
from edge_runtime.model import Model
from edge_runtime.recommender import Private, Recommender
from edge_runtime.shelf import Shelf
from edge_runtime.store import documents, mirror
from edge_runtime.store.current import MODELS, SHELVES, open_model, open_shelf
from edge_runtime.store.documents import NewerStoreError, Source, State
from edge_runtime.store.remote import Remote
from edge_runtime.store.shelving import restack
from edge_runtime.store.transport import Transport
from protocol import feed
from protocol.errors import StoreError, UcwwError, UpdateError
from protocol.folders import MANIFEST, drafts, parse_manifest, write_folder
from protocol.manifest import BundleManifest
from protocol.service import Readings

_OUR_FOLDER = re.compile(r"\.?([0-9a-f]{16}|[0-9a-f]{64})(\.[0-9a-f]{8}(\.old)?)?")
_CAUSES: list[tuple[type[Exception], str]] = [
    (exceptions.ExpiredMetadataError, "the repository's metadata has expired, or this device's clock is ahead"),
    (exceptions.BadVersionNumberError, "the server offers an older version than this device has seen"),
    (exceptions.UnsignedMetadataError, "the metadata is not signed by a key that this device trusts"),
    (exceptions.LengthOrHashMismatchError, "a file is not the one that was signed"),
    (exceptions.DownloadLengthMismatchError, "a file is longer than the one that was signed"),
    (exceptions.RepositoryError, "the metadata is damaged"),
]


class Synced(msgspec.Struct):
    new_model: bool = False
    changes: int = 0  # SDs added, edited or withdrawn
    new_live: bool = False
    new_profile: bool = False
    events_sent: int = 0
    received: int = 0  # bytes
    complaints: list[str] = []


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Every way in which an exchange with a server can fail, as one error."""
    try:
        yield
    except NewerStoreError:
        raise
    except (
        exceptions.RepositoryError,
        exceptions.DownloadError,
        UcwwError,
        OSError,
        sqlite3.Error,
        ValueError,
    ) as error:
        cause = next((f"{text} ({error})" for kind, text in _CAUSES if isinstance(error, kind)), error)
        raise UpdateError(what.format(str(cause).rstrip("."))) from error


def sync(home: Path, source: Source, transport: Transport) -> Synced:
    """The caller holds the sync lock."""
    with explained("Update refused: {}. The last good state still ranks."):
        old, model, shelves = _installed(home)
        try:
            return _update(home, Remote(home, source, transport), old, model, shelves)
        except sqlite3.DatabaseError as error:
            if not isinstance(error, sqlite3.OperationalError):  # damaged; it is only a copy
                (home / mirror.NAME).unlink()
            raise
        finally:
            _sweep(home)


def _installed(home: Path) -> tuple[State, Model | None, dict[str, Shelf]]:
    """What has been damaged on the disk counts as not there, and so is fetched again."""
    try:
        state = documents.read(home, State)
        return state, open_model(home, state.model), {name: open_shelf(home, name) for name in state.shelves}
    except NewerStoreError:
        raise
    except StoreError:
        return State(), None, {}


def _update(home: Path, remote: Remote, old: State, model: Model | None, shelves: dict[str, Shelf]) -> Synced:
    index = remote.index()
    live_hash = index.live and remote.hash(index.live)
    state = msgspec.structs.replace(
        old, model=index.model, digest=index.digest, live_hash=live_hash, timezone=index.timezone
    )
    if state == old and old.epoch:
        return Synced()
    done = Synced(new_model=state.model != old.model, new_live=live_hash != old.live_hash)
    for folder in (MODELS, SHELVES):
        (home / folder).mkdir(mode=0o700, exist_ok=True)
    if done.new_live:  # first, because it is the target that is replaced most often
        state.live = _live(remote.read(index.live), done.complaints) if index.live else {}
    if done.new_model:
        model = _fetch_model(home, remote, index.model) if index.model else None
    with closing(mirror.Mirror(home)) as copy:
        state.seq, state.epoch = copy.follow(remote, index)
        afresh = done.new_model or state.epoch != old.epoch
        changed = copy.items_after(old.seq if state.epoch == old.epoch else 0)
        done.changes = len(changed)
        if afresh or changed:
            work = ({}, copy.items_after(0)) if afresh else (shelves, changed)
            state.shelves, skipped = restack(home, model, copy, *work)
            done.complaints += skipped
    opened = [shelves.get(name) or open_shelf(home, name) for name in state.shelves]
    _try(Edition(model, opened, state.live, state.timezone))
    documents.write(home, state)
    return done


def _fetch_model(home: Path, remote: Remote, name: str) -> Model:
    data = remote.read(feed.model_target(MANIFEST))
    about = parse_manifest(data, BundleManifest, "the new model")
    if hashlib.sha256(data).hexdigest() != name or any(Path(file).name != file for file in about.files):
        raise UpdateError("the model is not the one that the index names")
    files = {file: remote.read(feed.model_target(file)) for file in about.files}
    shutil.rmtree(home / MODELS / name, ignore_errors=True)
    write_folder(home / MODELS / name, about, files, private=True)
    return Model(home / MODELS / name)


def _live(data: bytes, complaints: list[str]) -> dict[str, Readings]:
    found = {}
    for item, readings in msgspec.json.decode(data, type=dict[str, msgspec.Raw]).items():
        try:
            found[item] = msgspec.json.decode(readings, type=Readings)
        except msgspec.DecodeError as error:
            complaints.append(f'Skipped the live values of "{item}": {error}.')
    return found


def _try(edition: Edition) -> None:
    """Run both graphs once."""
    try:
        history = list(edition.catalogue.row_of)[-1:]
        Recommender(lambda: (edition, Private())).recommend(history, interests="trial")
    except Exception as error:  # onnxruntime's errors share no base class
        raise UpdateError(f"it does not rank on this device ({str(error)[:200]})") from error


def _sweep(home: Path) -> None:
    """Remove all that the state does not name. A recommender that has such files open keeps them."""
    try:
        state = documents.read(home, State)
    except StoreError:
        return
    for path in (*home.glob(f"{MODELS}/*"), *home.glob(f"{SHELVES}/*")):
        if _OUR_FOLDER.fullmatch(path.name) and path.name not in (state.model, *state.shelves):
            shutil.rmtree(path, ignore_errors=True)
    for draft in drafts(home / State.NAME):
        draft.unlink()
