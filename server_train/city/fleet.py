"""`simulate`: a fleet of real runtimes that move, change networks and lose connections, while providers write."""

import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import msgspec
import numpy as np
from tuf.api.exceptions import DownloadError

from edge_runtime import Context, Device, Recommender, Service
from edge_runtime.store import documents
from edge_runtime.store.transport import Transport
from protocol import feed
from protocol.errors import UpdateError, UsageError
from server_train.registry.repository import Repository
from server_train.registry.server import serving

_NETWORKS = ("wifi", "4g", "5g")
_LOSS = 0.15  # of the syncs
_STEP_DEGREES = 0.004
_WRITE_PAUSE_S = 0.1
_AT_ONCE = 8
_MOST_DEVICES = 2000


class Outcome(msgspec.Struct, frozen=True):
    devices: int
    writes: int
    syncs: int
    connections_lost: int
    other_failures: int
    withdrawn_services_shown: int  # by a device that had synced the withdrawal
    devices_on_the_final_feed: int
    writes_lost: int
    median_freshness_s: float  # from a write's acknowledgement until a device has it
    p95_freshness_s: float
    first_sync_kB: float
    later_kB_per_device: float
    median_sync_ms: float
    median_recommend_ms: float
    p99_recommend_ms: float


class _Radio(Transport):
    """A connection that breaks after `chunks_left` more chunks, if that is set."""

    chunks_left: int | None = None
    broke = False

    def stream(self, request: urllib.request.Request) -> Iterator[bytes]:
        for chunk in super().stream(request):
            if self.chunks_left is not None:
                self.chunks_left -= 1
                if self.chunks_left < 0:
                    self.broke = True
                    raise DownloadError("the connection was lost")
            yield chunk


@dataclass
class _Client:
    device: Device
    rng: np.random.Generator
    position: list[float] | None
    radio: _Radio = field(default_factory=_Radio)
    recommender: Recommender | None = None
    versions: list[tuple[float, int]] = field(default_factory=list)  # when it had which change
    shown: list[tuple[int, str]] = field(default_factory=list)  # what it showed while it had which change
    sync_seconds: list[float] = field(default_factory=list)
    rank_seconds: list[float] = field(default_factory=list)
    failures: list[bool] = field(default_factory=list)  # whether each was a lost connection

    def sync(self, loss: float = 0.0) -> None:
        self.radio.chunks_left = int(self.rng.integers(5)) if self.rng.random() < loss else None
        self.radio.broke, start = False, time.perf_counter()
        try:
            self.device.sync(self.radio)
        except UpdateError:
            self.failures.append(self.radio.broke)
        else:
            self.sync_seconds.append(time.perf_counter() - start)
            self.versions.append((time.time(), documents.read(self.device.home, documents.State).seq))

    def live_a_while(self) -> None:
        self.sync(_LOSS)
        if not self.versions:
            return
        self.recommender = self.recommender or self.device.recommender()
        if self.position:
            self.position = np.clip(
                self.position + self.rng.normal(0, _STEP_DEGREES, 2), (-90, -180), (90, 180)
            ).tolist()
        latitude, longitude = self.position or (None, None)
        context = Context(latitude=latitude, longitude=longitude, network=str(self.rng.choice(_NETWORKS)))
        everything = self.recommender.recommend(k=1000, context=context)  # takes up the sync, too
        self.shown += [(self.versions[-1][1], one.item) for one in everything]
        start = time.perf_counter()
        found = self.recommender.recommend(context=context)
        self.rank_seconds.append(time.perf_counter() - start)
        if found:
            self.device.record([found[int(self.rng.integers(len(found)))].item])


class _Providers(threading.Thread):
    """Add, edit and withdraw services, and report free spaces, over HTTP."""

    def __init__(self, repository: Repository, url: str, services: list[Service], rng: np.random.Generator) -> None:
        super().__init__(daemon=True)
        self._repository, self._url, self._rng, self._tokens = repository, url, rng, dict[str, str]()
        self._listed, self._patterns = [one for one in services if one.provider], list(services)
        self.ended, self.writes, self.failures = threading.Event(), 0, 0
        self.acknowledged: list[tuple[float, int]] = []
        self.expected: dict[str, str | None] = {}  # the title that each item should end with
        self.withdrawn: dict[str, int] = {}

    def run(self) -> None:
        while not self.ended.wait(_WRITE_PAUSE_S):
            self.writes += 1
            try:
                self._write(str(self._rng.choice(["add", "edit", "withdraw", "live"])) if self._listed else "add")
            except DownloadError:
                self.failures += 1

    def _write(self, kind: str) -> None:
        pool = self._patterns if kind == "add" else self._listed
        service = pool[at := int(self._rng.integers(len(pool)))]
        if kind == "live":
            places = [one for one in self._listed if one.provider == service.provider and one.latitude is not None]
            self._call(
                "PATCH",
                feed.LIVE_PATH,
                service,
                {one.item: {"free_spaces": int(self._rng.integers(5))} for one in places[:200]},
            )
            return
        title = f"{(service.title or service.item)[:200].partition(' #')[0]} #{self.writes}"
        service = msgspec.structs.replace(
            service, title=title, opening_hours=service.opening_hours and "Mo-Su 06:00-23:00"
        )
        if kind == "add":
            service = msgspec.structs.replace(
                service, item=f"simulated-{self.writes}", provider=service.provider or "Simulated"
            )
        path = f"{feed.SERVICES_PATH}/{quote(service.item, safe='')}"
        self._call(*(("DELETE", path, service, None) if kind == "withdraw" else ("PUT", path, service, service)))
        seq = self._repository.database.one("SELECT seq FROM changes WHERE item = ?", service.item)
        self.acknowledged.append((time.time(), seq))
        self.expected[service.item] = None if kind == "withdraw" else title
        if kind == "withdraw":
            self.withdrawn[self._listed.pop(at).item] = seq
        elif kind == "add":
            self._listed.append(service)

    def _call(self, method: str, path: str, service: Service, body: object) -> None:
        name = service.values("provider")[0]
        if name not in self._tokens:
            self._tokens[name] = self._repository.people.add_token("provider", name)
        Transport().call(method, f"{self._url}/{path}", self._tokens[name], body)


def simulate(
    original: Repository, devices: int = 50, rounds: int = 10, seed: int = 0, at_once: int = _AT_ONCE
) -> Outcome:
    """Providers write to a scratch copy, so the repository itself stays as it is."""
    services = [service for _, _, service in original.services.everything() if service]
    if not services or not 1 <= devices <= _MOST_DEVICES or rounds < 1 or seed < 0:
        raise UsageError(f"This needs a repository with services, 1 to {_MOST_DEVICES} devices, and a round or more.")
    rng = np.random.default_rng(seed)
    places = [
        [one.latitude, one.longitude] for one in services if one.latitude is not None and one.longitude is not None
    ]
    with tempfile.TemporaryDirectory() as scratch:
        original.back_up(Path(scratch) / "repository")
        repository = Repository(Path(scratch) / "repository")
        with serving(repository) as url, ThreadPoolExecutor(at_once) as pool:
            fleet = [
                _Client(Device(Path(scratch) / str(at)), own, places[own.integers(len(places))] if places else None)
                for at, own in enumerate(rng.spawn(devices))
            ]
            for client in fleet:
                client.device.init(url, repository.path / "root.json")
            list(pool.map(_Client.sync, fleet))
            first = np.mean([client.radio.received for client in fleet])
            (providers := _Providers(repository, url, services, rng)).start()
            try:
                for _ in range(rounds):
                    list(pool.map(_Client.live_a_while, fleet))
                    time.sleep(2 * _WRITE_PAUSE_S)
            finally:
                providers.ended.set()
                providers.join()
            repository.release()
            list(pool.map(_Client.sync, fleet))
            return _outcome(repository, fleet, providers, float(first))


def _outcome(repository: Repository, fleet: list[_Client], providers: _Providers, first: float) -> Outcome:
    final = {item: service for item, _, service in repository.services.everything()}

    def is_level(client: _Client) -> bool:
        recommender = client.recommender or client.device.recommender()
        found = ((recommender.get(item), service) for item, service in final.items())
        return all(
            (got and msgspec.structs.replace(got, live=None)) == (one and msgspec.structs.replace(one, live=None))
            for got, one in found
        )

    def figure(values: list[float], percentile: float, scale: float = 1.0) -> float:
        return round(float(np.percentile(values, percentile)) * scale, 2) if values else 0.0

    ages = [
        max(0.0, next((when for when, has in client.versions if has >= seq), time.time()) - written)
        for client in fleet
        for written, seq in providers.acknowledged
    ]
    failures = [lost for client in fleet for lost in client.failures]
    syncs, ranks = (
        [one for client in fleet for one in client.sync_seconds],
        [one for client in fleet for one in client.rank_seconds],
    )
    return Outcome(
        devices=len(fleet),
        writes=providers.writes,
        syncs=len(syncs),
        connections_lost=sum(failures),
        other_failures=failures.count(False) + providers.failures,
        withdrawn_services_shown=sum(
            providers.withdrawn.get(item, np.inf) <= has for client in fleet for has, item in client.shown
        ),
        devices_on_the_final_feed=sum(map(is_level, fleet)),
        writes_lost=sum(
            ((one := final.get(item)) and one.title) != title for item, title in providers.expected.items()
        ),
        median_freshness_s=figure(ages, 50),
        p95_freshness_s=figure(ages, 95),
        first_sync_kB=round(first / 1000, 1),
        later_kB_per_device=round(float(np.mean([client.radio.received for client in fleet]) - first) / 1000, 1),
        median_sync_ms=figure(syncs, 50, 1000),
        median_recommend_ms=figure(ranks, 50, 1000),
        p99_recommend_ms=figure(ranks, 99, 1000),
    )
