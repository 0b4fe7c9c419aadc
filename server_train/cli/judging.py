"""The commands that compare models: evaluate and tune."""

from argparse import Namespace
from pathlib import Path

from edge_runtime.terminal import plain, print_json, tell
from protocol.errors import UsageError
from protocol.folders import write_file
from server_train.cli.common import AddParser, add_data, check_output, command, load, print_table, progress

_TUNED = "# Written by server_train tune."


def add_commands(add: AddParser) -> None:
    evaluate = command(add, "evaluate", "compare models on held-out interactions", _evaluate)
    add_data(evaluate)
    evaluate.add_argument("--models", metavar="A,B", help='or "all" (default: a quick choice)')
    held_out = evaluate.add_mutually_exclusive_group()
    held_out.add_argument("--split", default="70/10/20", help="70/10/20 (default), 70/30, time or users")
    held_out.add_argument("--test", type=Path, metavar="FILE", help="a log to test on; all of DATA is then trained on")
    evaluate.add_argument("-k", default="10,20,30,40", metavar="K,K", help="list lengths (default: %(default)s)")
    evaluate.add_argument("--no-bundles", action="store_true", help="skip the exported bundles' figures")
    evaluate.add_argument("--sweeps", action="store_true", help="also vary kgep-paper's embedding size and layers")
    evaluate.add_argument("--json", action="store_true")
    evaluate.add_argument("--report", type=Path, metavar="FILE.html")
    tune = command(add, "tune", "search for a model's best settings, on validation data", _tune)
    add_data(tune)
    tune.add_argument("--model", required=True, metavar="NAME")
    tune.add_argument("--out", type=Path, required=True, metavar="FILE.toml", help="for --config")
    tune.add_argument("--trials", type=int, default=20, metavar="N")
    for parser in (evaluate, tune):
        parser.add_argument("--seed", type=int, default=0, metavar="N")


def _evaluate(found: Namespace) -> None:
    from server_train.data.dataset import load_dataset
    from server_train.evaluation import comparison
    from server_train.evaluation.metrics import METRICS
    from server_train.evaluation.report import SIGNATURE, report

    if found.report:
        check_output(found.report, SIGNATURE)
    if not found.k.replace(",", "").isdecimal():
        raise UsageError(f'-k "{found.k}" is not a list of numbers. Write it like 10,20.')
    names = [name.strip() for name in (found.models or ",".join(comparison.DEFAULT_MODELS)).split(",")]
    names = list(comparison.ALL_MODELS) if names == ["all"] else names
    dataset, settings = load(found)
    test = found.test and load_dataset(found.test, settings.data, check_options=False)
    for note in test.notes if test else ():
        tell(f"note: {note}")
    with progress() as shown:
        ks = [int(k) for k in found.k.split(",") if k]
        done = comparison.evaluate(
            dataset, names, found.split, test, ks, settings, found.seed, not found.no_bundles, found.sweeps, shown
        )
    if found.report:
        write_file(found.report, report(done, str(found.data)).encode())
    if found.json:
        print_json(done)
        return
    print(f"Split: {done.split}; {done.users:,} users, {done.test_pairs:,} test pairs; ± is a 95% interval.\n")
    rows = []
    for result in done.results:
        *means, ndcg = (result.metrics[f"{metric}@{done.k}"] for metric in METRICS)
        cells = [*(f"{one.mean:.4f}" for one in means), f"{ndcg.mean:.4f} ± {ndcg.high - ndcg.mean:.4f}"]
        rows.append(
            [result.model, *cells, f"{result.coverage:.0%}", f"{result.bundle.mean:.4f}" if result.bundle else ""]
        )
    print_table(["model", *(f"{metric}@{done.k}" for metric in METRICS), "coverage", "bundle's ndcg"], rows)
    for key, figures in done.sweeps.items():
        print_table([f"kgep-paper's {key}", f"ndcg@{done.k}"], ((at, f"{one.mean:.4f}") for at, one in figures.items()))


def _tune(found: Namespace) -> None:
    from server_train.evaluation.tuning import tune
    from server_train.settings import settings_text

    check_output(found.out, _TUNED)
    dataset, settings = load(found)
    with progress() as shown:
        best = tune(dataset, found.model, found.trials, settings, found.seed, shown)
    write_file(found.out, f"{_TUNED}\n{settings_text(best.settings, found.model)}".encode())
    print(plain(f"Validation NDCG@20: {best.figure:.4f}, from {best.before:.4f}. Pass --config {found.out} to use it."))
