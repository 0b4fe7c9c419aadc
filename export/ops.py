"""A few torch operations that export as one ONNX node each.

A query takes some hundred nodes, and most cost more to start than to compute, so their number is its latency. The
exporter's own translations wrap these in chains of shape arithmetic.
"""

from typing import Any

import torch
from torch import Tensor
from torch.onnx import is_in_onnx_export
from torch.onnx.ops import symbolic, symbolic_multi_out


def take(table: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    """table[index], along an axis."""
    if not is_in_onnx_export():
        return table[:, :, index] if axis == 2 else table[:, index] if axis else table[index]
    shape = (*table.shape[:axis], *index.shape, *table.shape[axis + 1 :])
    return symbolic("Gather", [table, index], {"axis": axis}, dtype=table.dtype, shape=shape)


def gather(values: Tensor, index: Tensor) -> Tensor:
    """values[b, index[b]] for each b of the batch."""
    if len(values) == 1:
        return values.gather(1, index) if values.dim() == index.dim() == 2 else take(values.squeeze(0), index)
    return values[torch.arange(len(values)).view(-1, *[1] * (index.dim() - 1)), index]


def length(values: Tensor, axis: int) -> Tensor:
    """(1,) int64"""
    if not is_in_onnx_export():
        return torch.tensor([values.shape[axis]])
    return symbolic("Shape", [values], {"start": axis, "end": axis + 1}, dtype=torch.int64, shape=(1,))


def top(scores: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
    """The k largest of each row, and their places. k is (1,), and must not exceed the row's length."""
    count: Any = k.item()
    if not is_in_onnx_export():
        return scores.topk(count)
    torch._check(count >= 0)
    shape = (scores.shape[0], count)
    values, places = symbolic_multi_out("TopK", [scores, k], dtypes=[scores.dtype, torch.int64], shapes=[shape, shape])
    return values, places


def expand(values: Tensor, like: Tensor) -> Tensor:
    if not is_in_onnx_export():
        return values.expand_as(like)
    shape = symbolic("Shape", [like], dtype=torch.int64, shape=(like.dim(),))
    return symbolic("Expand", [values, shape], dtype=values.dtype, shape=like.shape)
