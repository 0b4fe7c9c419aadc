"""Publishing a bundle, with its profiles, to a repository."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from edge_runtime import Recommender
from edge_runtime.shelf import Shelf, Status
from export.targets import write_target
from protocol.errors import StoreError, UsageError
from protocol.feed import model_target
from protocol.folders import MANIFEST, Folder, parse_manifest
from protocol.manifest import BundleManifest, Summary
from protocol.profile import ProfilesManifest, parse_profile
from server_train.registry.repository import Repository

SHARP_FALL = 0.3


def publish(
    bundle: Path, repository: Path, profiles: Path | None = None, force: bool = False
) -> tuple[Repository, int]:
    """Also returns how many of the bundle's SDs the registry's own entries override. A rollback is an old bundle."""
    folder = Folder(bundle, BundleManifest)
    Recommender.open(bundle).recommend(interests="trial")  # runs both graphs
    about, shelf = folder.manifest, Shelf(folder, folder.manifest.arrays)
    files = {MANIFEST: msgspec.json.encode(about), **{name: bytes(folder[name]) for name in about.files}}
    private = list(_profiles(profiles, about.model_id)) if profiles else None
    listed = [row for row, status in enumerate(shelf.arrays["status"]) if status != Status.UNLISTED]
    found = Repository(repository, create=True)
    with found.locked():
        state, before = found.published(), found.published()
        if not force and (live := found.database.get("summary", Summary)):
            _check_fall(live, about.summary)
        state.model, state.timezone = hashlib.sha256(files[MANIFEST]).hexdigest(), about.timezone
        for name, data in files.items():
            state.add(write_target(found.public, model_target(name), data))
        with found.database.transaction() as connection:
            connection.execute("DELETE FROM catalogue")
            rows = ((shelf.ids[row], msgspec.json.encode(shelf.service(row))) for row in listed)
            connection.executemany("INSERT INTO catalogue VALUES (?, ?)", rows)
            if private is not None or found.database.get("model id", str) != about.model_id:
                connection.execute("DELETE FROM profiles")
                kept = [
                    (user, data) for user, data in private or () if found.people.may_have_profile(user, about.created)
                ]
                connection.executemany("REPLACE INTO profiles VALUES (?, ?)", kept)
            found.database.set("summary", about.summary)
            found.database.set("model id", about.model_id)
            found.save(state, before)
        found.release()
    return found, found.database.one("SELECT count(*) FROM catalogue JOIN changes USING (item)")


def _profiles(path: Path, model_id: str) -> Iterator[tuple[str, bytes]]:
    if not (path / MANIFEST).is_file():
        raise StoreError(f"{path} is not a folder of profiles. Name one that `export --profiles` wrote.")
    manifest = parse_manifest((path / MANIFEST).read_bytes(), ProfilesManifest, path)
    if manifest.model_id != model_id:
        raise UsageError(f"The profiles in {path} belong to another model. Export the bundle's run with --profiles.")
    for name in manifest.files:
        data = (path / name).read_bytes()
        yield parse_profile(data, path / name).user, data


def _check_fall(live: Summary, new: Summary) -> None:
    """A broken export of the shop's data trains without any error. This is where it shows."""
    for name, what in (("items", "catalogue"), ("interactions", "log"), ("validation", "validation figure")):
        was, now = getattr(live, name), getattr(new, name) or 0
        if was and now < was * (1 - SHARP_FALL):
            raise UsageError(
                f"Not published: the {what} has fallen from {was:,.6g} to {now:,.6g}, by more than {SHARP_FALL:.0%}. "
                "Check the data, or pass --force."
            )
