import json
import subprocess
import sys

import pytest

from server_train.graph import arkg


def test_the_main_job(server, edge, city, tmp_path):
    trained = server("train", city, "--out", tmp_path / "run")
    assert "(popularity: 0." in trained.out
    assert "history tower: validation NDCG@20" in trained.err
    assert (tmp_path / "run").stat().st_mode & 0o077 == 0
    assert server("export", tmp_path / "run", "--out", tmp_path / "bundle").code == 0
    done = edge(
        "recommend",
        "--bundle",
        tmp_path / "bundle",
        "--history",
        "parking-campus-north,nope",
        "--category",
        "Games",
        "-k",
        3,
        "--json",
    )
    assert [list(one) for one in json.loads(done.out)] == [["item", "title", "score", "reasons"]] * 3
    assert done.err == "warning: Not in the catalogue, so skipped: nope.\n"


def test_the_city_exercises_all_of_the_papers_graph(server, city):
    seen = json.loads(server("inspect", city, "--json").out)
    names = {"INTERACT", "USIMILAR", *(name for one in arkg._PAPER.values() for name in one[::2] if name)}
    found = [one for one in seen["relations"] if one["relation"] in names]
    assert (len(found), len({one["tails"] for one in found})) == (18, 13)
    assert any("coffe" in words for words in seen["topics"])
    assert "HAVINGCT" in server("inspect", city).out


def test_mistakes_are_one_line_and_write_nothing(server, files, city, built, tmp_path):
    out, made = tmp_path / "out", built("blend")
    assert "does not exist" in server.refused("train", tmp_path / "nowhere", "--out", out)
    assert 'no "user" column' in server.refused("train", files(interactions_csv="who,item\nu,a\n"), "--out", out)
    assert "empty" in server.refused("train", files(interactions_csv="user,item\n"), "--out", out)
    assert "Choose from" in server.refused("train", city, "--out", out, "--model", "fism")
    assert "dimm" in server.refused(
        "train", city, "--out", out, "--config", files(c_toml="[kgep-paper]\ndimm = 3") / "c.toml"
    )
    assert "no part of a run" in server.refused("train", city, "--out", made.bundle)
    assert "no part of a bundle" in server.refused("export", made.folder / "run", "--out", city)
    assert "it is a bundle" in server.refused("export", made.bundle, "--out", out)
    assert "private" in server.refused("export", made.folder / "run", "--out", out, "--profiles", out / "p")
    assert "required" in server.refused("train", city)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


@pytest.mark.parametrize("command", [["inspect", "."], ["train", ".", "--out", "run"]])
def test_without_the_server_extra_the_command_says_how_to_get_it(command, tmp_path):
    code = "import sys; sys.modules.update(torch=None, polars=None, rich=None); import server_train.__main__"
    done = subprocess.run([sys.executable, "-c", code, *command], capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert 'pip install ".[server]"' in done.stderr


def test_two_processes_train_as_well_as_one(city, built, tmp_path):
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
    ]
    done = subprocess.run(
        [*launch, "-m", "server_train", "train", city, "--model", "kgep", "--out", tmp_path / "run"],
        capture_output=True,
        text=True,
    )
    assert done.stdout.count("Trained kgep") == 1, done.stderr
    figure = json.loads((tmp_path / "run/manifest.json").read_text())["about"]["summary"]["validation"]
    assert figure == pytest.approx(built("kgep").run.about.summary.validation, rel=0.03)
