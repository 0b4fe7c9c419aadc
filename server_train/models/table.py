"""The models that can be trained and exported, by name."""

from collections.abc import Callable
from typing import Any, NamedTuple

from protocol.errors import UsageError
from server_train.models import blend, blend_fit, hybrid, hybrid_fit, kgep, kgep_net, kgep_paper
from server_train.models.scorer import Scorer
from server_train.models.task import Config, Fitted, Task, Weights


class Model(NamedTuple):
    config: type[Config]
    fit: Callable[[Task, Any], Fitted]
    scorer: Callable[[Weights], Scorer[Any]]
    words: bool = False  # whether its graph has them
    topics: bool = True


MODELS = {
    "blend": Model(blend_fit.BlendConfig, blend_fit.fit, blend.Blend, words=True, topics=False),
    "kgep": Model(kgep.KgepConfig, kgep.fit, kgep.Kgep, words=True),
    "kgep-paper": Model(kgep_net.NetConfig, kgep_paper.fit, kgep_paper.KgepPaper),
    "hybrid-g": Model(hybrid_fit.HybridConfig, hybrid_fit.fit_global, hybrid.Hybrid),
    "hybrid-p": Model(hybrid_fit.HybridConfig, hybrid_fit.fit_personal, hybrid.Hybrid),
}
DEFAULT = "blend"


def find_model(name: str) -> Model:
    if name not in MODELS:
        raise UsageError(f'"{name}" is not a model that exports. Choose from: {", ".join(MODELS)}.')
    return MODELS[name]
