"""What a change costs with a large feed, syncs that are killed, and a fleet."""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.device import LARGE
from benchmarks.workbench import BIN, Rows, Workbench, command
from edge_runtime import Context, Device, Service
from edge_runtime.store.transport import Transport
from export import targets
from protocol.feed import SERVICES_PATH
from server_train.city.fleet import simulate
from server_train.registry.publishing import publish
from server_train.registry.repository import Repository
from server_train.registry.server import serving


def _megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def _device(home: Path, url: str, repository: Repository) -> Device:
    (device := Device(home)).init(url, repository.path / "root.json")
    device.sync()
    return device


def large_feed(bench: Workbench) -> Rows:
    """100,000 SDs; then every one of them changes, in 500 releases. Disk use is after the grace period."""
    with tempfile.TemporaryDirectory() as scratch:
        repository, _ = publish(bench.bundle(LARGE), Path(scratch, "repo"))
        services = [service for _, _, service in repository.services.everything() if service]
        token = repository.people.add_token("provider", "Bench")
        with serving(repository) as url:
            device, behind = (_device(Path(scratch, name), url, repository) for name in ("device", "behind"))

            def measure() -> dict[str, float]:
                costs = []
                for _ in range(10):
                    Transport().call("PUT", f"{url}/{SERVICES_PATH}/new-{time.time_ns()}", token, {"title": "New"})
                    start = time.perf_counter()
                    while not (done := device.sync()).changes:
                        pass
                    costs.append((done.received / 1000, time.perf_counter() - start))
                grace, targets.GRACE_S = targets.GRACE_S, 0
                repository.maintain()
                targets.GRACE_S = grace
                process = command(BIN / "edge_runtime", "recommend", "--home", device.home, "--history", "app.1")
                return {
                    **dict(zip(("worst_change_kb", "worst_change_s"), np.max(costs, 0), strict=True)),
                    "no_change_kb": device.sync().received / 1000,
                    "repository_mb": _megabytes(repository.path),
                    "device_mb": _megabytes(device.home),
                    "recommend_process_s": process.seconds,
                }

            yield "100,000 SDs", measure()
            for turn, first in enumerate(range(0, len(services), 200)):
                repository.services.put(
                    msgspec.structs.replace(one, title="Edited") for one in services[first : first + 200]
                )
                repository.release()
                if turn % 50 == 49:
                    device.sync()
            yield "after 100,000 changes", measure()
            start, done = time.perf_counter(), behind.sync()
            yield (
                "a device that missed them all",
                {"changes": done.changes, "mb": done.received / 1e6, "seconds": time.perf_counter() - start},
            )


def kills(bench: Workbench) -> Rows:
    """Each round's sync has a model and a change to fetch, and is killed at a random time after its start-up."""
    rng, always, survived, killed = np.random.default_rng(0), Context(timeless=True), 0, 0
    with (
        tempfile.TemporaryDirectory() as scratch,
        serving(repository := Repository(Path(scratch, "repo"), create=True)) as url,
    ):
        repository.services.put([Service("first")])
        repository.release()
        before = _device(Path(scratch, "before"), url, repository)
        publish(bench.bundle("city"), repository.path)
        repository.services.put([Service("second")])
        repository.release()
        device, states = Device(Path(scratch, "home")), [1, 242]
        sync: list[str | Path] = [BIN / "edge_runtime", "sync", "--home", device.home]
        shutil.copytree(before.home, device.home, symlinks=True)
        whole, idle = command(*sync).seconds, command(*sync).seconds
        for _ in range(200):
            shutil.rmtree(device.home)
            shutil.copytree(before.home, device.home, symlinks=True)
            with subprocess.Popen(sync, stdout=subprocess.DEVNULL) as process:
                time.sleep(rng.uniform(0.7 * idle, whole))
                process.kill()
            killed += process.returncode < 0
            ranked = len(device.recommender().recommend(k=1000, context=always))
            device.sync()
            survived += ranked in states and len(device.recommender().recommend(k=1000, context=always)) == states[1]
    yield "200 rounds", {"killed": killed, "ranked_and_then_synced": survived}


def fleet(bench: Workbench) -> Rows:
    with tempfile.TemporaryDirectory() as scratch:
        repository, _ = publish(bench.bundle("city"), Path(scratch, "repo"))
        for devices, rounds, at_once in ((200, 3, 8), (500, 1, 100)):
            yield f"{at_once} at once", msgspec.structs.asdict(simulate(repository, devices, rounds, at_once=at_once))
