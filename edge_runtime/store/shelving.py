"""Changes to shelves. They stack like a log, so that a small change writes little however large the feed is."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from edge_runtime.model import Model, lay_out_overlay
from edge_runtime.shelf import Shelf, Status
from edge_runtime.store.current import SHELVES
from edge_runtime.store.mirror import Mirror
from protocol.folders import write_folder
from protocol.manifest import ShelfManifest
from protocol.service import Service, decode_service

_MOST_ROWS = 10_000  # of one shelf, which bounds the work that one change can cause


def restack(
    home: Path, model: Model | None, mirror: Mirror, shelves: dict[str, Shelf], changed: list[str]
) -> tuple[list[str], list[str]]:
    """The shelves' names after the changes, and a complaint for each SD that was skipped.

    A shelf is written again with the new one if it is not much larger, or if most of it has been replaced.
    """
    newer, pending, kept = set(changed), list(changed), list[str]()
    for name, shelf in reversed(shelves.items()):
        current = [item for item in shelf.ids if item not in newer]
        newer.update(current)
        if 2 * len(current) <= len(shelf.ids) or len(current) <= min(2 * len(pending), _MOST_ROWS - len(pending)):
            pending += current
        else:
            kept.insert(0, name)
    complaints: list[str] = []
    older = set(model.row_of if model else ()).union(*(shelves[name].ids for name in kept))
    for at in range(0, len(pending), _MOST_ROWS):
        found = list(_read(mirror, pending[at : at + _MOST_ROWS], complaints))
        # A withdrawal needs a place only while something older still lists the item.
        found = [(one, status) for one, status in found if not status or one.item in older]
        if not shelves:  # with no shelf to override, an SD that the bundle has just so needs no place
            found = [(service, status) for service, status in found if status or not _in_bundle(model, service)]
        if found:
            files, arrays = lay_out_overlay(model, *zip(*found, strict=True))
            kept.append(os.urandom(8).hex())
            write_folder(home / SHELVES / kept[-1], ShelfManifest(arrays=arrays), files, private=True)
    return kept, complaints


def _read(mirror: Mirror, items: list[str], complaints: list[str]) -> Iterator[tuple[Service, Status]]:
    for item, data in mirror.services(items):
        try:
            service = Service(item) if data == b"null" else decode_service(data)
            if service.item != item:
                raise msgspec.ValidationError("it has another id than its entry")
        except msgspec.DecodeError as error:
            complaints.append(f'Skipped the SD of "{item}": {error}.')
        else:
            yield service, Status.WITHDRAWN if data == b"null" else Status.LISTED


def _in_bundle(model: Model | None, service: Service) -> bool:
    row = model and model.row_of.get(service.item)
    if model is None or not isinstance(row, int):
        return False
    return model.shelf.arrays["status"][row] != Status.UNLISTED and model.shelf.service(row) == service
