"""Datasets and bundles for the benchmarks, and the two ways of timing."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from server_train.city.generate import write_city

Rows = Iterator[tuple[str, Mapping[str, object]]]
BIN = Path(sys.executable).parent

# A child's peak memory includes what it was forked with, so commands are started from a small Python of their own.
_LAUNCHER = """import os, subprocess, sys, time
start = time.perf_counter()
_, status, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, used.ru_maxrss * 1024 / 1e6)
sys.exit(bool(status))"""


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


def command(*words: object) -> Cost:
    done = subprocess.run([sys.executable, "-S", "-c", _LAUNCHER, *map(str, words)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(*map(float, done.stdout.split()))


def medians_ms(calls: Mapping[str, Callable[[Any], object]], arguments: Sequence[Any]) -> dict[str, float]:
    """The calls take turns, a hundred arguments at a time, so that a busy moment hits them alike."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for first in range(0, len(arguments), 100):
        for name, call in calls.items():
            for argument in arguments[first : first + 100]:
                start = time.perf_counter()
                call(argument)
                seconds[name].append(time.perf_counter() - start)
    return {name: 1000 * float(np.median(found)) for name, found in seconds.items()}


def write_market(folder: Path, items: int, rows: int) -> None:
    """A large dataset, quickly: items fall into niches, and each user draws about 25 from two of them."""
    rng, niches, users = np.random.default_rng(0), max(2, items // 200), max(1, rows // 25)
    niche, user = np.arange(items) % niches, rng.integers(users, size=rows)
    tastes = rng.integers(niches, size=(users, 2))[user, rng.integers(2, size=rows)]
    item = tastes + niches * (rng.random(rows) ** 2 * (items // niches)).astype(int)
    catalogue = pl.DataFrame({"row": np.arange(items), "niche": niche, "word": rng.integers(5000, size=items)})
    folder.mkdir(parents=True)
    catalogue.select(
        item=pl.format("app.{}", "row"),
        title=pl.format("App w{} {}", "word", "row"),
        description=pl.format("Helps with n{} and w{}, wherever you are.", "niche", "word"),
        category=pl.format("c{}", pl.col("niche") % 40),
        tags=pl.format("t{}|t{}", pl.col("niche") % 300, pl.col("word") % 300),
        provider=pl.format("p{}", pl.col("row") % (niches * 25)),
        price=pl.col("word") % 5,
    ).write_csv(folder / "items.csv")
    log = pl.DataFrame(
        {"user": user, "item": item, "rating": rng.integers(2, 6, rows), "second": rng.integers(30_000_000, size=rows)}
    )
    log.select(
        pl.format("u{}", "user").alias("user"),
        pl.format("app.{}", "item").alias("item"),
        "rating",
        timestamp=pl.from_epoch(pl.col("second") + 1_767_225_600).dt.strftime("%Y-%m-%d %H:%M:%S"),
    ).write_csv(folder / "interactions.csv")


@dataclass(frozen=True)
class Workbench:
    data: Path | None
    work: Path

    def real(self, *names: str) -> list[str]:
        """Those of the named datasets that are at hand, or else the city."""
        return [name for name in names if self.data and (self.data / name / "train").is_dir()] or ["city"]

    def dataset(self, name: str) -> Path:
        """A real one, `city`, or `ITEMSxROWS`."""
        if self.data and (self.data / name / "train").is_dir():
            return self.data / name / "train"
        folder = self.work / name / "data"
        if not folder.exists():
            write_city(folder) if name == "city" else write_market(folder, *map(int, name.split("x")))
        return folder

    def train(self, name: str, *flags: object) -> Cost:
        return command(BIN / "server_train", "train", self.dataset(name), "--out", self.work / name / "run", *flags)

    def export(self, name: str) -> Cost:
        return command(BIN / "server_train", "export", self.work / name / "run", "--out", self.work / name / "bundle")

    def bundle(self, name: str) -> Path:
        if not (self.work / name / "bundle").exists():
            self.train(name)
            self.export(name)
        return self.work / name / "bundle"
