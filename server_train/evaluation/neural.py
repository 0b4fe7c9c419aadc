"""The three baselines that learn by gradient descent: FISM, NFM and TransDR. All rank a like above sampled others."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edge_runtime.shelf import Array
from server_train.graph.arkg import INTERACT, Arkg
from server_train.graph.usage import Matrix, Usage, entry_rows, row_sizes
from server_train.models.descent import Descent, run_epochs, run_until_best
from server_train.models.kernels import product
from server_train.models.negatives import Negatives
from server_train.models.ranking import Scores, Validation
from server_train.models.task import Amount, Config, Count, Positive, Task, Width
from server_train.models.transd import TransD, TransDConfig

_BATCH_USERS = 256
_HIDDEN = 16


class NeuralConfig(Config, frozen=True):
    dim: Width = 32
    rate: Positive = 0.01
    l2: tuple[Amount, ...] = (0.05, 1.0)  # on the person's vector
    item_l2: Amount = 0.003
    negatives: Count = 8
    epochs: Count = 60


class Net(nn.Module):
    """score = bias + pair(person, item). A vector's last number is its bias."""

    def __init__(self, task: Task, usage: Usage, dim: int) -> None:
        super().__init__()
        self.task, (users, items) = task, usage.likes.shape
        self.item_vectors = nn.Parameter(task.normal(items, dim + 1, scale=0.05))
        self.others = nn.Parameter(task.normal(items if isinstance(self, Fism) else users, dim, scale=0.05))

    def items(self) -> Tensor:
        return self.item_vectors

    def people(self, users: Array, histories: Matrix, leave_out: bool) -> Tensor:
        """One row for each user; with `leave_out`, one for each entry of their histories, as if it were not there."""
        return self.others.index_select(0, self.task.tensor(users[entry_rows(histories)] if leave_out else users))

    def pair(self, people: Tensor, items: Tensor) -> Tensor:
        """(rows, dim) and (rows or 1, items, dim) -> (rows, items)"""
        return people @ items[0].T if len(items) == 1 else (people[:, None] * items).sum(2)


class Fism(Net):
    """Kabbur, Ning and Karypis 2013: the person is the sum of the history's vectors over the root of its length."""

    def people(self, users: Array, histories: Matrix, leave_out: bool) -> Tensor:
        sums, sizes = product(histories, self.others), self.task.tensor(row_sizes(histories))[:, None]
        if leave_out:
            owners = self.task.tensor(entry_rows(histories))
            sums = sums.index_select(0, owners) - self.others.index_select(0, self.task.tensor(histories.indices))
            sizes = sizes[owners] - 1
        return sums / sizes.clamp(min=1).sqrt()


class Nfm(Net):
    """He and Chua 2017: user, item and attributes through bi-interaction pooling, into one hidden layer."""

    def __init__(self, task: Task, usage: Usage, dim: int) -> None:
        super().__init__(task, usage, dim)
        self.tokens = nn.Parameter(task.normal(len(task.graph.vocabulary), dim + 1, scale=0.02))
        self.hidden, self.output = (
            nn.Parameter(task.normal(dim, _HIDDEN, scale=dim**-0.5)),
            nn.Parameter(task.normal(_HIDDEN, scale=0.1)),
        )

    def items(self) -> Tensor:
        """The sum of an item's features, their pooled pairs, and the bias."""
        graph = self.task.graph
        means = graph.means * np.float32(1 / max(1, len(graph.relations)))  # all attributes weigh as much as the id
        total = self.item_vectors + product(means, self.tokens)
        pairs = (total.square() - self.item_vectors.square() - product(means * means, self.tokens.square())) / 2
        return torch.cat([total[:, :-1], pairs[:, :-1], total[:, -1:]], 1)

    def pair(self, people: Tensor, items: Tensor) -> Tensor:
        total, pairs = items.chunk(2, 2)
        if len(items) == 1:  # the same, without a (people, items, dim) array
            crossed = (total[0] @ (people.T[..., None] * self.hidden[:, None]).flatten(1)).unflatten(
                1, (len(people), -1)
            )
            deep: Tensor = (crossed.add_((pairs[0] @ self.hidden)[:, None]).relu_() @ self.output).T
        else:
            deep = F.relu((people[:, None] * total + pairs) @ self.hidden) @ self.output
        return super().pair(people, total) + pairs.sum(2) + deep


class TransDr(Net):
    """KGEP's ablation: frozen TransD vectors of user and item, and their product, into one hidden layer."""

    def __init__(self, task: Task, usage: Usage, dim: int) -> None:
        super().__init__(task, usage, dim)
        graph = Arkg.of(task.graph, usage.likes)
        transd = TransD(task, graph, dim)
        transd.learn(task, graph, TransDConfig())
        with torch.no_grad():
            interact = task.tensor(INTERACT)
            general = transd.projected(task.tensor(np.arange(graph.first_item, graph.entities)), interact)
            self.item_vectors[:, :-1], self.others[:] = general.split([len(self.item_vectors), len(self.others)])
            self.others.data += transd.translation(interact)
        self.item_vectors.requires_grad_(False).data[:, -1] = 0
        self.others.requires_grad_(False)
        self.hidden = nn.Parameter(task.normal(3, dim, 2 * _HIDDEN, scale=dim**-0.5))
        self.output = nn.Parameter(task.normal(2 * _HIDDEN, scale=0.3))

    def pair(self, people: Tensor, items: Tensor) -> Tensor:
        if len(items) == 1:
            weights = (people.T[..., None] * self.hidden[2][:, None] + self.hidden[1][:, None]).flatten(1)
            crossed: Tensor = (items[0] @ weights).unflatten(1, (len(people), -1))
            return (crossed.add_(people @ self.hidden[0]).relu_() @ self.output).T
        layer = (people @ self.hidden[0])[:, None] + items @ self.hidden[1] + (people[:, None] * items) @ self.hidden[2]
        return F.relu(layer) @ self.output


def _scores(net: Net, histories: Matrix) -> Scores:
    items = net.items().detach()

    def scores(users: Array) -> Tensor:
        people = net.people(users, histories[users], leave_out=False)
        return torch.cat([net.pair(some, items[None, :, :-1]) for some in people.split(16)]) + items[:, -1]

    return scores


def _epochs(task: Task, net: Net, usage: Usage, config: NeuralConfig, l2: float) -> Callable[[], None]:
    descent = Descent(type(net).__name__, (one for one in net.parameters() if one.requires_grad), config.rate)

    sampler = Negatives(usage.popularity, 0.75)

    def epoch() -> None:
        for users, rng in descent.batches(task, np.flatnonzero(row_sizes(usage.likes)), _BATCH_USERS):
            likes = usage.likes[users]
            rows = np.column_stack([likes.indices, sampler.draw(rng, likes.nnz, config.negatives)])
            people = net.people(users, likes, leave_out=True)
            items = net.items().index_select(0, task.tensor(rows.ravel())).unflatten(0, rows.shape)
            scores = net.pair(people, items[..., :-1]) + items[..., -1] - task.tensor(sampler.correction[rows])
            size = l2 * people.square().sum(1).mean() + config.item_l2 * items[..., : config.dim].square().sum(2).mean()
            descent.step(size - scores.log_softmax(1)[:, 0].mean())

    return epoch


def fitter(kind: type[Net]) -> Callable[[Task, NeuralConfig], Callable[[Matrix], Scores]]:
    def fit(task: Task, config: NeuralConfig) -> Callable[[Matrix], Scores]:
        (usage, held), name = task.split, kind.__name__.lower()
        validation = Validation(usage, held)

        def attempt(l2: float) -> tuple[float, int, float]:
            net = kind(task, usage, config.dim)

            def validate() -> float | None:
                return validation.of_scores(_scores(net, validation.histories), validation.users[:2000])

            epochs, figure = run_until_best(
                task, name, net, _epochs(task, net, usage, config, l2), validate, config.epochs, 4
            )
            return figure or 0.0, epochs, l2

        _, epochs, l2 = max(map(attempt, config.l2[:1] if kind is TransDr else config.l2))
        net = kind(task, task.usage, config.dim)
        run_epochs(task, f"{name}, all data", _epochs(task, net, task.usage, config, l2), epochs)
        return lambda histories: _scores(net, histories)

    return fit
