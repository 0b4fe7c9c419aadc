import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from edge_runtime import Context, Device, Service
from edge_runtime.store import shelving
from protocol.errors import StoreError, UnknownItemWarning, UsageError
from server_train.registry.publishing import publish

ALWAYS = Context(timeless=True)
GAME, PARK = "app-nimble-tiles", "parking-campus-north"


def listed(recommender):
    return {one.item for one in recommender.recommend(k=10_000, context=ALWAYS)}


def all_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_record_dismiss_forget_and_settings(edge, site):
    home, recommender = ("--home", site.device.home), site.device.recommender()
    assert edge("record", GAME, *home).code == edge("dismiss", PARK, *home).code == 0
    assert not {GAME, PARK} & listed(recommender)
    assert "because you use Nimble Tiles" in edge("recommend", *home).out
    assert edge("settings", "--budget", 0, "--platform", "ios", *home).out == "platform=ios, budget=0.0\n"
    assert not any(one.service.price for one in recommender.recommend(k=500))
    assert any(one.service.price for one in recommender.recommend(k=500, context=Context(budget=99)))
    status = json.loads(edge("status", "--json", *home).out)
    assert (status["model"], status["services"], status["history"], status["dismissed"]) == ("blend", 240, 1, 1)
    edge("forget", *home)
    assert len(listed(recommender)) == 240
    assert site.device.home.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("named", [["my-secret"], None])
def test_forget_leaves_no_byte(site, named):
    site.device.share_events(site.token("user", "u"))
    with pytest.warns(UnknownItemWarning):
        site.device.record(["my-secret", GAME])
    (site.device.home / ".private.json.0123abcd").write_text("my-secret")
    with (site.device.home / "private.json").open("rb") as unlinked:
        site.device.forget(named)
        assert not unlinked.read().strip(b"\0")
    assert b"my-secret" not in all_bytes(site.device.home)
    assert site.device.memory().history == ([GAME] if named else [])


def test_a_running_recommender_takes_up_syncs_while_threads_use_it(site, built):
    recommender, done = site.device.recommender(), threading.Event()
    site.device.record([GAME])

    def ask():
        sizes = set()
        while not done.wait(0.005):
            sizes.add(len(recommender.recommend(context=ALWAYS)))
        return sizes

    with ThreadPoolExecutor(3) as pool:
        asking = [pool.submit(ask) for _ in range(3)]
        try:
            site.repository.services.put([Service("fresh", category="games")])
            site.repository.services.withdraw([PARK])
            site.sync()
            publish(built("kgep").bundle, site.repository.path)
            assert site.sync().new_model
        finally:
            done.set()
    assert [one.result() for one in asking] == [{10}] * 3
    assert {"fresh", PARK, GAME} & listed(recommender) == {"fresh"}
    assert recommender.why_not(PARK, context=ALWAYS) == ["withdrawn"]
    assert len(list(site.device.home.glob("models/*"))) == 1


def test_many_changes_stay_in_few_small_shelves_and_segments(site, monkeypatch):
    monkeypatch.setattr(shelving, "_MOST_ROWS", 20)
    services, behind = site.repository.services, Device(site.device.home.with_name("behind"))
    behind.init(site.url, site.repository.path / "root.json")
    services.put([Service(f"s{at}", "0") for at in range(50)])
    site.sync(), behind.sync()
    for turn in range(1, 71):
        services.put([Service(f"s{turn * 7 % 50}", str(turn))])
        assert site.sync().received < 15_000
    assert site.sync().received < 2000
    assert len(site.repository.published().stretches) <= 33
    assert len(list(site.device.home.glob("shelves/*"))) <= 10
    behind.sync()
    for recommender in (site.device.recommender(), behind.recommender()):
        assert all(recommender.get(item) == service for item, _, service in services.everything())


def test_events_are_off_until_turned_on_and_can_be_erased(edge, site, built, tmp_path):
    home, people = ("--home", site.device.home), site.repository.people
    publish(built("blend").bundle, site.repository.path, built("blend").profiles)
    site.device.record([PARK])
    (tmp_path / "token").write_text(site.token("user", "resident-0007") + "\n")
    edge("events", "on", "--token", f"@{tmp_path}/token", *home)
    site.device.record([GAME])
    assert "1 events sent" in edge("sync", *home).out
    assert [event[:2] for event in people.events()] == [("resident-0007", GAME)]
    assert site.device.status().profile == "current"
    assert edge("events", "delete", *home).code == 0
    publish(built("blend").bundle, site.repository.path, built("blend").profiles)
    assert (people.events(), people.profile("resident-0007"), site.device.status().profile) == ([], None, "none")
    assert people.profile("resident-0008")


def test_a_stale_profile_is_set_aside_and_named(edge, site, built):
    publish(built("blend").bundle, site.repository.path, built("blend").profiles)
    site.device.share_events(token := site.token("user", "resident-0007"))
    site.sync()
    site.repository.people.revoke(token)
    publish(built("kgep").bundle, site.repository.path)
    assert "401" in site.sync().complaints[0]
    done = edge("recommend", "--home", site.device.home)
    assert (done.code, site.device.status().profile) == (0, "stale")
    assert "profile belongs to another model" in done.err


def test_a_token_never_travels_in_the_clear_or_to_another_server(site):
    site.device.share_events("secret")
    site.device.init("http://apps.example.org", site.repository.path / "root.json")
    assert site.device.memory().token is None
    with pytest.raises(UsageError, match="https"):
        site.device.share_events("secret")


def test_mistakes(edge, site, tmp_path):
    fresh = ("--home", tmp_path / "fresh")
    assert "init" in edge.refused("sync", *fresh)
    assert "nothing to rank" in edge.refused("recommend", *fresh)
    assert "URL" in edge.refused("init", "example.org", "--root", site.repository.path / "root.json", *fresh)
    assert "root.json" in edge.refused("init", site.url, "--root", __file__, *fresh)
    assert "no time" in edge.refused("sync", "--every", "often", *fresh)
    (site.device.home / "private.json").write_text('{"format": 2, "history": 3}')
    with pytest.raises(StoreError, match="Upgrade"):
        site.device.record([GAME])


def test_what_else_is_in_the_home_is_left_alone(site):
    home = site.device.home
    (home / "models/mine").mkdir()
    site.device.record([GAME])
    (home / "private.json.bak").hardlink_to(home / "private.json")
    site.device.record([PARK])
    site.sync()
    assert (home / "models/mine").exists()
    assert GAME in (home / "private.json.bak").read_text()


def test_a_new_token_sends_no_earlier_event(site):
    site.device.share_events(site.token("user", "one"))
    site.device.record([GAME])
    site.device.share_events(site.token("user", "another"))
    assert site.sync().events_sent == 0


def test_a_saved_distance_limit_waits_for_a_position(site):
    site.device.save_settings(Context(within_km=0.001))
    assert len(listed(site.device.recommender())) == 240
    here = Context(latitude=0, longitude=0, timeless=True)
    assert len(site.device.recommender().recommend(k=500, context=here)) == 120  # the apps
