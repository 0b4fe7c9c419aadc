import json

import ir_measures
import numpy as np
import pytest

from server_train import Settings, evaluate, load_dataset
from server_train.city.generate import write_city
from server_train.evaluation.baselines import BASELINES
from server_train.evaluation.comparison import Judge
from server_train.evaluation.metrics import hits_of, per_user
from server_train.evaluation.splits import KINDS, given_split, pairs_of, split_log
from server_train.graph.usage import matrix, row_sizes
from server_train.models.task import silent
from server_train.settings import read_settings


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    write_city(folder := tmp_path_factory.mktemp("town"), services=100, users=200)
    return folder


@pytest.mark.parametrize("k", [1, 5, 20])
def test_metrics_against_ir_measures(k):
    rng = np.random.default_rng(k)
    lists = np.argsort(rng.random((30, 50)))[:, :20]
    wanted = matrix(np.arange(30).repeat(8), rng.integers(50, size=240), (30, 50))
    qrels = {str(user): {str(item): 1 for item in wanted[[user]].indices} for user in range(30)}
    run = {str(user): {str(item): -float(at) for at, item in enumerate(row)} for user, row in enumerate(lists)}
    ours = {
        name: per_user(name, hits_of(lists, wanted), row_sizes(wanted), k)
        for name in ("precision", "recall", "map", "ndcg", "f1")
    }
    for name, theirs in (("precision", "P"), ("recall", "R"), ("map", "AP"), ("ndcg", "nDCG")):
        measure = ir_measures.parse_measure(f"{theirs}@{k}")
        assert ours[name].mean() == pytest.approx(ir_measures.calc_aggregate([measure], qrels, run)[measure])
    assert ours["f1"] == pytest.approx(
        2 * ours["precision"] * ours["recall"] / np.maximum(ours["precision"] + ours["recall"], 1e-12)
    )


@pytest.mark.parametrize(("kind", "share"), list(zip(KINDS, (0.2, 0.3, 0.2, 0.04), strict=True)))
def test_no_test_pair_is_in_what_the_models_see(dataset, kind, share):
    split = split_log(dataset, kind, 0, None)
    seen = pairs_of(dataset, split.train.events)
    assert (split.wanted * (seen + split.known)).nnz == 0
    assert split.wanted.nnz / len(dataset.events) == pytest.approx(share, abs=0.02)
    if kind == "users":
        assert not row_sizes(seen)[row_sizes(split.wanted) > 0].any()
    if kind == "time":
        assert split.train.events["time"].max() < dataset.events["time"].quantile(0.81)


def test_other_test_pairs_give_the_same_lists(town, quick):
    split = split_log(load_dataset(town), "70/10/20", 0, None)
    other = split._replace(wanted=split.wanted[:, ::-1].tocsr())
    first, second = (Judge(one, [10], quick, 0, silent).lists("kgep-paper", quick)[0] for one in (split, other))
    assert np.array_equal(first, second)


def test_a_test_file_is_matched_by_id(files):
    folder = files(interactions_csv="user,item\nu,a\nv,b\n", x_csv="user,item\nw,a\nu,a\nu,b\nu,ghost\n")
    split = given_split(load_dataset(folder), load_dataset(folder / "x.csv"), None)
    assert split.wanted.toarray().tolist() == [[0, 1], [0, 0], [1, 0]]
    assert split.train.users == ["u", "v", "w"]


def test_every_baseline_beats_popularity(town):
    neural = {"l2": [0.01], "epochs": 40}
    settings = Settings(models={"fism": neural, "nfm": neural, "transdr": neural, "bpr-mf": {"l2": [0.01]}})
    popular, *others = evaluate(load_dataset(town), list(BASELINES), settings=settings).results
    for result in others:
        assert result.metrics["ndcg@20"].low > popular.metrics["ndcg@20"].high, result.model


def test_the_command_reports_profiles_and_bundles(server, town, tmp_path):
    data = tmp_path / "<script>"
    data.symlink_to(town)
    done = server(
        "evaluate", data, "--models", "popular,hybrid-p", "-k", "5,20", "--json", "--report", tmp_path / "r.html"
    )
    results = {result["model"]: result for result in json.loads(done.out)["results"]}
    assert list(results) == ["popular", "hybrid-p", "hybrid-p + profile"]
    assert results["popular"]["bundle"] is None
    assert results["hybrid-p"]["bundle"]["mean"] == pytest.approx(
        results["hybrid-p"]["metrics"]["ndcg@20"]["mean"], rel=0.05
    )
    page = (tmp_path / "r.html").read_text()
    assert page.count('<img src="data:image/svg') == 4
    assert "<script>" not in page
    assert "http" not in page.replace("base64", "").split("<img")[0]


def test_tuning_writes_a_config_that_is_no_worse(server, town, tmp_path):
    done = server("tune", town, "--model", "hybrid-g", "--trials", 3, "--out", tmp_path / "best.toml", "--dates", "dmy")
    after, before = (float(word.rstrip(".,")) for word in done.out.split() if word.startswith("0."))
    settings = read_settings(tmp_path / "best.toml")
    assert after >= before
    assert (settings.model, settings.data.dates) == ("hybrid-g", "dmy")
    assert (
        "Trained hybrid-g" in server("train", town, "--config", tmp_path / "best.toml", "--out", tmp_path / "run").out
    )
