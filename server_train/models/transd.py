"""TransD (Ji et al. 2015), which gives KGEP its general embeddings.

e' = e + (e_p . e) r_p;  g = -|h' + r - t'|^2;  loss = max(0, margin + g(corrupt) - g(true))
"""

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from edge_runtime.shelf import Array
from server_train.graph.arkg import Arkg
from server_train.models.descent import Descent, run_epochs
from server_train.models.task import Config, Count, Positive, Task

_BATCH = 8192


class TransDConfig(Config, frozen=True):
    margin: Positive = 1.0
    rate: Positive = 0.02
    epochs: Count = 20


def clipped(vectors: Tensor) -> Tensor:
    """No longer than 1."""
    return vectors * vectors.square().sum(-1, keepdim=True).clamp(min=1).rsqrt()


class TransD(nn.Module):
    """Each row holds a vector and, after it, its projection vector."""

    def __init__(self, task: Task, graph: Arkg, dim: int) -> None:
        super().__init__()
        self.entities = nn.Parameter(task.normal(graph.entities, 2 * dim, scale=0.1))
        self.relations = nn.Parameter(task.normal(len(graph.relations), 2 * dim, scale=0.1))

    def vectors(self) -> tuple[Tensor, Tensor]:
        return clipped(self.entities.chunk(2, 1)[0]), clipped(self.relations.chunk(2, 1)[0])

    def projected(self, entities: Tensor, relations: Tensor) -> Tensor:
        vectors, projections = F.embedding(entities, self.entities).chunk(2, -1)
        vectors = clipped(vectors)
        direction = F.embedding(relations, self.relations).chunk(2, -1)[1]
        return clipped(vectors + (projections * vectors).sum(-1, keepdim=True) * direction)

    def translation(self, relations: Tensor) -> Tensor:
        return F.embedding(relations, clipped(self.relations.chunk(2, 1)[0]))

    def forward(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        gap = self.projected(heads, relations) + self.translation(relations) - self.projected(tails, relations)
        return -gap.square().sum(-1)

    def learn(self, task: Task, graph: Arkg, config: TransDConfig, epochs: int | None = None) -> None:
        descent = Descent("TransD", self.parameters(), config.rate)
        ends = graph.ends()

        def epoch() -> None:
            for batch, rng in descent.batches(task, np.arange(len(graph.triples)), _BATCH):
                true = graph.triples[batch]
                both = task.tensor(np.stack([true, _corrupt(true, ends, rng)]))
                scores = self(*both.unbind(-1))
                descent.step(F.relu(config.margin + scores[1] - scores[0]).mean())

        run_epochs(task, "TransD", epoch, config.epochs if epochs is None else epochs)


def _corrupt(triples: Array, ends: tuple[Array, Array], rng: np.random.Generator) -> Array:
    """Replace head or tail by another that the relation has at that end: one of another type is too easy to tell."""
    offsets, entities = ends
    corrupt, tail = triples.copy(), rng.integers(2, size=len(triples))
    group = 2 * triples[:, 1] + tail
    corrupt[np.arange(len(triples)), 2 * tail] = entities[rng.integers(offsets[group], offsets[group + 1])]
    return corrupt
