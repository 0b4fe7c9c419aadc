"""Sparse products that keep only each row's strongest entries, so that no items x items array ever exists."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from scipy import sparse

from edge_runtime.shelf import Array
from server_train.graph.usage import Matrix, Usage, binary, entry_rows, keep_entries, row_sizes

_BLOCK_PRODUCTS = 20_000_000
_USER_ITEMS = 3  # with fewer, hundreds of users have the very same items


def blocks(left: Matrix, right: Matrix) -> Iterator[slice]:
    """Ranges of `left`'s rows whose product with `right` takes bounded memory."""
    work = np.cumsum(np.minimum(binary(abs(left)) @ row_sizes(right).astype(np.float64), right.shape[1]))
    cuts = np.unique([0, *np.searchsorted(work, np.arange(0, work[-1], _BLOCK_PRODUCTS)), len(work)])
    return (slice(start, end) for start, end in pairwise(cuts))


def strongest(values: Matrix, k: int) -> Matrix:
    """Each row's k largest entries."""
    keep = np.ones(values.nnz, bool)
    for row in np.flatnonzero(row_sizes(values) > k):
        span = slice(values.indptr[row], values.indptr[row + 1])
        keep[span][np.argpartition(-values.data[span], k)[k:]] = False
    return keep_entries(values, keep)


def neighbours(left: Matrix, right: Matrix, k: int, weigh: Callable[[Array, Array, Array], Array]) -> Matrix:
    """Of `left @ right`, without the diagonal: each row's k largest `weigh(rows, columns, products)` above 0."""
    parts = []
    for block in blocks(left, right):
        product = left[block] @ right
        rows = entry_rows(product) + block.start
        values = weigh(rows, product.indices, product.data).astype(np.float32)
        product = sparse.csr_array((values, product.indices, product.indptr), shape=product.shape)
        parts.append(strongest(keep_entries(product, (values > 0) & (rows != product.indices)), k))
    return sparse.vstack(parts, format="csr")


def similar_users(usage: Usage, threshold: float, k: int) -> Matrix:
    """USIMILAR: the Tanimoto coefficient r.s / (|r|^2 + |s|^2 - r.s) of two users' stars, where it is high enough."""
    stars = usage.stars * usage.likes
    stars = keep_entries(stars, (row_sizes(stars) >= _USER_ITEMS)[entry_rows(stars)])
    squares = (stars * stars).sum(1)

    def tanimoto(rows: Array, columns: Array, products: Array) -> Array:
        coefficients = products / (squares[rows] + squares[columns] - products)
        return np.where(coefficients >= threshold - 1e-6, coefficients, 0)

    return neighbours(stars, stars.T.tocsr(), k, tanimoto) if stars.nnz else sparse.csr_array((len(squares),) * 2)


def path_sim(counts: Array, own: Array, other: Array) -> Array:
    """s(i, j) = 2 M_ij / (M_ii + M_jj), at most 1, and 0 where the denominator is 0."""
    return np.asarray(np.divide(2 * counts, own + other, out=np.zeros_like(counts), where=own + other > 0).clip(max=1))


def consumer_path(usage: Usage, k: int, support: int = 1) -> Matrix:
    """PathSim along service-consumer-service: M = X'X."""
    own, floor = usage.popularity.astype(np.float32), max(support, usage.privacy.pair_users)

    def weigh(rows: Array, columns: Array, counts: Array) -> Array:
        return np.where(counts >= floor, path_sim(counts, own[rows], own[columns]), 0)

    return neighbours(usage.likes.T.tocsr(), usage.likes, k, weigh)


def friend_path(usage: Usage, k: int, support: int = 1) -> Matrix:
    """PathSim along service-consumer-consumer-service: M = X'(F + I)X.

    One person with several friends would support a pair alone, so the floor counts the people at each end.
    """
    likes, floor = usage.likes, max(support, usage.privacy.pair_users)
    near = usage.friends @ likes + likes  # (users, items): how many of a user's circle like an item
    own = (likes * near).sum(0)

    def weigh(rows: Array, columns: Array, both: Array) -> Array:
        return np.where(both.imag >= floor, path_sim(both.real, own[rows], own[columns]), 0)

    # Complex entries give the path count and the number of people at the row's end in one product.
    table = neighbours(likes.T.tocsr(), (near + 1j * binary(near)).astype(np.complex64), k, weigh)
    if floor < 2:
        return table
    reach, supported = binary(near).T.tocsr(), []
    for block in blocks(reach, likes):
        supported.append(table[block] * ((reach[block] @ likes) >= floor))
    return sparse.vstack(supported, format="csr")


def rp3beta(usage: Usage, k: int, alpha: float, beta: float) -> Matrix:
    """A three-step random walk (Paudel et al. 2016): W_ij = sum over u of (|i| |u|)^-alpha, over |j|^beta."""
    likes, counts = usage.likes, usage.popularity.clip(1).astype(np.float32)
    steps = row_sizes(likes).clip(1).astype(np.float32)[entry_rows(likes)] ** -alpha
    walk = sparse.csr_array(((steps + 1j).astype(np.complex64), likes.indices, likes.indptr), shape=likes.shape)
    leave, enter = counts**-alpha, counts**-beta

    def weigh(rows: Array, columns: Array, both: Array) -> Array:
        return np.where(both.imag >= usage.privacy.pair_users, both.real * leave[rows] * enter[columns], 0)

    return neighbours(likes.T.tocsr(), walk, k, weigh)
