"""`make demo`: the whole job on the generated city, by the very commands that an operator and a device would run."""

import shlex
import shutil
import sys
from pathlib import Path

import edge_runtime.cli
import server_train.cli
from server_train.city.generate import CAMPUS, write_city
from server_train.registry.app import PAGE
from server_train.registry.repository import Repository
from server_train.registry.server import serving

_MARK = ".made-by-the-demo"


def _run(*words: object) -> None:
    program, *arguments = map(str, words)
    print(f"\n$ {shlex.join([program, *arguments])}", flush=True)
    if code := (server_train.cli if program == "server_train" else edge_runtime.cli).main(arguments):
        sys.exit(code)


def demo(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()) and not (folder / _MARK).exists():
        sys.exit(f"{folder} holds something other than an earlier demo. Move it away.")
    city, run, bundle, profiles, repo, home = (
        folder / name for name in ("city", "run", "bundle", "profiles", "repo", "phone")
    )
    for earlier in (repo, home):
        shutil.rmtree(earlier, ignore_errors=True)
    write_city(city)
    (folder / _MARK).touch()
    print(f"Generated a small city in {city}. None of its services or people are real.")
    _run("server_train", "train", city, "--out", run)
    _run("server_train", "export", run, "--out", bundle, "--profiles", profiles)
    _run("server_train", "publish", bundle, "--repo", repo, "--profiles", profiles)
    with serving(Repository(repo)) as url:
        print(f"\nServing {repo} at {url}")
        _run("edge_runtime", "init", url, "--root", repo / "root.json", "--home", home)
        _run("edge_runtime", "sync", "--home", home)
    print("\nThe server is off again. The phone ranks by itself.")
    _run("edge_runtime", "record", "parking-campus-north", "app-nimble-tiles", "--home", home)
    _run(
        "edge_runtime",
        "recommend",
        "-k",
        5,
        "--at",
        "{},{}".format(*CAMPUS),
        "--time",
        "2027-01-12T17:30",
        "--home",
        home,
    )
    build = "" if PAGE.exists() else "make web && "
    print("\nFor the handset page, run this and open http://127.0.0.1:8000")
    print(f"  {build}.venv/bin/server_train serve --repo {repo}")


if __name__ == "__main__":
    demo(Path(sys.argv[1]))
