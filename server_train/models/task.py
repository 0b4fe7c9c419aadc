"""What every model is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

import msgspec
import numpy as np
import polars as pl
import torch
from torch import Tensor

from server_train.graph.items import GraphConfig, ItemGraph
from server_train.graph.usage import Matrix, Usage

Weights = dict[str, Tensor]
Progress = Callable[[str, int, int, float | None], None]  # stage, steps done, steps at most, validation figure

Positive = Annotated[float, msgspec.Meta(gt=0)]
Amount = Annotated[float, msgspec.Meta(ge=0)]
Share = Annotated[float, msgspec.Meta(ge=0, lt=1)]
Count = Annotated[int, msgspec.Meta(ge=1, le=100_000)]
Width = Annotated[int, msgspec.Meta(ge=1, le=1024)]


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base of every model's settings."""


def silent(stage: str, done: int, total: int, figure: float | None) -> None:
    pass


@dataclass(frozen=True)
class Task:
    graph: ItemGraph
    usage: Usage
    events: pl.DataFrame  # the rows of the log behind `usage`
    graph_config: GraphConfig
    rng: np.random.Generator
    progress: Progress = silent
    device: str = "cpu"

    @cached_property
    def split(self) -> tuple[Usage, Matrix]:
        """What to fit on, and the validation likes."""
        return self.usage.hold_out(self.rng)

    def tensor(self, values: Any) -> Tensor:
        """An array on the training device, as int64 or float32."""
        array = np.asarray(values)
        kind = {"i": torch.int64, "u": torch.int64, "f": torch.float32}.get(array.dtype.kind)
        return torch.as_tensor(array, dtype=kind, device=self.device)

    def normal(self, *shape: int, scale: float) -> Tensor:
        return self.tensor(self.rng.standard_normal(shape, np.float32) * scale)


@dataclass(frozen=True)
class Fitted:
    weights: Weights
    validation: float | None = None  # NDCG@20, of the model before it was refitted on all data
    popularity: float | None = None  # the same for the most popular items
    profiles: Tensor | None = None  # (users, width); a row of NaN for someone with none
    contexts: tuple[str, ...] = ()
    relations: tuple[str, ...] | None = None  # in use, the weightiest first; by default all
    details: dict[str, float] = field(default_factory=dict)  # for the operator: what validation chose


def within(weights: Weights, prefix: str) -> Weights:
    return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}


def under(weights: Weights, prefix: str) -> Weights:
    return {prefix + name: value.detach().cpu().clone() for name, value in weights.items()}
