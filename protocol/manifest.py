"""The bundle's manifest and file names. docs/bundle.md describes the format."""

from datetime import datetime
from typing import ClassVar

import msgspec

from protocol.folders import Manifest

MODEL = "model.onnx"
ENCODER = "encode.onnx"
VOCABULARY = "vocabulary.txt"
SERVICES = "services.jsonl"
IDS = "ids.txt"
TERMS = "terms.txt"
SCHEDULES = "schedules.txt"
ARRAYS = "arrays.bin"


class Array(msgspec.Struct, frozen=True):
    """Where one little-endian array lies in `arrays.bin`."""

    dtype: str
    shape: tuple[int, ...]
    offset: int


class ShelfManifest(Manifest, frozen=True, kw_only=True):
    """A shelf is a set of SDs laid out for ranking. A bundle is a shelf with a model."""

    KIND: ClassVar[str] = "shelf"

    arrays: dict[str, Array] = {}


class Summary(msgspec.Struct, frozen=True):
    """What a model was trained on, and its NDCG@20 on validation data where there was enough of it."""

    items: int
    users: int
    interactions: int
    validation: float | None = None
    popularity: float | None = None


class BundleManifest(ShelfManifest, frozen=True, kw_only=True):
    KIND: ClassVar[str] = "bundle"

    model: str
    model_id: str  # profiles are bound to it
    created: datetime
    timezone: str  # the deployment's
    buckets: dict[str, tuple[float, ...]]
    relations: tuple[str, ...]  # that the model uses, in the order in which reasons name them
    contexts: tuple[str, ...]  # the tokens that the `context` input numbers
    context_keys: tuple[str, ...]  # the log's context columns, including those that did not help
    widths: tuple[int, int, int, int]  # of an item's vector, extras and slots, and of a profile
    summary: Summary
