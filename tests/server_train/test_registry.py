import json
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
import urllib3
from openapi_core import OpenAPI
from openapi_core.contrib.werkzeug import WerkzeugOpenAPIRequest, WerkzeugOpenAPIResponse
from werkzeug import Request

from edge_runtime import Device, Service
from export import signing, targets
from protocol import limits
from protocol.errors import UpdateError
from protocol.folders import Folder, write_folder
from protocol.manifest import BundleManifest
from server_train import load_dataset
from server_train.registry.app import create_app
from server_train.registry.publishing import publish
from server_train.registry.releaser import Releaser
from server_train.registry.repository import Repository
from server_train.registry.server import serving

PARK = "parking-campus-north"
EVENT = {"id": "1", "item": PARK, "time": "2027-01-02T10:00:00Z"}


def test_the_server_does_what_its_openapi_document_says(bundle, built, tmp_path):
    repository, _ = publish(bundle, tmp_path / "repo", built("blend").profiles)
    app = create_app(repository, Releaser(repository))
    document = app.test_client().get("/openapi.json").json
    specification, covered = OpenAPI.from_dict(document), set()
    ours, theirs, user, revoked = (
        repository.people.add_token(*one)
        for one in [("provider", "A"), ("provider", "B"), ("user", "resident-0007"), ("provider", "A")]
    )
    repository.people.revoke(revoked)
    index = next(repository.public.glob("v1/targets/*index*")).name
    for method, path, token, body, status in [
        ("PUT", "/v1/services/a", ours, {"title": "A", "latitude": 60.2, "longitude": 24.9}, 201),
        ("PUT", "/v1/services/a", ours, {"title": "A2", "qos": {"latency_ms": 5}}, 200),
        ("GET", "/v1/services/a", ours, None, 200),
        ("PATCH", "/v1/live", ours, {"a": {"free_spaces": 3, "queue": {"value": "short", "ttl_s": 60}}}, 200),
        *(
            (method, "/v1/services/a", token, {}, 401)
            for method in ("PUT", "GET", "DELETE")
            for token in (None, revoked, "guess")
        ),
        *(
            (method, f"/v1/services/{item}", theirs, {}, 409)
            for method in ("PUT", "GET", "DELETE")
            for item in ("a", PARK)
        ),
        ("PATCH", "/v1/live", theirs, {"a": {"free_spaces": 0}}, 409),
        ("PATCH", "/v1/live", ours, {"nope": {"free_spaces": 0}}, 404),
        ("PATCH", "/v1/live", ours, {"a": {"x": {"value": 1, "time": "2999-01-01T00:00:00Z"}}}, 400),
        ("PUT", "/v1/services/b", ours, {"provider": "B"}, 403),
        ("PUT", "/v1/services/b", user, {}, 403),
        *(
            ("PUT", "/v1/services/b", ours, wrong, 400)
            for wrong in (
                {"titel": "x"},
                {"qos": {"ms": 1}},
                {"item": "c"},
                {"price": "4"},
                {"opening_hours": "soon"},
                {"timezone": "Mars"},
                [],
            )
        ),
        ("PUT", "/v1/services/b", ours, {"description": "x" * limits.BODY_BYTES}, 413),
        ("DELETE", "/v1/services/a", ours, None, 204),
        ("GET", "/v1/services/a", ours, None, 404),
        ("PUT", "/v1/services/a", theirs, {}, 409),
        ("POST", "/v1/events", user, {"events": [EVENT]}, 200),
        ("POST", "/v1/events", user, {"events": [{**EVENT, "user": "someone else"}]}, 400),
        ("POST", "/v1/events", ours, {"events": [EVENT]}, 403),
        ("GET", "/v1/profile", user, None, 200),
        ("DELETE", "/v1/events", user, None, 204),
        ("GET", "/v1/profile", user, None, 404),
        ("GET", "/v1/metadata/timestamp.json", None, None, 200),
        ("GET", "/v1/metadata/2.root.json", None, None, 404),
        ("GET", f"/v1/targets/{index}", None, None, 200),
        ("GET", "/healthz", None, None, 200),
        ("GET", "/openapi.json", None, None, 200),
    ]:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        answer = app.test_client().open(path, method=method, headers=headers, json=body, buffered=True)
        assert answer.status_code == status, (method, path, answer.data)
        asked = Request.from_values(path, method=method)
        specification.validate_response(WerkzeugOpenAPIRequest(asked), WerkzeugOpenAPIResponse(answer))
        covered.add(app.url_map.bind("").match(path, method)[0])
    assert covered == set(app.view_functions) - {"page"}
    assert len(covered) == sum(len(one.keys() - {"parameters"}) for one in document["paths"].values())


def test_a_providers_change_reaches_a_device_with_no_further_command(site):
    token = site.token("provider", "A")
    assert site.call("PUT", "/v1/services/node%2F1", token, {"latitude": 60.2, "longitude": 24.9}).status == 201
    assert site.call("PATCH", "/v1/live", token, {"node/1": {"free_spaces": 7}}).status == 200
    for _ in range(600):
        if site.device.sync().new_live:
            break
        time.sleep(0.05)
    found = site.device.recommender().get("node/1")
    assert (found.provider, found.timezone, found.live["free_spaces"].value) == ("A", "Europe/Helsinki", 7)


def test_no_url_reaches_the_private_folder(site):
    secret = site.token("provider", "A")
    for start in ("", "/v1/metadata", "/v1/targets", "/v1/targets/model"):
        for up in ("", "/..", "/../../..", "/%2e%2e/%2e%2e/%2e%2e", "/..%2f..%2f..", f"/{site.repository.path}"):
            assert site.call("GET", f"{start}{up}/private/registry.db").status == 404
    private = [site.repository.path / "private", *(site.repository.path / "private").rglob("*")]
    assert not any(path.stat().st_mode & 0o077 for path in private)
    assert not any(secret.encode() in path.read_bytes() for path in private if path.is_file())


def test_rates_are_limited_for_each_token(site):
    client = create_app(site.repository, Releaser(site.repository), rate=0.5).test_client()
    busy, calm = ({"Authorization": f"Bearer {site.token('user', name)}"} for name in "ab")
    assert [client.get("/v1/profile", headers=one).status_code for one in (*[busy] * 4, calm)] == [
        404,
        404,
        404,
        429,
        404,
    ]


def test_a_retried_event_counts_once_and_the_loop_closes(server, site, city, tmp_path):
    token = site.token("user", "=cmd()")
    assert [site.call("POST", "/v1/events", token, {"events": [EVENT]}).json()["accepted"] for _ in "ab"] == [1, 0]
    site.repository.services.put([Service("=1+1", "@sum")])
    site.repository.people.erase("resident-0007")
    assert server("dataset", city, "--repo", site.repository.path, "--out", tmp_path / "next").code == 0
    before, after = load_dataset(city), load_dataset(tmp_path / "next")
    assert set(after.users) ^ set(before.users) == {"=cmd()", "resident-0007"}
    assert set(after.services) - set(before.services) == {Service("=1+1", "@sum")}
    assert (after.events.columns, after.friends.is_empty()) == (before.events.columns, False)
    assert not list((tmp_path / "next").glob("*.csv"))
    server("dataset", tmp_path / "next", "--repo", site.repository.path, "--out", tmp_path / "next")
    assert len(load_dataset(tmp_path / "next").events) == len(after.events)


def test_edits_and_withdrawals_outlast_a_publish_and_a_rollback(server, site, built, bundle, dataset):
    edited, withdrawn, barred = [one for one in dataset.services if one.provider == dataset.services[0].provider][:3]
    token, repo = site.token("provider", edited.provider.upper()), ("--repo", site.repository.path)
    assert site.call("PUT", f"/v1/services/{edited.item}", token, {"title": "Edited"}).status == 200
    assert site.call("DELETE", f"/v1/services/{withdrawn.item}", token).status == 204
    assert server("services", "withdraw", barred.item, *repo).code == 0
    for next_bundle in (built("kgep").bundle, bundle):
        assert "for 3 of its items" in server("publish", next_bundle, *repo).err
        assert site.sync().new_model
        found = [site.device.recommender().get(one.item) for one in (edited, withdrawn, barred)]
        assert (found[0].title, *found[1:]) == ("Edited", None, None)
    assert [site.call("PUT", f"/v1/services/{one.item}", token, {}).status for one in (withdrawn, barred)] == [201, 403]
    assert f"{barred.item}\twithdrawn" in server("services", "list", *repo).out
    assert "No service" in server.refused("services", "withdraw", "nope", *repo)


@pytest.mark.parametrize(
    ("field", "cause"), [("items", "catalogue"), ("interactions", "log"), ("validation", "validation figure")]
)
def test_a_bundle_that_has_fallen_sharply_needs_force(server, site, bundle, tmp_path, field, cause):
    good = Folder(bundle, BundleManifest)
    summary = good.manifest.summary
    summary = msgspec.structs.replace(summary, **{field: type(getattr(summary, field))(getattr(summary, field) / 2)})
    write_folder(
        tmp_path / "poor",
        msgspec.structs.replace(good.manifest, summary=summary),
        {name: good[name][:] for name in good.manifest.files},
    )
    assert f"the {cause} has fallen" in server.refused("publish", tmp_path / "poor", "--repo", site.repository.path)
    assert not site.sync().new_model
    assert server("publish", tmp_path / "poor", "--repo", site.repository.path, "--force").code == 0
    assert site.sync().new_model


def test_a_city_can_start_from_providers_alone(server, city, tmp_path):
    with serving(repository := Repository(tmp_path / "repo", create=True)) as url:
        (device := Device(tmp_path / "home")).init(url, repository.path / "root.json")
        device.sync()
        assert device.recommender().recommend() == []
        assert server("services", "put", city / "items.csv", "--repo", repository.path).code == 0
        device.sync()
    assert {one.service.category for one in device.recommender().recommend(interests="guitar")} == {"music"}
    device.record(["app-nimble-tiles"])
    assert {one.service.category for one in device.recommender().recommend()} == {"games"}


def test_keys_rotate_with_the_root_key_offline(server, site, tmp_path):
    keys, repo = site.repository.path / "private/keys", ("--repo", site.repository.path)
    offline = next(keys.glob("root-*")).rename(tmp_path / "root.pem")
    stolen = shutil.copytree(site.repository.path, tmp_path / "stolen")
    assert "--root-key" in server.refused("rotate", *repo)
    assert "move it offline" in server("rotate", "--root", "--root-key", offline, *repo).out
    assert "not this repository's current root key" in server.refused("renew", "--root-key", offline, *repo)
    site.repository.services.put([Service("after")])
    assert site.sync().changes == 1
    with serving(Repository(stolen)) as url:
        site.device.init(url, stolen / "root.json")
        with pytest.raises(UpdateError, match="not signed"):
            site.device.sync()


def test_metadata_is_renewed_and_the_roots_end_announced(server, tmp_path, monkeypatch):
    repository, start = Repository(tmp_path / "repo", create=True), datetime.now(UTC).replace(microsecond=0)
    signed, repo = signing.Signing(repository.path), ("--repo", repository.path)
    monkeypatch.setattr(signing, "ONLINE_LIFE", timedelta(days=1))
    repository.release(force=True)
    monkeypatch.undo()
    assert repository.maintain() is None
    assert signed.expires() >= start + signing.ONLINE_LIFE
    monkeypatch.setattr(signing, "ROOT_LIFE", timedelta(days=100))
    signed.next_root()
    monkeypatch.undo()
    offline = next(signed.keys.glob("root-*")).rename(tmp_path / "root.pem")
    assert "when the root expires" in server("renew", *repo).err
    assert server("renew", "--root-key", offline, *repo).err == ""


def test_old_files_are_pruned_after_their_grace(site, built, monkeypatch):
    publish(built("kgep").bundle, site.repository.path)
    site.repository.maintain()
    assert len(list(site.repository.public.glob("v1/targets/model/*.model.onnx.gz"))) == 2
    monkeypatch.setattr(targets, "GRACE_S", -1)
    site.repository.maintain()
    assert len([path for path in site.repository.public.rglob("*") if path.is_file()]) == 4 + len(
        site.repository.published().files
    )
    assert site.sync().new_model


def test_an_acknowledged_write_survives_kill_9(tmp_path):
    token = (repository := Repository(tmp_path / "repo", create=True)).people.add_token("provider", "A")
    command = [sys.executable, "-m", "server_train", "serve", "--repo", repository.path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[-1]
            for at in range(20):
                assert (
                    urllib3.request(
                        "PUT", f"{url}/v1/services/s{at}", headers={"Authorization": f"Bearer {token}"}, json={}
                    ).status
                    == 201
                )
        finally:
            process.kill()
    with serving(Repository(repository.path)) as url:
        (device := Device(tmp_path / "home")).init(url, repository.path / "root.json")
        assert device.sync().changes == 20


def test_a_folder_that_holds_something_else_is_no_repository(server, bundle, city, built, tmp_path):
    assert "no repository" in server.refused("publish", bundle, "--repo", city)
    assert "not a repository" in server.refused("services", "list", "--repo", tmp_path / "none")
    assert "another model" in server.refused(
        "publish", bundle, "--repo", tmp_path / "none", "--profiles", built("kgep").profiles
    )
    assert not list(tmp_path.iterdir())


def test_a_simulated_fleet_ends_level_with_the_registry(server, site):
    version = site.repository.published().version
    outcome = json.loads(
        server("simulate", "--repo", site.repository.path, "--devices", 8, "--rounds", 5, "--json").out
    )
    assert outcome["devices_on_the_final_feed"] == 8
    assert outcome["withdrawn_services_shown"] == outcome["writes_lost"] == outcome["other_failures"] == 0
    assert outcome["writes"] > 0 < outcome["connections_lost"]
    assert site.repository.published().version == version


def test_a_provider_cannot_change_who_owns_an_sd(site):
    site.repository.services.put([Service("shared", provider=("A", "B"))])
    token = site.token("provider", "B")
    assert site.call("PUT", "/v1/services/shared", token, {}).json()["provider"] == ["A", "B"]
    assert site.call("PUT", "/v1/services/own", token, {"provider": ["A", "B"]}).status == 403


def test_holidays_get_their_country(site):
    body = {"latitude": 60.2, "longitude": 24.9, "opening_hours": "24/7; PH off"}
    assert site.call("PUT", "/v1/services/a", site.token("provider", "A"), body).json()["country"] == "FI"
