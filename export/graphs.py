"""A device model to its two ONNX files."""

import copy
import logging
import warnings
from collections.abc import Sequence

import onnx_ir as ir
import onnx_ir.passes.common as passes
import torch
from torch import Tensor, nn

from edge_runtime.model import OUTPUTS
from export.contract import DeviceModel, Items, Query
from export.table import quantise

OPSET = 18
IR_VERSION = 9


def onnx_files(model: DeviceModel) -> tuple[bytes, bytes]:
    """`model.onnx` and `encode.onnx`."""
    model = copy.deepcopy(model).eval()
    quantise(model)
    # Each free axis has a length of its own above 1, or the tracer would tie it to another or fix it.
    vector, extra, slot, profile = model.widths
    example = model.query(
        torch.zeros(1, 3, dtype=torch.int64),
        k=2,
        guest_vectors=torch.zeros(1, 4, vector),
        guest_slots=torch.zeros(1, 4, slot, dtype=torch.int64),
        context=torch.zeros(1, 5, dtype=torch.int64),
        profile=torch.zeros(1, 6, profile),
        overlay_vectors=torch.zeros(7, vector),
        overlay_extras=torch.zeros(7, extra),
        overlay_slots=torch.zeros(7, slot, dtype=torch.int64),
        overlay_origin=torch.zeros(7, dtype=torch.int64),
    )
    free = torch.export.Dim.DYNAMIC
    axes = [{} if name == "k" else {0 if name.startswith("overlay") else 1: free} for name in Query._fields]
    tokens = (torch.zeros(2, 3, dtype=torch.int64), torch.zeros(2, dtype=torch.int64))
    return (
        _export(model, example, (tuple(axes),), Query._fields, OUTPUTS),
        _export(model.encoder, tokens, ({0: free, 1: free}, {0: free}), ("tokens", "origin"), Items._fields[:3]),
    )


def _export(
    module: nn.Module,
    example: Sequence[Tensor],
    axes: tuple[object, ...],
    inputs: Sequence[str],
    outputs: Sequence[str],
) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module,
            tuple(example),
            dynamic_shapes=axes,
            input_names=list(inputs),
            output_names=list(outputs),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    graph = program.model
    passes.ClearMetadataAndDocStringPass()(graph)  # the exporter notes source paths
    graph.ir_version = IR_VERSION
    proto = ir.to_proto(graph)
    del proto.graph.value_info[:]  # it holds what the tracer assumed, such as that no axis is empty
    for value in (*proto.graph.input, *proto.graph.output, *proto.graph.initializer):
        del value.metadata_props[:]
    for value in proto.graph.output:
        for at, axis in enumerate(value.type.tensor_type.shape.dim):
            if axis.dim_param:
                axis.dim_param = f"{value.name}_{at}"
    return bytes(proto.SerializeToString())
