"""Two steps that training spends much of its time in, with their gradients written out."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from server_train.graph.usage import Matrix


class _SparseProduct(torch.autograd.Function):
    """matrix @ dense. Both directions are sums over rows, which is several times quicker than scattering."""

    @staticmethod
    def forward(context: Any, matrix: Matrix, dense: Tensor) -> Tensor:
        context.matrix = matrix
        parts = (torch.as_tensor(part, device=dense.device) for part in (matrix.indices, matrix.indptr, matrix.data))
        columns, offsets, values = parts
        return F.embedding_bag(columns, dense, offsets[:-1], mode="sum", per_sample_weights=values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, product(context.matrix.T.tocsr(), gradient.contiguous())


def product(matrix: Matrix, dense: Tensor) -> Tensor:
    found: Tensor = _SparseProduct.apply(matrix, dense)  # type: ignore[no-untyped-call]
    return found


class _Unit(torch.autograd.Function):
    """Scales all but the last number of each row to length 1, in half the passes that autograd would take."""

    @staticmethod
    def forward(context: Any, raw: Tensor) -> Tensor:
        inverse = 1 / torch.linalg.vector_norm(raw[:, :-1], dim=1, keepdim=True).clamp(min=1e-3)
        unit = raw * inverse
        unit[:, -1] = raw[:, -1]
        context.save_for_backward(unit, inverse)
        return torch.as_tensor(unit)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        unit, inverse = context.saved_tensors
        along = torch.linalg.vecdot(unit[:, :-1], gradient[:, :-1])[:, None]
        found = torch.addcmul(gradient, unit, along, value=-1).mul_(inverse)
        found[:, -1] = gradient[:, -1]
        return found


def unit(raw: Tensor) -> Tensor:
    found: Tensor = _Unit.apply(raw)  # type: ignore[no-untyped-call]
    return found
