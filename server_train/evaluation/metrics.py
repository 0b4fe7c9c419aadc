"""Ranking metrics with binary relevance, one value for each user."""

import numpy as np

from edge_runtime.shelf import Array
from server_train.graph.usage import Matrix, entry_rows

METRICS = ("precision", "recall", "f1", "map", "ndcg")


def hits_of(lists: Array, wanted: Matrix) -> Array:
    """(users, k) flags. A list that is short is filled with the number of items."""
    width = wanted.shape[1] + 1
    return np.isin(np.arange(len(lists))[:, None] * width + lists, entry_rows(wanted) * width + wanted.indices)


def per_user(metric: str, hits: Array, relevant: Array, k: int) -> Array:
    """Recall and average precision divide by all of a user's relevant items, as trec_eval does."""
    hits, ranks = hits[:, :k], np.arange(1, k + 1)
    if metric == "ndcg":
        gains = 1 / np.log2(ranks + 1)
        return np.asarray(hits @ gains / gains.cumsum()[np.minimum(relevant, k) - 1])
    if metric == "map":
        return np.asarray((hits * hits.cumsum(1) / ranks).sum(1) / relevant)
    return np.asarray(hits.sum(1) / {"precision": k, "recall": relevant, "f1": (k + relevant) / 2}[metric])
