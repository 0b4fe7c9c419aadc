"""Reading and training: beside the tuning of ALS, and at ten times the size."""

import itertools
import sys
import time

import numpy as np
import torch
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.workbench import BIN, Rows, Workbench, command
from server_train import load_dataset
from server_train.graph.usage import NO_FLOORS, Matrix, Usage, liked_events
from server_train.models.ranking import Scores, Validation

SMALL, HUGE = "40000x1000000", "400000x10000000"


def reading(bench: Workbench) -> Rows:
    for name in (SMALL, HUGE):
        load = command(
            sys.executable,
            "-c",
            "import sys, server_train; server_train.load_dataset(sys.argv[1])",
            bench.dataset(name),
        )
        describe = command(BIN / "server_train", "describe", bench.dataset(name) / "items.csv")
        yield name, {"load_s": load.seconds, "peak_mb": load.peak_mb, "describe_s": describe.seconds}


def _als(likes: Matrix, factors: int, l2: float, alpha: float) -> Scores:
    with threadpool_limits(1, "blas"):  # as implicit asks: it has threads of its own
        model = AlternatingLeastSquares(factors, l2, alpha, iterations=15, random_state=0)
        model.fit(sparse.csr_matrix(likes), show_progress=False)
    return lambda users: torch.from_numpy(model.user_factors[users] @ model.item_factors.T)


def against_als(bench: Workbench) -> Rows:
    """The whole `train` command, against ALS's search over 24 settings and its refit, without its start-up."""
    for name in bench.real("steam", "yelp", "places", "gowalla"):
        ours, export = bench.train(name), bench.export(name)
        figures = {"train_s": ours.seconds, "peak_mb": ours.peak_mb, "export_s": export.seconds}
        if name in ("yelp", "city"):
            dataset, start = load_dataset(bench.dataset(name)), time.perf_counter()
            usage = Usage.of(dataset, liked_events(dataset.events, None), NO_FLOORS)
            judge = Validation(*usage.hold_out(np.random.default_rng(0)))
            grid = itertools.product((32, 256), (10, 50, 150, 400), (8, 20, 60))
            _als(usage.likes, *max((judge.of_scores(_als(judge.usage.likes, *one)) or 0, one) for one in grid)[1])
            figures["als_tuning_s"] = time.perf_counter() - start
        yield name, figures


def scale(bench: Workbench) -> Rows:
    """Both sizes get the same two epochs, so that the ratio does not depend on where validation stops."""
    bench.work.mkdir(parents=True, exist_ok=True)
    (config := bench.work / "scale.toml").write_text("[blend.tower]\nepochs = 2\n")
    costs = [bench.train(name, "--config", config) for name in (SMALL, HUGE)]
    yield from ((name, cost._asdict()) for name, cost in zip((SMALL, HUGE), costs, strict=True))
    yield "growth", {"time": costs[1].seconds / costs[0].seconds, "memory": costs[1].peak_mb / costs[0].peak_mb}
