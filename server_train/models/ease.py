"""EASE (Steck 2019) on the popular head of the catalogue, because its closed form is cubic in the items."""

import numpy as np
import torch

from server_train.graph.usage import Matrix, Usage, matrix


def ease(usage: Usage, k: int, l2: float, head: int) -> Matrix:
    """B = I - P / diag(P), with P = (X'X + l2 I)^-1. Keeps each row's k largest weights that enough users support."""
    size = usage.likes.shape[1]
    items = np.argsort(-usage.popularity, kind="stable")[: min(head, np.count_nonzero(usage.popularity))]
    likes = usage.likes[:, items]
    gram = torch.from_numpy((likes.T @ likes).toarray(order="C"))
    unsupported = gram < max(1, usage.privacy.pair_users)
    gram.diagonal().add_(l2)
    weights = torch.cholesky_inverse(torch.linalg.cholesky(gram)).T  # symmetric; this way round, rows are contiguous
    weights /= -weights.diagonal().clone()
    values, columns = weights.masked_fill_(unsupported, 0).fill_diagonal_(0).topk(min(k, len(items)))
    rows, places = np.nonzero(values.numpy() > 0)
    return matrix(items[rows], items[columns.numpy()[rows, places]], (size, size), values.numpy()[rows, places])
