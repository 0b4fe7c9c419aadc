"""Training KGEP's two halves: TransD first, then propagation by binary cross-entropy on sampled negatives.

y = [u' + r_INTERACT ; u^(K)] . [a' ; a_u^(K)]
`kgep-paper` trains all of it. `kgep` has no user ids: it trains the second half, with u the mean of the history.
"""

from typing import Annotated

import msgspec
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edge_runtime.shelf import Array
from server_train.graph.arkg import INTERACT, Arkg
from server_train.graph.pairs import similar_users
from server_train.graph.usage import Matrix, Usage, binary, entry_rows, row_sizes
from server_train.models.descent import Descent
from server_train.models.encoder import Linear, Slots, tabulate
from server_train.models.kernels import product
from server_train.models.negatives import Negatives
from server_train.models.propagation import Propagation, Tails, structure
from server_train.models.task import Amount, Config, Count, Positive, Task, Width
from server_train.models.transd import TransD, TransDConfig

_BATCH_USERS = 256
_FEWEST_LIKED = 30  # items
_MOST_VALUES = 16  # of one relation of one item
_CHUNK_NUMBERS = 30_000_000  # bounds the memory of one pass


class NetConfig(Config, frozen=True):
    dim: Width = 16
    layers: Annotated[int, msgspec.Meta(ge=0, le=3)] = 1
    rate: Positive = 0.02
    l2: Amount = 0.01
    user_l2: Amount = 5.0  # a user has few likes to learn a vector from
    negatives: Count = 4
    negative_power: Amount = 0.75  # negatives are drawn by popularity to this power
    epochs: Count = 80
    transd: TransDConfig = TransDConfig()


class KgepNet(nn.Module):
    def __init__(self, task: Task, config: NetConfig, usage: Usage | None) -> None:
        """With `usage`, users are entities of the graph and have vectors of their own."""
        super().__init__()
        self.task, self.config, self.has_users = task, config, usage is not None
        graph, dim, layers = task.graph, config.dim, config.layers
        self.slots = Slots.of(graph, list(range(len(graph.relations))), _MOST_VALUES, share=0.99)
        blank = Linear.of(torch.zeros(graph.tokens.shape[0], 1), torch.zeros(len(graph.vocabulary), 1))
        self.item_slots = task.tensor(tabulate(graph, blank, blank, self.slots)["slots"])
        self.similar: Matrix = None
        if usage is not None:
            settings = task.graph_config
            self.similar = binary(similar_users(usage, settings.similar_users, settings.user_neighbours))
        self.arkg = Arkg.of(graph, usage and usage.likes, self.similar)
        transd = TransD(task, self.arkg, dim)
        transd.learn(task, self.arkg, config.transd)
        with torch.no_grad():
            interact, ids = task.tensor(INTERACT), task.tensor(np.arange(self.arkg.first_item, self.arkg.entities))
            general = transd.projected(ids, interact)
            self.general_items = general[: graph.tokens.shape[0]]  # a', frozen
            self.general_users = general[graph.tokens.shape[0] :] + transd.translation(interact)  # u' + r
            entities, relations = transd.vectors()
        start = torch.eye(dim).repeat(2, 1) / 2
        weights = {
            "entities": F.pad(entities[: self.arkg.first_item], (0, 0, 0, 1)),
            "relations": relations,
            "matrices": start.to(task.device) + task.normal(layers, 2 * dim, dim, scale=0.1 * dim**-0.5),
            "biases": torch.zeros(layers, dim),
        }
        self.propagation = Propagation(weights | structure(graph, self.slots, layers)).to(task.device)
        self.propagation.requires_grad_()
        self.items = nn.Parameter(entities[self.arkg.first_item : self.arkg.first_user].clone())
        self.users = nn.Parameter(entities[self.arkg.first_user :].clone())
        self.descent = Descent("propagation", self.parameters(), config.rate)

    def encoded(self, values: Tensor, usage: Usage) -> Linear:
        """An item with no likes takes after the liked ones with its attributes, if there are enough to tell."""
        liked = torch.tensor(usage.popularity > 0)
        return Linear.fitted(self.task.graph, values.detach().cpu(), liked | (liked.sum() < _FEWEST_LIKED))

    def like_users(self, users: Array | slice) -> Tensor:
        """The sum of each user's USIMILAR neighbours, then their number."""
        return product(self.similar[users], F.pad(self.users, (0, 1), value=1.0))

    def epoch(self, usage: Usage) -> None:
        sampler, sizes = Negatives(usage.popularity, self.config.negative_power), row_sizes(usage.likes)
        users = np.flatnonzero(sizes >= (1 if self.has_users else 2))
        per_pair = (1 + self.config.negatives) * len(self.propagation.group_relation) * self.config.dim
        per_user = len(self.propagation.link_heads) * self.config.dim
        for batch, rng in self.descent.batches(self.task, users, _BATCH_USERS):
            pairs = int(sizes[batch].sum())
            chunks = np.array_split(
                batch, min(len(batch), 1 + (pairs * per_pair + len(batch) * per_user) // _CHUNK_NUMBERS)
            )
            for some in chunks[1:]:
                torch.autograd.backward(self._loss(usage.likes, some, sampler, rng) / pairs)
            self.descent.step(self._loss(usage.likes, chunks[0], sampler, rng) / pairs)

    def _loss(self, all_likes: Matrix, users: Array, sampler: Negatives, rng: np.random.Generator) -> Tensor:
        """Each of a user's likes is predicted from the others, and its negatives from the same others."""
        tensor, net, likes = self.task.tensor, self.propagation, all_likes[users]
        negatives = sampler.draw(rng, likes.nnz, self.config.negatives)
        distinct, places = np.unique(np.column_stack([likes.indices, negatives]), return_inverse=True)
        rows, where, owners = tensor(distinct), tensor(places).view(likes.nnz, -1), tensor(entry_rows(likes))
        count = tensor(row_sizes(likes) - 1.0)[owners, None]

        def at(table: Tensor) -> Tensor:
            return table.index_select(0, where.flatten()).view(*where.shape, *table.shape[1:])

        def others(own: Tensor) -> Tensor:
            return own.new_zeros(len(users), own.shape[1]).index_add(0, owners, own).index_select(0, owners) - own

        nodes = at(self.items.index_select(0, rows))  # (likes, 1 + negatives, dim)
        if self.has_users:
            people, viewer = self.users.index_select(0, tensor(users)), owners
            first, similar = people.index_select(0, owners), self.like_users(users).index_select(0, owners)
        else:
            people = first = others(nodes[:, 0]) / count
            viewer, similar = tensor(np.arange(likes.nnz)), None
        view = net.view(people)
        layers = net.items(view, viewer, nodes, Tails(*map(at, net.tails(self.item_slots[rows]))))
        attention = view.attention.index_select(0, viewer)
        person = net.users(attention, first, [others(layer[:, 0]) for layer in layers[:-1]], count, similar)
        logits = (person[:, None] * layers[-1]).sum(2) - tensor(sampler.correction[distinct])[where]
        if self.has_users:
            logits = logits + (self.general_users[tensor(users)][owners, None] * self.general_items[rows][where]).sum(2)
        unliked = tensor(likes[entry_rows(likes).repeat(negatives.shape[1]), negatives.ravel()] == 0).view(
            negatives.shape
        )
        errors = F.softplus(-logits[:, 0]).sum() + (F.softplus(logits[:, 1:]) * unliked).sum()
        return errors + self.config.l2 * nodes.square().sum() + self.config.user_l2 * first.square().sum()
