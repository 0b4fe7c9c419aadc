"""Latency, size and start-up on the device, beside implicit's ALS."""

import sys
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.workbench import BIN, Rows, Workbench, command, medians_ms
from edge_runtime import Context, Recommender
from server_train import Run, load_dataset
from server_train.data.dataset import Dataset
from server_train.evaluation.splits import pairs_of

LARGE = "100000x500000"
_HOURS = ("Mo-Fr {}:00-17:00; PH off", "Mo-Sa {}:30-21:00; Su 12:00-18:00", "Tu-Su {}:00-02:00", "24/7")


def _people(dataset: Dataset) -> list[tuple[Any, list[str]]]:
    """600 users' matrix rows and histories. Users count by their likes, as they would by their requests."""
    pairs = sparse.csr_matrix(pairs_of(dataset, dataset.events))
    active = np.flatnonzero(np.diff(pairs.indptr) >= 4)
    rows = [pairs[user] for user in np.random.default_rng(0).permutation(active)[:600]]
    return [(row, [dataset.services[at].item for at in row.indices]) for row in rows]


def queries(bench: Workbench) -> Rows:
    """Top 10 with reasons, against ALS with the 256 factors that its tuning picks and its matrix row ready-made."""

    def one(name: str) -> dict[str, float]:
        dataset, ours = load_dataset(bench.dataset(name)), Recommender.open(bench.bundle(name))
        als = AlternatingLeastSquares(256, 150, 20, iterations=1, num_threads=1, random_state=0)
        als.fit(sparse.csr_matrix(pairs_of(dataset, dataset.events)), show_progress=False)
        calls = {
            "ours_ms": lambda person: ours.recommend(person[1]),
            "als_ms": lambda person: als.recommend(0, person[0], N=10, recalculate_user=True),
        }
        found, size = medians_ms(calls, _people(dataset)), (bench.bundle(name) / "model.onnx").stat().st_size
        return {
            **found,
            "faster": found["als_ms"] / found["ours_ms"],
            "model_mb": size / 1e6,
            "smaller": als.item_factors.nbytes / size,
        }

    with threadpool_limits(1):
        for name in [*bench.real("steam", "yelp", "places", "gowalla"), LARGE]:
            yield name, one(name)


def context(bench: Workbench) -> Rows:
    """Every place gets opening hours, and each query another position and another time within a year."""
    name, rng = bench.real("places")[0], np.random.default_rng(0)
    plain, run = Recommender.open(bench.bundle(name)), Run.load(bench.work / name / "run")
    real = bench.data and bench.data.parent / "inputs/helsinki.csv"
    hours = [one.opening_hours for one in load_dataset(real).services] if real and real.exists() else None
    hours = hours or [form.format(f"{hour:02}") for form in _HOURS for hour in range(6, 12)]
    run.services[:] = [
        msgspec.structs.replace(one, opening_hours=hours[rng.integers(len(hours))]) for one in run.services
    ]
    run.export(bench.work / name / "with-hours")
    timed, places = Recommender.open(bench.work / name / "with-hours"), [one for one in run.services if one.latitude]
    asked = [
        (
            history,
            Context(
                latitude=at.latitude,
                longitude=at.longitude,
                time=datetime.now(UTC) + timedelta(days=365 * rng.random()),
            ),
        )
        for _, history in _people(load_dataset(bench.dataset(name)))
        for at in [places[rng.integers(len(places))]]
    ]
    calls = {
        "plain_ms": lambda one: plain.recommend(one[0]),
        "context_ms": lambda one: timed.recommend(one[0], context=one[1]),
    }
    found = medians_ms(calls, asked)
    yield name, {**found, "ratio": found["context_ms"] / found["plain_ms"]}


def process(bench: Workbench) -> Rows:
    for name in [*bench.real("yelp"), LARGE]:
        history = ",".join(one.item for one in Recommender.open(bench.bundle(name)).recommend(k=20))
        ours = BIN / "edge_runtime", "recommend", "--bundle", bench.bundle(name), "--history", history
        costs = np.median(
            [(*command(*ours), *command(sys.executable, "-c", "import onnxruntime")) for _ in range(15)], 0
        )
        yield (
            name,
            {
                "ours_ms": 1000 * costs[0],
                "import_ms": 1000 * costs[2],
                "ratio": costs[0] / costs[2],
                "peak_mb": costs[1],
            },
        )


def features(bench: Workbench) -> Rows:
    """Each other way of asking, in ms: through Python, and as a whole process."""

    def one(name: str) -> Rows:
        dataset, bundle = load_dataset(bench.dataset(name)), bench.bundle(name)
        ours, first = Recommender.open(bundle), dataset.services[0]
        new = Recommender.open(
            bundle, [msgspec.structs.replace(one, item=f"new {one.item}") for one in dataset.services[:1000]]
        )
        category, long = first.values("category")[0], [one.item for one in dataset.services[:-20][:10_000]]
        calls = {
            "similar": lambda history: ours.similar(history[0]),
            "search": lambda history: ours.search(category, history=history),
            "why_not": lambda history: ours.why_not(first.item, history),
            "category": lambda history: ours.recommend(history, category=category),
            "interest": lambda history: ours.recommend(history, interests=category),
            "sort": lambda history: ours.recommend(history, sort="price"),
            "capped": lambda history: ours.recommend(history, max_per_category=2),
            "1000_new": lambda history: new.recommend(history),
            "long_history": lambda history: ours.recommend(long),
        }
        yield f"{name}, Python", medians_ms(calls, [history for _, history in _people(dataset)][:100])
        commands = {"similar": first.item, "search": category, "why-not": first.item}
        yield (
            f"{name}, command",
            {
                word: 1000 * command(BIN / "edge_runtime", word, text, "--bundle", bundle).seconds
                for word, text in commands.items()
            },
        )

    for name in ("city", LARGE):
        yield from one(name)
