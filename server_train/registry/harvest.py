"""The registry's SDs and events as a dataset folder, which closes the loop to training.

The tables are JSON Lines: nothing in them is lost, and no spreadsheet takes a provider's text for a formula.
"""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from protocol.errors import UsageError
from protocol.folders import Manifest, write_folder
from server_train.registry.repository import Repository

if TYPE_CHECKING:
    from server_train.data.dataset import Dataset


class DatasetManifest(Manifest, frozen=True, kw_only=True):
    KIND: ClassVar[str] = "dataset"


def write_dataset(repository: Repository, out: Path, earlier: "Dataset | None" = None) -> dict[str, int]:
    """With `earlier`, its log and side tables are added, less the users who have had their events deleted."""
    services = [service for _, _, service in repository.services.everything() if service]
    if not services:
        raise UsageError(f"{repository.path} has no services yet. Publish a bundle, or put some.")
    tables: dict[str, list[Any]] = {"items": [msgspec.structs.replace(one, live=None) for one in services]}
    tables |= _tables_of(earlier, repository) if earlier else {"interactions": []}
    had = {(row["user"], row["item"], row["timestamp"]) for row in tables["interactions"]}
    for user, item, stamp, rating in repository.people.events():
        if (user, item, time := datetime.fromisoformat(stamp).replace(microsecond=0)) not in had:
            tables["interactions"].append({"user": user, "item": item, "timestamp": time, "rating": rating})
    files = {f"{name}.jsonl": msgspec.json.Encoder().encode_lines(rows) for name, rows in tables.items() if rows}
    write_folder(out, DatasetManifest(), files, private=True)
    return {name: len(rows) for name, rows in tables.items() if rows}


def _tables_of(dataset: "Dataset", repository: Repository) -> dict[str, list[Any]]:
    import polars as pl

    from server_train.data.log import CONTEXT

    users = pl.Series([None if repository.people.is_erased(user) else user for user in dataset.users], dtype=pl.String)

    def named(frame: pl.DataFrame, *columns: str) -> pl.DataFrame:
        return frame.with_columns(users.gather(frame[column]).alias(column) for column in columns).drop_nulls(columns)

    events = dataset.events.with_columns(
        row=pl.Series([one.item for one in dataset.services]).gather(dataset.events["row"])
    )
    events = events.with_columns(pl.col("time").dt.convert_time_zone("UTC"))
    events = events.rename({"row": "item", "time": "timestamp"}).rename(lambda name: name.removeprefix(CONTEXT))
    return {
        "interactions": named(events, "user").to_dicts(),
        "friends": named(dataset.friends, "user", "friend").to_dicts(),
        "users": named(dataset.groups, "user").to_dicts(),
        "triples": dataset.triples.to_dicts(),
    }
