"""Everything that a `--config` file can set."""

import codecs
import json
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import tomli_w

from protocol.errors import UsageError
from server_train.data.reading import ReadOptions
from server_train.graph.items import GraphConfig
from server_train.graph.usage import Privacy

C = TypeVar("C", bound=msgspec.Struct)


class Settings(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    model: str | None = None
    min_rating: float | None = None  # the lowest that counts as liking; by default, above a fifth of the scale
    data: ReadOptions = ReadOptions()
    privacy: Privacy = Privacy()
    graph: GraphConfig = GraphConfig()
    models: dict[str, dict[str, Any]] = {}  # a file gives each as a table under the model's name

    def config(self, name: str, kind: type[C]) -> C:
        """A model's settings. What a table leaves out keeps the model's default, at any depth."""
        try:
            return msgspec.convert(merged(msgspec.to_builtins(kind()), self.models.get(name, {})), kind)
        except msgspec.ValidationError as error:
            raise UsageError(f"The settings of [{name}]: {error}. See docs/models.md.") from error


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    def one(key: str, value: Any) -> Any:
        return merged(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value

    return base | {key: one(key, value) for key, value in changes.items()}


def read_settings(path: Path) -> Settings:
    from server_train.evaluation.baselines import BASELINES
    from server_train.models.table import MODELS

    kinds = {name: entry.config for name, entry in MODELS.items()}
    kinds |= {name: entry.config for name, entry in BASELINES.items()}
    data = path.read_bytes()
    try:
        found = tomllib.loads(codecs.decode(data, json.detect_encoding(data)))
        models = {name: found.pop(name) for name in kinds if name in found}
        settings = msgspec.convert({**found, "models": models}, Settings)
    except (ValueError, msgspec.ValidationError) as error:
        raise UsageError(f"{path}: {error}. See docs/models.md for the settings.") from error
    for name in models:
        settings.config(name, kinds[name])
    return settings


def settings_text(settings: Settings, model: str) -> str:
    """As a `--config` file that chooses `model`, if that one can be trained."""
    from server_train.models.table import MODELS

    def stated(table: dict[str, Any]) -> dict[str, Any]:
        return {
            key: stated(one) if isinstance(one, dict) else one
            for key, one in table.items()
            if one not in (None, (), {})
        }

    found = msgspec.to_builtins(settings) | {"model": model if model in MODELS else settings.model}
    return tomli_w.dumps(stated(found.pop("models", {}) | found))
