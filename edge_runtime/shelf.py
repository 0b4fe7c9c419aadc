"""A shelf: SDs laid out as lines and flat arrays, so that opening one parses next to nothing."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from protocol import manifest
from protocol.folders import Folder
from protocol.service import Service, decode_service

Array = NDArray[Any]

NUMBERS = ("latitude", "longitude", "radius_km", "price", "min_bandwidth_kbps", "min_age")
QOS = ("latency_ms", "availability")


class Status(IntEnum):
    LISTED = 0
    UNLISTED = 1  # only the log knows it
    WITHDRAWN = 2
    UNAVAILABLE = 3
    REPLACED = 4  # a later shelf has its SD; never stored


class Schedule(msgspec.Struct, frozen=True, array_like=True):
    """Opening hours with all that they depend on. The position is there only if they follow the sun."""

    hours: str
    timezone: str | None
    country: str | None
    position: tuple[float, float] | None


class Shelf:
    def __init__(self, files: Mapping[str, bytes] | Folder[Any], arrays: Mapping[str, manifest.Array]) -> None:
        self._files = files
        self._records = files[manifest.SERVICES]
        self.ids = self.lines(manifest.IDS)
        self.arrays = {
            name: np.ndarray(place.shape, place.dtype, files[manifest.ARRAYS], place.offset)
            for name, place in arrays.items()
        }
        self._offsets = self.arrays["offsets"].data

    def lines(self, name: str) -> list[str]:
        return str(self._files[name], "utf-8").split("\n")[:-1]

    def service(self, row: int) -> Service:
        return decode_service(self._records[self._offsets[row] : self._offsets[row + 1]])

    def rows_with(self, term: str, prefix: bool = False) -> Array:
        """The rows that have a token, or any token that starts with it (a row may then repeat)."""
        first = bisect_left(self._terms, term)
        last = bisect_left(self._terms, term + ("\U0010ffff" if prefix else "\0"))
        offsets = self.arrays["term_offsets"]
        return self.arrays["term_rows"][offsets[first] : offsets[last]]

    def schedules(self) -> list[Schedule]:
        return msgspec.json.Decoder(Schedule).decode_lines(self._files[manifest.SCHEDULES])

    @cached_property
    def _terms(self) -> list[str]:
        return self.lines(manifest.TERMS)


def lay_out(
    services: Sequence[Service], tokens: Sequence[Sequence[str]], status: Sequence[Status], more: Mapping[str, Array]
) -> tuple[dict[str, bytes], dict[str, manifest.Array]]:
    """The files of a shelf, and where its arrays lie. `more` holds the arrays that belong to the model."""
    records = [msgspec.json.encode(service) + b"\n" for service in services]
    postings: dict[str, list[int]] = {}
    for row, found in enumerate(tokens):
        for term in found:
            postings.setdefault(term, []).append(row)
    terms = sorted(postings)
    schedules: dict[Schedule | None, int] = {None: 0}
    pairs = zip(services, status, strict=True)
    arrays: dict[str, Array] = {
        "offsets": np.cumsum([0, *map(len, records)], dtype=np.uint32),
        "status": np.array(
            [state or (Status.UNAVAILABLE if one.available is False else 0) for one, state in pairs],
            np.uint8,
        ),
        "term_offsets": np.cumsum([0, *(len(postings[term]) for term in terms)], dtype=np.uint32),
        "term_rows": np.array([row for term in terms for row in postings[term]], np.uint32),
        "schedule": np.array([schedules.setdefault(_schedule(one), len(schedules)) for one in services], np.uint32),
        "live_rows": np.array([row for row, one in enumerate(services) if one.live], np.uint32),
        **more,
    }
    columns = {
        **{name: [getattr(one, name) for one in services] for name in NUMBERS},
        **{name: [one.qos and getattr(one.qos, name) for one in services] for name in QOS},
        "valid_until": [one.valid_until and one.valid_until.timestamp() for one in services],
    }
    arrays |= {name: np.array(cells, np.float64) for name, cells in columns.items() if cells.count(None) < len(cells)}
    packed, places = bytearray(), {}
    for name, array in arrays.items():
        places[name] = manifest.Array(array.dtype.name, array.shape, len(packed))
        packed += array.tobytes() + bytes(-array.nbytes % 8)
    files = {
        manifest.SERVICES: b"".join(records),
        manifest.IDS: join_lines([service.item for service in services]),
        manifest.TERMS: join_lines(terms),
        manifest.SCHEDULES: msgspec.json.Encoder().encode_lines(list(schedules)[1:]),
        manifest.ARRAYS: bytes(packed),
    }
    return files, places


def join_lines(lines: Sequence[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _schedule(service: Service) -> Schedule | None:
    if not service.opening_hours:
        return None
    position = None
    solar = any(event in service.opening_hours for event in ("sunrise", "sunset", "dawn", "dusk"))
    if solar and service.latitude is not None and service.longitude is not None:
        position = round(service.latitude, 1), round(service.longitude, 1)
    return Schedule(service.opening_hours, service.timezone, service.country, position)
