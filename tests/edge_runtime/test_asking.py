import json
import os
import subprocess
import sys
import time

import pytest

from edge_runtime import Context, Recommender, Service
from protocol.errors import UsageError

ALWAYS = Context(timeless=True)


def test_similar_search_and_get(bundle):
    device = Recommender.open(bundle, [Service("tea", "Tōkyō Tea House 東京茶屋", category="cafe")])
    assert {one.service.category for one in device.similar("parking-campus-north", 3, ALWAYS)} == {"parking"}
    assert [one.item for text in ("tokyo hou", "東京") for one in device.search(text)] == ["tea", "tea"]
    assert device.search("") == device.search("tokyo nothing") == []
    campus, centre = (
        device.search("car park", 3, [item], ALWAYS) for item in ("parking-campus-north", "parking-docklands-east")
    )
    assert campus != centre
    assert (device.get("tea").category, device.get("nope")) == ("cafe", None)


def test_ties_break_by_row(bundle):
    twins = [Service(f"twin-{9 - at}", category="games") for at in range(8)]
    found = Recommender.open(bundle, twins).recommend(["app-nimble-tiles"], only=[one.item for one in twins])
    assert [one.service for one in found] == twins


def test_a_clock_from_before_the_bundle_hides_nothing(bundle, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 3 * 3600.0)
    assert len(Recommender.open(bundle).recommend(k=1000)) == 240


@pytest.mark.parametrize(
    "arguments",
    [{"history": "a,b"}, {"history": [7]}, {"k": -1}, {"k": 2.5}, {"sort": "distance"}, {"max_per_category": 0}],
)
def test_mistaken_arguments(bundle, arguments):
    with pytest.raises(UsageError):
        Recommender.open(bundle).recommend(**arguments)


def test_the_commands(edge, bundle, tmp_path):
    (tmp_path / "used").write_text("app-nimble-tiles\nparking-campus-north\n")
    said = edge(
        "why-not",
        "parking-campus-north",
        "--bundle",
        bundle,
        "--at",
        "-33.9,151.2",
        "--time",
        "2027-01-12T03:00",
        "--history",
        f"@{tmp_path}/used",
    )
    assert said.out == "parking-campus-north is hidden: in the history; service radius; opening hours.\n"
    assert (
        len(
            json.loads(
                edge("search", "pharmacy", "--bundle", bundle, "-k", 2, "--json", "--time", "2027-01-12T12:00").out
            )
        )
        == 2
    )
    assert "similar to Nimble Tiles" in edge("similar", "app-nimble-tiles", "--bundle", bundle).out
    for flags, cause in [
        (["--context", "wether=rain"], '"wether" is not a context key'),
        (["--context", "rain"], "weather=rain"),
        (["--within", "2"], "needs a position"),
        (["--at", "52"], "no position"),
        (["--at", "a,b"], "not a number"),
        (["--budget", "lots"], 'budget "lots"'),
        (["--time", "noon"], "no time"),
        (["--services", tmp_path / "none.jsonl"], "none.jsonl"),
    ]:
        assert cause in edge.refused("recommend", "--bundle", bundle, *flags)


def test_sd_text_stays_text_in_a_terminal(edge, bundle, tmp_path):
    (tmp_path / "new.jsonl").write_text(json.dumps({"item": "x", "title": "\x1b[2Jgone\n 2. fake\u202e\x9b"}))
    for flags in ([], ["--json"]):
        out = edge("recommend", "--bundle", bundle, "--services", tmp_path / "new.jsonl", "--only", "x", *flags).out
        assert out.replace("\n", "").isprintable()
        assert "\n 2." not in out


@pytest.mark.parametrize("first", ["pass", "import os; os.environ['ORT_DISABLE_TELEMETRY'] = '1'; import onnxruntime"])
def test_recommending_opens_no_socket_and_loads_no_update_code(site, first):
    code = f"""{first}
import os, sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and os._exit(9))
from edge_runtime.cli import main
assert main(["recommend", "--home", sys.argv[1], "--at", "52.67,-8.57"]) == 0
assert not {{"tuf", "torch", "scipy", "onnx", "urllib.request", "sqlite3"}} & set(sys.modules)
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
if os.path.isdir("/proc/self/fd"):
    assert not any("socket" in os.readlink(one) for one in os.scandir("/proc/self/fd") if int(one.name) > 2)
"""
    environment = {name: value for name, value in os.environ.items() if name not in ("CI", "ORT_DISABLE_TELEMETRY")}
    done = subprocess.run(
        [sys.executable, "-c", code, site.device.home], env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
