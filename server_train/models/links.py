"""Item-item tables on the device: each item's strongest neighbours along one or more channels."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from export.ops import gather, take
from export.table import Indices, Table
from server_train.graph.usage import Matrix, entry_rows, row_sizes
from server_train.models.task import Weights


def link_weights(tables: list[Matrix], size: int) -> Weights:
    """Only items that have neighbours get a row. The first row, and the column `size`, stand for none."""
    linked = np.flatnonzero(sum(map(row_sizes, tables), np.zeros(size)))
    places = np.zeros(size, np.int64)
    places[linked] = np.arange(1, len(linked) + 1)
    widths = [max(1, int(row_sizes(table).max())) for table in tables]
    columns, values, scales = [], [], []
    for channel, (table, width) in enumerate(zip(tables, widths, strict=True)):
        rows = entry_rows(table)
        where = places[rows], np.arange(table.nnz) - table.indptr[rows]
        columns.append(np.full((len(linked) + 1, width), channel * (size + 1) + size))
        values.append(np.zeros((len(linked) + 1, width), np.float32))
        # The channels of a row share one int8 scale, so each is brought to a typical best neighbour of 1.
        scales.append(float(np.median(table.max(1).data)) if table.nnz else 1.0)
        columns[-1][where], values[-1][where] = channel * (size + 1) + table.indices, table.data / scales[-1]
    return {
        "places": torch.tensor(places),
        "columns": torch.tensor(np.hstack(columns), dtype=torch.int32),
        "values": torch.tensor(np.hstack(values)),
        "channel_of": torch.tensor(np.repeat(np.arange(len(tables)), widths)),
    }


class Links(nn.Module):
    places: Tensor
    channel_of: Tensor
    offsets: Tensor

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.columns, self.values = Indices(weights["columns"]), Table(weights["values"])
        self.register_buffer("places", weights["places"].int())
        self.size, self.channels = len(weights["places"]), int(weights["channel_of"].max()) + 1
        self.register_buffer("channel_of", weights["channel_of"])
        self.register_buffer("offsets", torch.arange(self.channels) * (self.size + 1))

    def sums(self, history: Tensor) -> Tensor:
        """(batch, channels * (rows + 1)): each item's links from the history. A new SD's place holds 0."""
        places = take(self.places, history)
        zeros = torch.zeros(history.shape[0], self.channels * (self.size + 1))
        return zeros.scatter_add(1, self.columns.rows(places).flatten(1), self.values.rows(places).flatten(1))

    def at(self, sums: Tensor, origin: Tensor) -> Tensor:
        """(batch, items, channels)"""
        return gather(sums, origin[..., None] + self.offsets)

    def contributions(self, recent: Tensor, origin: Tensor, weights: Tensor, guests: int) -> Tensor:
        """(batch, items, recent + guests): the links behind `at`, weighted by channel: (batch, channels)."""
        places = take(self.places, recent)
        rows = self.columns.rows(places) - take(self.offsets, self.channel_of)  # (batch, recent, neighbours)
        values = self.values.rows(places) * weights.index_select(1, self.channel_of)[:, None]
        # Each neighbour adds to its place among the items, or to a spare place if it is not among them.
        count = origin.shape[1]
        rank = torch.full((len(origin), self.size + 1), count).scatter(1, origin, torch.arange(count).expand_as(origin))
        index = gather(rank, rows)
        sums = torch.zeros(len(origin), recent.shape[1], count + 1).scatter_add(2, index, values)
        return F.pad(sums[..., :-1].transpose(1, 2), (0, guests))
