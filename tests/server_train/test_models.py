"""One contract that every model passes, through the real bundle and the real runtime."""

import math

import msgspec
import numpy as np
import pytest
import torch

from edge_runtime import Context, Recommender, Service
from protocol.errors import StoreError, TrainingError, UnknownItemWarning
from server_train import Run, Settings, load_dataset, train
from server_train.city.generate import write_city
from server_train.models.table import MODELS

ALWAYS = Context(timeless=True)
every_model = pytest.mark.parametrize("model", MODELS)


def items(found):
    return [one.item for one in found]


def of_category(run, category):
    return [one.item for one in run.services if one.category == category]


@every_model
def test_it_finds_the_planted_tastes_and_the_device_agrees(built, model):
    made = built(model)
    assert made.agreement >= 0.95
    assert made.run.about.summary.validation > 2.5 * made.run.about.summary.popularity


@every_model
def test_the_same_seed_gives_the_same_model_and_a_run_opens_whole(built, dataset, quick, model):
    run = Run.load(built(model).folder / "run")
    again = train(dataset, model, quick)
    assert again.about.model_id == run.about.model_id
    assert all(torch.equal(value, run.weights[name]) for name, value in again.weights.items())


@every_model
def test_odd_requests(built, dataset, model):
    device = Recommender.open(built(model).bundle)
    everything = [one.item for one in dataset.services]
    stranger = device.recommend(context=ALWAYS)
    users = built(model).run.weights["extras"][:, 0]
    assert stranger[0].item == everything[users.argmax()]
    assert all(one.reasons == ["popular"] for one in stranger)
    with pytest.warns(UnknownItemWarning, match="nobody-knows"):
        assert device.recommend(["nobody-knows"], context=ALWAYS) == stranger
    found = device.recommend(everything[:3], k=10_000, context=ALWAYS)
    assert sorted(items(found)) == sorted(everything[3:])
    scores = [one.score for one in found]
    assert all(map(math.isfinite, scores))
    assert scores == sorted(scores, reverse=True)
    assert device.recommend(everything) == device.recommend(only=[]) == device.recommend(k=0) == []


@every_model
def test_a_score_does_not_depend_on_what_else_is_eligible(built, model):
    device, history = Recommender.open(built(model).bundle), of_category(built(model).run, "games")[:4]
    found = device.recommend(history, k=30, context=ALWAYS)
    rest = device.recommend(history, k=25, only=items(found), exclude=items(found[:5]), context=ALWAYS)
    assert {one.item: one.score for one in rest} == pytest.approx({one.item: one.score for one in found[5:]}, abs=1e-4)


@every_model
def test_an_edited_sd_keeps_what_was_learned(built, model):
    run, bundle = built(model).run, built(model).bundle
    history = of_category(run, "music")[:4]
    edits = [msgspec.structs.replace(one, url="https://example.org") for one in run.services[::2]]
    before, after = (Recommender.open(bundle, new).recommend(history, k=500, context=ALWAYS) for new in (None, edits))
    spread = np.std([one.score for one in before])
    assert {one.item: one.score for one in after} == pytest.approx(
        {one.item: one.score for one in before}, abs=spread / 4
    )


@every_model
def test_new_sds_are_ranked_by_their_attributes_and_count_in_a_history(built, model):
    run = built(model).run
    twins = {
        category: [
            msgspec.structs.replace(one, item=f"new-{one.item}") for one in run.services if one.category == category
        ]
        for category in ("games", "finance")
    }
    odd = Service("odd", category="never seen", attributes={"colour": "red"})
    device = Recommender.open(built(model).bundle, [*twins["games"], *twins["finance"], odd])
    new = [one.item for group in twins.values() for one in group]
    for category, group in twins.items():
        best = device.recommend(of_category(run, category)[:8], k=5, only=[*new, "odd"], context=ALWAYS)
        assert sum(one.service.category == category for one in best) >= 4
        known = device.recommend([one.item for one in group[:8]], k=5, only=[name[4:] for name in new], context=ALWAYS)
        assert sum(one.service.category == category for one in known) >= 3


@every_model
def test_an_interest_steers_an_empty_history(built, model):
    found = Recommender.open(built(model).bundle).recommend(interests="pharmacies", k=5, context=ALWAYS)
    assert {(one.service.category, one.reasons[0]) for one in found} == {
        ("pharmacy", "matches your interest in pharmacies")
    }


@pytest.mark.parametrize("model", ["kgep-paper", "hybrid-p"])
def test_a_profile_changes_the_scores_of_its_own_model_only(built, model):
    made = built(model)
    profile, history = made.profiles / "resident-0007.json", of_category(made.run, "cafe")[:3]
    own = msgspec.structs.replace(made.run.profile(6), friends={})
    device = Recommender.open(made.bundle)
    assert device.with_profile(own).recommend(history) != device.recommend(history)
    assert profile.stat().st_mode & 0o077 == made.profiles.stat().st_mode & 0o077 == 0
    with pytest.raises(StoreError, match=r"another model.*--profiles"):
        Recommender.open(built("kgep").bundle, profile=profile)


@pytest.mark.parametrize("layers", [0, 2, 3])
def test_every_depth_of_the_papers_model_exports(dataset, tmp_path, layers):
    run = train(dataset, "kgep-paper", Settings(models={"kgep-paper": {"layers": layers, "epochs": 4}}))
    assert run.export(tmp_path / "bundle") >= 0.95
    assert run.about.summary.validation > 2 * run.about.summary.popularity


@every_model
@pytest.mark.parametrize("rows", [0, 50])
def test_little_or_no_log_ranks_by_content(tmp_path, model, rows):
    write_city(tmp_path, services=120, users=3)
    log = tmp_path / "interactions.csv"
    log.write_text("\n".join(log.read_text().split("\n")[: rows + 1]))
    run = train(load_dataset(tmp_path), model)
    scorer, games = run.scorer(), [row for row, one in enumerate(run.services) if one.category == "games"]
    best = scorer(*scorer.query(torch.tensor([games[:3]]), 5))[0][0]
    assert run.about.summary.validation is None
    assert sum(run.services[row].category != "games" and run.services[row].latitude is not None for row in best) <= 1


@every_model
def test_bare_ids_train_and_export(files, tmp_path, model):
    run = train(
        load_dataset(files(interactions_csv="user,item\n" + "".join(f"{u},{i}\n" for u in "uvw" for i in "abc"))), model
    )
    run.export(tmp_path / "bundle")
    assert sorted(items(Recommender.open(tmp_path / "bundle").recommend(["a"]))) == ["b", "c"]


def test_a_loss_that_is_not_finite_stops_training(dataset):
    with pytest.raises(TrainingError, match=r"became (nan|inf).*rate"):
        train(dataset, "kgep", Settings(models={"kgep": {"tower": {"rate": 1e30}}}))
