"""The server: reads data, trains and evaluates models, and runs the registry.

The names below are imported on first use, so that the registry loads no torch and the command can explain a missing
`server` extra.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import protocol  # noqa: F401  (turns onnxruntime's telemetry off before anything imports it)

if TYPE_CHECKING:
    from server_train.data.dataset import load_dataset
    from server_train.data.reading import ReadOptions
    from server_train.evaluation.comparison import evaluate
    from server_train.run import Run
    from server_train.settings import Settings
    from server_train.training import train

__all__ = ["ReadOptions", "Run", "Settings", "evaluate", "load_dataset", "train"]

_HOMES = ("data.reading", "run", "settings", "evaluation.comparison", "data.dataset", "training")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[__all__.index(name)]}"), name)
