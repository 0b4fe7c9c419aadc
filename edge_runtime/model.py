"""A bundle's two ONNX graphs. This is all the scoring that the device does; docs/bundle.md gives the signatures."""

import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge_runtime.shelf import Array, Shelf, Status, lay_out
from protocol import manifest
from protocol.folders import Folder
from protocol.service import Service
from protocol.tokens import model_tokens, tokens

_IMPORTED_BY_HOST = "onnxruntime" in sys.modules

import onnxruntime  # noqa: E402  (after `protocol`, which turns telemetry off)

if _IMPORTED_BY_HOST:  # too late for the environment variable
    onnxruntime.disable_telemetry_events()

OUTPUTS = ["rows", "scores", "contributions"]
_ENCODED_AT_ONCE = 256


class Encoded(NamedTuple):
    """What a model makes of some SDs: the outputs of `encode.onnx`, and its second input."""

    vectors: Array  # (items, width) float32
    extras: Array  # (items, width) float32
    slots: Array  # (items, width) int64
    origin: Array  # (items,) int64: the item's row in the bundle, or the number of rows if it has none


def padded(lists: Sequence[Sequence[int]], pad: int) -> Array:
    """Token ids as `encode.onnx` takes them: each row ascending, and padded to end in at least one `pad`."""
    table = np.full((len(lists), max(map(len, lists), default=0) + 1), pad, np.int64)
    for row, found in zip(table, lists, strict=True):
        row[: len(found)] = sorted(found)
    return table


class Model:
    """An open bundle."""

    def __init__(self, path: Path) -> None:
        self._folder = Folder(path, manifest.BundleManifest)
        self.manifest = self._folder.manifest
        try:
            self.shelf = Shelf(self._folder, self.manifest.arrays)
        except (TypeError, ValueError, KeyError) as error:
            raise self._folder.damaged(f"its manifest does not describe its arrays ({error})") from error
        self.size = len(self.shelf.ids)
        self._session = self._load(manifest.MODEL)
        widths = self.manifest.widths
        self.nothing = Encoded(
            np.zeros((0, widths[0]), np.float32),
            np.zeros((0, widths[1]), np.float32),
            np.zeros((0, widths[2]), np.int64),
            np.zeros(0, np.int64),
        )

    def rank(self, inputs: dict[str, Array]) -> list[Array]:
        found: list[Array] = self._session.run(OUTPUTS, inputs)
        return found

    def encode(self, token_lists: Sequence[Sequence[str]], origins: Sequence[int]) -> Encoded:
        """Tokens that the model does not know are ignored. An edited SD keeps its topic and its outside facts."""
        offsets, facts = self.shelf.arrays["fact_offsets"], self.shelf.arrays["facts"]
        known = self._vocabulary
        lists = [
            {known[text] for text in model_tokens(found) if text in known}
            | set(facts[offsets[origin] : offsets[min(origin + 1, self.size)]].tolist())
            for found, origin in zip(token_lists, origins, strict=True)
        ]
        parts = [self.nothing]
        for at in range(0, len(lists), _ENCODED_AT_ONCE):
            table = padded([list(found) for found in lists[at : at + _ENCODED_AT_ONCE]], len(known))
            origin = np.array(origins[at : at + _ENCODED_AT_ONCE], np.int64)
            vectors, extras, slots = self._encoder.run(None, {"tokens": table, "origin": origin})
            parts.append(Encoded(vectors, extras, slots, origin))
        return Encoded(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def row_of(self) -> dict[str, int]:
        return dict(zip(self.shelf.ids, range(self.size), strict=True))

    @cached_property
    def _vocabulary(self) -> dict[str, int]:
        return {text: at for at, text in enumerate(self.shelf.lines(manifest.VOCABULARY))}

    @cached_property
    def _encoder(self) -> onnxruntime.InferenceSession:
        return self._load(manifest.ENCODER)

    def _load(self, name: str) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # no pool, so no spinning between requests
        options.enable_mem_pattern = False  # it is planned anew for each length of history
        options.log_severity_level = 4
        data = bytes(self._folder[name])
        try:
            return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no base class
            raise self._folder.damaged(f"onnxruntime cannot load {name} ({str(error)[:200]})") from error


def lay_out_overlay(
    model: Model | None, services: Sequence[Service], status: Sequence[Status]
) -> tuple[dict[str, bytes], dict[str, manifest.Array]]:
    """A shelf of new and edited SDs, with what the model makes of them."""
    if model is None:
        return lay_out(services, [tokens(service) for service in services], status, {})
    found = [tokens(service, model.manifest.buckets) for service in services]
    encoded = model.encode(found, [model.row_of.get(service.item, model.size) for service in services])
    return lay_out(services, found, status, encoded._asdict())
