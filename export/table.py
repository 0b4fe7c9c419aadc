"""Large weights: floats in training, int8 on the device."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from export.ops import take


class Table(nn.Module):
    """One vector for each row."""

    weight: Tensor

    def __init__(self, weight: Tensor, pad: int | None = None) -> None:
        """The row `pad` never learns."""
        super().__init__()
        self.weight, self.pad = nn.Parameter(weight, requires_grad=False), pad

    def rows(self, index: Tensor) -> Tensor:
        return F.embedding(index, self.weight, self.pad)

    def dot(self, queries: Tensor) -> Tensor:
        """(batch, width) -> (batch, rows). Narrower queries meet only the first columns."""
        return queries @ self.weight[:, : queries.shape[1]].T


class Int8Table(nn.Module):
    """A `Table` for export. Each row has its own scale, and keeps within 7 bits so that AVX2's sums cannot saturate."""

    codes: Tensor
    scales: Tensor

    def __init__(self, table: Table) -> None:
        super().__init__()
        scales = table.weight.detach().abs().amax(1, keepdim=True).clamp(min=1e-20) / 63
        self.register_buffer("codes", (table.weight.detach() / scales).round().to(torch.int8))
        self.register_buffer("scales", scales)

    def rows(self, index: Tensor) -> Tensor:
        return take(self.codes, index).float() * take(self.scales, index)

    def dot(self, queries: Tensor) -> Tensor:
        """The query is scaled per query. A fixed scale would ruin long histories."""
        codes, scale, zero = torch.onnx.ops.symbolic_multi_out(
            "DynamicQuantizeLinear",
            [queries],
            dtypes=[torch.uint8, torch.float32, torch.uint8],
            shapes=[queries.shape, (), ()],
        )
        shape = (queries.shape[0], self.codes.shape[0])
        columns = self.codes[:, : queries.shape[1]].T
        sums = torch.onnx.ops.symbolic("MatMulInteger", [codes, columns, zero], dtype=torch.int32, shape=shape)
        # In this order onnxruntime does not fuse the steps: its fused kernel applies row scales at half the speed.
        return sums.float() * self.scales.view(-1) * scale


class Indices(nn.Module):
    """Rows of indices, which export in 16 bits where they fit."""

    codes: Tensor

    def __init__(self, indices: Tensor) -> None:
        super().__init__()
        self.register_buffer("codes", indices.int())

    def rows(self, index: Tensor) -> Tensor:
        return take(self.codes, index).long()


def quantise(module: nn.Module) -> None:
    for name, child in module.named_children():
        if isinstance(child, Table):
            setattr(module, name, Int8Table(child))
        elif isinstance(child, Indices) and int(child.codes.max()) < 2**16:
            child.codes = child.codes.to(torch.uint16)
        else:
            quantise(child)
