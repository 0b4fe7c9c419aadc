"""The history tower: the history is the user, so it serves people whom the server has never seen.

item = unit(own vector + relation-weighted attribute means);  user = unit(sum of the history's items)
score = user . item / temperature + bias
It learns by hiding part of each history and predicting it, with a softmax over the catalogue.
"""

import copy
import math

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor, nn

from edge_runtime.shelf import Array
from server_train.graph.usage import Matrix, Usage, entry_rows, keep_columns, keep_entries, random_share, row_sizes
from server_train.models.descent import Descent, run_epochs, run_until_best
from server_train.models.encoder import Linear, prior
from server_train.models.kernels import product, unit
from server_train.models.negatives import Negatives
from server_train.models.ranking import Validation
from server_train.models.task import Amount, Config, Count, Positive, Share, Task, Width

_CHUNK = 512  # users who share one set of candidates
_SAMPLED = 8192  # negatives, where the catalogue is more than twice that
_RARE_PENALTY = 3.0  # on the score of a known item that too few people use for it to be learned
_AVERAGING = 0.02  # the weight of each step in the running mean of the weights, which is what ships
_UNRELATED = 0.15
_SWEPT_ENERGY = 0.86
_SWEPT_IN_FULL = 5000  # items


class TowerConfig(Config, frozen=True):
    dim: Width = 128
    temperature: Positive | None = None  # by default it falls with the number of items that a softmax must tell apart
    rate: Positive = 0.015
    decay: Amount = 0.5
    hidden: Share = 0.5  # of each history
    cold: Share = 0.25  # of the steps: they see their targets as new SDs, without own vector and bias
    epochs: Count = 40  # at most
    refit: Amount = 0.75  # epochs on all data, for each one that validation chose


class Tower(nn.Module):
    """The last number of each vector is the bias."""

    def __init__(self, task: Task, config: TowerConfig) -> None:
        super().__init__()
        graph, self.task, self.config = task.graph, task, config
        # A token of one item alone would be that item's own vector under another name.
        self.means = keep_columns(graph.means, graph.token_items > 1)
        self.temperature = config.temperature or 1.45 / math.log(max(1500, int((task.usage.popularity > 0).sum())))
        self.relation = task.tensor(graph.token_relation)
        self.own = nn.Parameter(F.pad(task.normal(self.means.shape[0], config.dim, scale=config.dim**-0.5), (0, 1)))
        self.tokens = nn.Parameter(F.pad(task.tensor(self._latent_tokens()), (0, 1)))
        self.relations = nn.Parameter(task.tensor(np.zeros(len(graph.relations))))

    def _latent_tokens(self) -> Array:
        """Latent semantic analysis, so that items with like tokens start alike and a catalogue needs no log."""
        rarity = np.log((1 + self.means.shape[0]) / self.task.graph.token_items).astype(np.float32)
        weighted = self.means @ sparse.diags_array(rarity)
        basis = self.task.rng.standard_normal((len(rarity), self.config.dim), np.float32)
        if not weighted.nnz:
            return basis * 0
        for _ in range(2):
            basis = torch.linalg.qr(torch.tensor(weighted.T @ (weighted @ basis))).Q.numpy()
        tokens = rarity[:, None] * np.pad(basis, ((0, 0), (0, self.config.dim - basis.shape[1])))
        tokens *= (self.task.graph.token_items > 1)[:, None]
        lengths = np.linalg.norm(self.means @ tokens, axis=1)
        return np.asarray(tokens * 0.5 / lengths[lengths > 0].mean())

    def token_vectors(self) -> Tensor:
        return self.tokens * self.relations.exp()[self.relation, None]

    def learn(self, usage: Usage, validation: Validation) -> tuple[int, float | None]:
        """Returns the best number of epochs, and its figure."""
        if not usage.likes.nnz:
            return 0, None
        fitting, stage = _Fitting(self, usage), "history tower"
        return run_until_best(
            self.task, stage, self, fitting.epoch, lambda: self.validate(validation), self.config.epochs, every=4
        )

    def refit(self, usage: Usage, epochs: int) -> None:
        count = round(epochs * self.config.refit)
        if count:
            run_epochs(self.task, "history tower, all data", _Fitting(self, usage).epoch, count)

    @torch.no_grad()
    def parts(self, usage: Usage) -> tuple[Linear, Linear]:
        """The encoder's weights for the vector and for the bias."""
        own = self.own * self.task.tensor(usage.popularity > 0)[:, None]
        rare = self.task.tensor(usage.popularity == 0)[:, None]
        tokens, bias = self.token_vectors().split(self.config.dim, 1)
        # Turn the axes so that the first ones carry most of what people use: see `swept_axes`.
        used = F.normalize(own[:, :-1] + product(self.means, tokens.contiguous()))
        used *= self.task.tensor((usage.popularity + 0.01) ** 0.25)[:, None]
        axes = torch.linalg.eigh(used.T @ used).eigenvectors.flip(1)
        vectors = Linear.of(own[:, :-1] @ axes, tokens @ axes)
        if not usage.likes.nnz:
            return vectors, Linear(*(0.2 * part for part in prior(self.task.graph, usage)))
        return vectors, Linear.of(own[:, -1:] - _RARE_PENALTY * rare, bias)

    @torch.no_grad()
    def validate(self, validation: Validation) -> float | None:
        vectors, bias = (part.own[:-1] + product(self.means, part.tokens[:-1]) for part in self.parts(validation.usage))
        vectors = F.normalize(vectors)

        def scores(users: Array) -> Tensor:
            people = person_query(product(validation.histories[users], vectors), self.temperature)
            return torch.addmm(bias.T, people, vectors.T)

        return validation.of_scores(scores)


class _Fitting:
    """Trains a copy of the tower on the items that have users, and keeps the tower at the copy's running mean."""

    def __init__(self, tower: Tower, usage: Usage) -> None:
        self.tower, self.task, self.config = tower, tower.task, tower.config
        warm = np.flatnonzero(usage.popularity)
        self.warm, self.likes, self.means = self.task.tensor(warm), usage.likes[:, warm], tower.means[warm]
        self.users = np.flatnonzero(row_sizes(self.likes) > 1)
        self.counts = usage.popularity[warm]
        self.negatives = Negatives(self.counts, 0.5)
        self.live = copy.copy(tower)
        self.live._parameters = {name: nn.Parameter(one.detach().clone()) for name, one in tower.named_parameters()}
        self.live.own = nn.Parameter(tower.own.detach()[self.warm])
        self.mean = [one.detach().clone() for one in self.live.parameters()]
        self.descent = Descent("the history tower", self.live.parameters(), self.config.rate, self.config.decay)
        self.steps = 0
        quick = self.task.device != "cpu" or any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
        self.precision = torch.bfloat16 if quick else torch.float32

    def epoch(self) -> None:
        for users, rng in self.descent.batches(self.task, self.users, _CHUNK):
            self._step(users, rng, cold=bool(self.means.nnz) and self.task.rng.random() < self.config.cold)
            self.steps += 1
            for mean, value in zip(self.mean, self.live.parameters(), strict=True):
                mean.lerp_(value.detach(), max(_AVERAGING, 4 / (self.steps + 3)))
        own, self.tower.tokens.data[:], self.tower.relations.data[:] = self.mean
        self.tower.own.data[self.warm] = own

    def _step(self, users: Array, rng: np.random.Generator, cold: bool) -> None:
        content = product(self.means, self.live.token_vectors()) if self.means.nnz else None
        raw = self.live.own if content is None else self.live.own + content
        items = unit(raw)
        targets = unit(content) if cold and content is not None else items
        likes = self.likes[users]
        hide = random_share(likes, self.config.hidden, rng)
        hidden, seen = keep_entries(likes, hide), keep_entries(likes, ~hide)
        people = F.pad(person_query(product(seen, items)[:, :-1], self.tower.temperature), (0, 1), value=1.0)
        with torch.no_grad():
            for_people, for_targets = torch.empty_like(people), torch.zeros_like(targets)
            for some in np.array_split(np.arange(len(users)), max(1, len(users) // _CHUNK)):
                span = slice(some[0], some[-1] + 1)
                for_people[span] = self._gradients(people[span], targets, seen[span], hidden[span], rng, for_targets)
        # Not the cross-entropy itself, which nothing needs, but a function with the same gradient.
        self.descent.step(
            (people.flatten() @ for_people.flatten() + targets.flatten() @ for_targets.flatten()) / hidden.nnz
        )

    def _gradients(
        self, people: Tensor, targets: Tensor, seen: Matrix, hidden: Matrix, rng: np.random.Generator, total: Tensor
    ) -> Tensor:
        """The softmax's gradient, by hand: autograd would pass over the (users, items) array many more times."""
        tensor, rows = self.task.tensor, None
        if len(targets) > 2 * _SAMPLED:
            chosen = np.unique(np.concatenate([hidden.indices, self.negatives.draw(rng, _SAMPLED)]))
            drawn = _SAMPLED * self.negatives.chances[chosen]
            chance = -np.expm1(-drawn - self.counts[chosen] * hidden.nnz / self.likes.nnz)
            rows, seen, hidden = tensor(chosen), seen[:, chosen], hidden[:, chosen]
            targets = targets[rows]
            targets[:, -1] -= tensor(np.log(chance))  # the log-Q correction
        candidates, counts = targets.to(self.precision), tensor(row_sizes(hidden))[:, None]
        logits = people.to(self.precision) @ candidates.T  # (users, candidates)
        logits[tensor(entry_rows(seen)), tensor(seen.indices)] = -torch.inf
        errors = torch.softmax(logits, 1, out=logits)
        owners = tensor(entry_rows(hidden))
        errors[owners, tensor(hidden.indices)] -= (1 / counts[owners, 0]).to(self.precision)
        gradient = (errors.T @ (people * counts).to(self.precision)).float()
        if rows is None:
            total += gradient
        else:
            total.index_add_(0, rows, gradient)
        return torch.as_tensor((errors @ candidates).float() * counts)


def person_query(total: Tensor, temperature: float) -> Tensor:
    """The sum of a history's vectors, to the vector whose product with an item is its score."""
    size: Tensor = torch.linalg.vector_norm(total, dim=1, keepdim=True)
    return total / (size * temperature).clamp(min=1e-6)


def swept_axes(vectors: Tensor, prior: Tensor) -> int:
    """How many leading axes stand for all in the race for the shortlist. A small catalogue needs no short cut."""
    energy = ((prior / 2).exp() @ vectors.square()).cumsum(0)
    enough = 1 + int((energy < _SWEPT_ENERGY * energy[-1]).sum())
    return vectors.shape[1] if len(vectors) <= _SWEPT_IN_FULL else min(vectors.shape[1], 16 * -(-enough // 16))


def likeness(items: Tensor, history: Tensor) -> Tensor:
    """(batch, items, history) cosines of unit vectors, less what unrelated items often reach."""
    return items @ history.transpose(1, 2) - _UNRELATED
