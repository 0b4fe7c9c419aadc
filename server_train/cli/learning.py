"""The commands that make a model: train and export."""

from argparse import Namespace
from pathlib import Path

import msgspec

from edge_runtime.terminal import plain
from protocol.errors import UsageError
from protocol.folders import check_replaceable, write_file
from server_train.cli.common import AddParser, add_data, check_output, command, load, progress


def add_commands(add: AddParser) -> None:
    train = command(add, "train", "train a model", _train)
    add_data(train)
    train.add_argument("--out", type=Path, required=True, metavar="RUN", help="a new folder, or an earlier run")
    train.add_argument("--model", metavar="NAME", help="blend (default), kgep, kgep-paper, hybrid-g or hybrid-p")
    train.add_argument("--seed", type=int, default=0, metavar="N")
    train.add_argument("--device", default="cpu", help="cpu (default) or cuda")
    export = command(add, "export", "turn a run into a public bundle for devices", _export)
    export.add_argument("source", type=Path, metavar="RUN")
    export.add_argument("--out", type=Path, required=True, metavar="BUNDLE", help="a new folder, or an earlier bundle")
    export.add_argument("--profiles", type=Path, metavar="DIR", help="also write each user's private profile")
    export.add_argument("--vectors", type=Path, metavar="FILE.json", help="also write test queries, for other clients")


def _train(found: Namespace) -> None:
    from server_train.machines import machines
    from server_train.models.table import find_model
    from server_train.models.task import silent
    from server_train.run import RunManifest
    from server_train.training import train

    check_replaceable(found.out, RunManifest)
    if found.model is not None:
        find_model(found.model)
    with machines(found.device) as (device, leader), progress() as report:
        dataset, settings = load(found)
        run = train(dataset, found.model, settings, found.seed, report if leader else silent, device)
    if not leader:
        return
    run.save(found.out)
    about, summary = run.about, run.about.summary
    print(
        plain(f"Trained {about.model} on {summary.items:,} items and {summary.interactions:,} likes ")
        + plain(f"of {summary.users:,} users, into {found.out}.")
    )
    if run.details:
        print(plain("Chosen: " + ", ".join(f"{name} {value:.3g}" for name, value in run.details.items()) + "."))
    if summary.validation is None:
        print("There are too few interactions to validate on, so the model leans on the catalogue and its defaults.")
    else:
        print(f"Validation NDCG@20: {summary.validation:.4f} (popularity: {summary.popularity:.4f}).")


def _export(found: Namespace) -> None:
    from export import vectors
    from server_train.run import Run

    if found.vectors:
        check_output(found.vectors, vectors.KIND)
        if found.vectors.resolve().is_relative_to(found.out.resolve()):
            raise UsageError(f"Test vectors are no part of a bundle. Name a file outside {found.out}.")
    run = Run.load(found.source)
    agreement = run.export(found.out, found.profiles)
    size = sum(file.stat().st_size for file in found.out.iterdir())
    print(plain(f"Wrote {found.out} ({size / 1e6:.1f} MB). Its lists agree {agreement:.1%} with the trainer's."))
    if found.vectors:
        write_file(found.vectors, msgspec.json.encode(vectors.make_vectors(found.out)))
        print(plain(f"Wrote test vectors to {found.vectors}."))
    if found.profiles:
        print(plain(f"Wrote {len(run.people.users):,} private profiles to {found.profiles}."))
