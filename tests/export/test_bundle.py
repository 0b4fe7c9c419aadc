import json
import shutil
from collections import Counter

import msgspec
import onnx
import pytest

import export.bundle
from export.contract import Query
from export.graphs import IR_VERSION, OPSET
from export.vectors import Vectors, answers
from protocol.errors import TrainingError


def test_the_graphs_are_standard_small_and_pinned(bundle):
    model, encoder = onnx.load(bundle / "model.onnx"), onnx.load(bundle / "encode.onnx")
    for graph in (model, encoder):
        onnx.checker.check_model(graph)
        assert (graph.ir_version, [(one.domain, one.version) for one in graph.opset_import]) == (
            IR_VERSION,
            [("", OPSET)],
        )
        floats = [one for one in graph.graph.initializer if one.data_type == onnx.TensorProto.FLOAT]
        assert sum(one.ByteSize() for one in floats) < graph.ByteSize() / 4
    assert [one.name for one in model.graph.input] == list(Query._fields)
    assert {"TopK", "MatMulInteger"} <= {node.op_type for node in model.graph.node}


def test_a_graph_that_ranks_otherwise_is_not_written(built, tmp_path, monkeypatch):
    made = built("blend")
    model = onnx.load(made.bundle / "model.onnx")
    table = next(one for one in model.graph.initializer if one.name == "vectors.codes")
    table.raw_data = table.raw_data[::-1]
    monkeypatch.setattr(export.bundle, "onnx_files", lambda _: (model.SerializeToString(), b""))
    with pytest.raises(TrainingError, match="does not rank as the trained one"):
        made.run.export(tmp_path / "bundle")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["manifest.json", "model.onnx", "services.jsonl", "arrays.bin", "ids.txt"])
@pytest.mark.parametrize("damage", ["gone", "cut", "flipped"])
def test_a_damaged_bundle_is_refused_in_one_line(edge, bundle, tmp_path, name, damage):
    path = shutil.copytree(bundle, tmp_path / "copy") / name
    data = path.read_bytes()
    path.write_bytes(data[:-9] if damage == "cut" else bytes([data[0] ^ 1]) + data[1:])
    if damage == "gone":
        path.unlink()
    assert name in edge.refused("recommend", "--bundle", path.parent)


def test_a_newer_format_asks_for_an_upgrade(edge, tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"kind": "bundle", "format": 2, "files": "laid out otherwise"}))
    assert "format 2, and this release reads up to 1. Upgrade" in edge.refused("recommend", "--bundle", tmp_path)


def test_the_runtime_passes_the_test_vectors(server, built, tmp_path):
    flags = "--out", tmp_path / "bundle", "--vectors", tmp_path / "vectors.json"
    assert server("export", built("blend").folder / "run", *flags).code == 0
    vectors = msgspec.json.decode((tmp_path / "vectors.json").read_bytes(), type=Vectors)
    assert [case.expected for case in vectors.cases] == answers(tmp_path / "bundle", vectors)
    hidden = Counter(
        item for case in vectors.cases for item in {*(case.only or ())} - {one for one, _ in case.expected}
    )
    shown = Counter(item for case in vectors.cases for item, _ in case.expected)
    for name in ("expiring", "nights", "holidays", "nearby", "full"):  # each rule is seen both ways
        assert hidden[f"vector/{name}"] > 0 < shown[f"vector/{name}"]
