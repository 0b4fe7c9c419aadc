"""One test for each way in which a sync can fail. Each leaves the last good state ranking, and the next sync mends."""

import functools
import http.server
import resource
import shutil
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import msgspec
import pytest
from tuf.ngclient._internal import trusted_metadata_set

from edge_runtime import Context, Device, Service
from edge_runtime.store.transport import Transport
from protocol.errors import UpdateError
from protocol.folders import Folder, write_folder
from protocol.manifest import BundleManifest
from server_train.registry import publishing
from server_train.registry.publishing import publish
from server_train.registry.repository import Repository


class Host(http.server.SimpleHTTPRequestHandler):
    """A plain static host, which records requests and can misbehave."""

    def do_GET(self):
        self.server.requests.append(self.requestline + "\n" + str(self.headers))
        if self.server.fault and "/targets/feed/" in self.path:
            self.send_response(200)
            self.end_headers()
            try:
                for _ in range(100):
                    self.server.fault(self.wfile)
            except OSError:
                return
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def world(bundle, tmp_path):
    """A device that has synced from static files, and one change that it has not seen."""
    repository, _ = publish(bundle, tmp_path / "repo")
    host = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Host, directory=repository.public))
    host.requests, host.fault = [], None
    threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
    device = Device(tmp_path / "home")
    device.init(f"http://127.0.0.1:{host.server_port}", repository.path / "root.json")
    device.sync()
    device.record(["app-nimble-tiles"])

    def ranking():
        return device.recommender().recommend(k=1000, context=Context(timeless=True))

    before = ranking()
    repository.services.put([Service("fresh")])
    repository.release()

    def refused(cause, transport=None):
        with pytest.raises(UpdateError, match=cause):
            device.sync(transport)
        assert ranking() == before

    def mends():
        device.sync()
        assert len(ranking()) == len(before) + 1

    command = [sys.executable, "-m", "edge_runtime", "sync", "--home", device.home]
    yield SimpleNamespace(**locals())
    host.shutdown()
    host.server_close()


@pytest.mark.parametrize(
    "pattern", ["targets/feed/*", "targets/*index*", "metadata/*.targets.json", "metadata/timestamp.json"]
)
@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9] + b"9" + data[-8:], lambda data: data[:-9]], ids=["changed", "truncated"]
)
def test_a_damaged_file(world, pattern, damage):
    files = {one: one.read_bytes() for one in world.repository.public.glob(f"v1/{pattern}")}
    for one, data in files.items():
        one.write_bytes(damage(data) if damage(data) != data else data[:-1])
    world.refused("not the one that was signed|damaged|not signed")
    for one, data in files.items():
        one.write_bytes(data)
    world.mends()


def test_an_endless_file(world):
    world.host.fault = lambda out: out.write(bytes(2**16))
    world.refused("longer than")


@pytest.mark.parametrize("drip", [b"", b"x"])
def test_a_stalled_server(world, drip):
    world.host.fault = lambda out: (out.write(drip), time.sleep(0.05))
    world.refused("timed out|too slow", Transport(patience_s=0.5))
    world.host.fault = None
    world.mends()


def test_a_wrong_key(world, bundle, tmp_path):
    impostor, _ = publish(bundle, tmp_path / "impostor")
    shutil.copytree(impostor.public, world.repository.public, dirs_exist_ok=True)
    world.refused("not signed by a key")


def test_a_replayed_older_version(world):
    stamp = world.repository.public / "v1/metadata/timestamp.json"
    older = stamp.read_bytes()
    world.repository.release(force=True)
    world.host.fault = lambda out: None
    world.refused("not the one")
    world.host.fault = None
    stamp.write_bytes(older)
    world.refused("older version")


def test_a_model_that_does_not_load(world, bundle, tmp_path, monkeypatch):
    good = Folder(bundle, BundleManifest)
    write_folder(
        tmp_path / "bad",
        good.manifest,
        {name: b"junk" if name == "encode.onnx" else good[name][:] for name in good.manifest.files},
    )
    monkeypatch.setattr(
        publishing, "Recommender", SimpleNamespace(open=lambda _: SimpleNamespace(recommend=lambda **_: []))
    )
    publish(tmp_path / "bad", world.repository.path)
    world.refused(r"cannot load encode\.onnx")
    publish(bundle, world.repository.path)
    world.mends()


@pytest.mark.parametrize("room", [100, 6000])
def test_a_full_disk(world, room):
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
    done = subprocess.run(world.command, preexec_fn=limit, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert world.ranking() == world.before
    world.mends()


@pytest.mark.parametrize("step", [2, 9, 14, 19, 23])
def test_kill_9_at_some_step(world, built, step):
    publish(built("kgep").bundle, world.repository.path)
    code = f"""import os, sys, itertools
from edge_runtime import Device
steps = itertools.count()
def hook(event, arguments):
    writes = event == "open" and "x" in str(arguments[1]) or event in ("os.rename", "os.remove", "os.mkdir")
    if writes and next(steps) == {step} * 2:
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
Device(sys.argv[1]).sync()"""
    assert subprocess.run([sys.executable, "-c", code, world.device.home]).returncode == -9
    assert (found := world.ranking()) == world.before or len(found) == len(world.before) + 1
    world.mends()


def test_two_syncs_at_once(world):
    both = [subprocess.Popen(world.command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert sorted(one.communicate()[0].partition(" (")[0] for one in both) == [
        "Synced: 1 changed services",
        "Synced: no change",
    ]
    world.mends()


@pytest.mark.parametrize("year", [1970, 2040])
def test_a_wrong_clock(world, monkeypatch, year):
    now = datetime(year, 1, 2, tzinfo=UTC)
    clock = SimpleNamespace(datetime=SimpleNamespace(now=lambda _: now), timezone=SimpleNamespace(utc=UTC), UTC=UTC)
    monkeypatch.setattr(trusted_metadata_set, "datetime", clock)
    monkeypatch.setattr(time, "time", now.timestamp)
    if year == 2040:
        world.refused("expired, or this device's clock is ahead")
        assert len(world.device.recommender().recommend()) == 10
        monkeypatch.undo()
    world.mends()


def test_a_server_restored_from_backup(world, tmp_path):
    world.repository.back_up(tmp_path / "backup")
    world.repository.services.put([Service("lost")])
    world.repository.services.withdraw(["fresh"])
    world.repository.release()
    world.device.sync()
    shutil.rmtree(world.repository.path)
    (tmp_path / "backup").rename(world.repository.path)
    Repository(world.repository.path).maintain(force=True)
    world.mends()
    assert world.device.recommender().get("lost") is None


@pytest.mark.parametrize("pattern", ["models/*/model.onnx", "shelves/*/ids.txt", "state.json"])
def test_what_rots_on_the_disk_is_fetched_again(world, pattern):
    world.mends()
    next(world.device.home.glob(pattern)).write_bytes(b"rot")
    world.mends()


def test_a_bad_sd_is_skipped_and_reported(world):
    world.repository.services.put([Service("bad", price=-1)])
    world.repository.release()
    assert 'Skipped the SD of "bad"' in world.device.sync().complaints[0]
    world.mends()


def test_what_a_device_sends_says_nothing_about_it(world, tmp_path):
    world.host.requests.clear()
    world.device.save_settings(Context(latitude=52.6736, longitude=-8.5724))
    shutil.rmtree(world.device.home / "trust"), (world.device.home / "state.json").unlink()
    world.device.sync()
    used = world.host.requests[:]
    world.host.requests.clear()
    other = Device(tmp_path / "other")
    other.init(
        msgspec.json.decode((world.device.home / "source.json").read_bytes())["url"],
        world.repository.path / "root.json",
    )
    other.sync()
    assert used == world.host.requests  # a device with no history and no position sends the very same bytes
    assert {line.partition(":")[0] for request in used for line in request.split("\n")[1:] if line} == {
        "Host",
        "User-Agent",
        "Accept-Encoding",
        "Connection",
    }
