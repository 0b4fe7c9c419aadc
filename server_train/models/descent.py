"""Gradient descent as every torch model here does it: checked, shared out under torchrun, stopped on validation."""

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.optim.adamw import adamw

from edge_runtime.shelf import Array
from protocol.errors import TrainingError
from server_train.models.task import Task

_ADAM = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False, "fused": True}
_PATIENCE = 3  # validations in a row without a gain
_TIED = 0.01  # figures this close differ by chance, and the longer training is kept
_MOST_STEPS = 64  # of one epoch. Each step touches every weight, so with more data the batches grow instead
_FEWEST_STEPS = 4


class Descent:
    """AdamW. Under torchrun, each process computes the gradient of its share of a batch, and all add them up."""

    def __init__(
        self, stage: str, parameters: Iterable[Tensor], rate: float, decay: float = 0.0, shared: bool = True
    ) -> None:
        self.stage, self.parameters = stage, list(parameters)
        self.rate, self.decay = rate, decay
        self._state = [(torch.zeros_like(one), torch.zeros_like(one), one.new_zeros(())) for one in self.parameters]
        self.rank, self.world = (dist.get_rank(), dist.get_world_size()) if shared and dist.is_initialized() else (0, 1)

    def batches(self, task: Task, examples: Array, size: int) -> Iterator[tuple[Array, np.random.Generator]]:
        """This process's share of each batch of an epoch, with randomness of its own."""
        steps = min(max(len(examples) // size, _FEWEST_STEPS), _MOST_STEPS, len(examples) // self.world)
        for batch in np.array_split(task.rng.permutation(examples), steps) if steps else ():
            yield batch[self.rank :: self.world], np.random.default_rng([int(task.rng.integers(2**63)), self.rank])

    def step(self, loss: Tensor, pace: float = 1.0) -> None:
        """Descend on `loss`, and any gradient gathered since the last step, at `pace` of the rate."""
        torch.autograd.backward(loss)
        total = loss.detach().clone()
        if self.world > 1:
            for value in (total, *(one.grad for one in self.parameters if one.grad is not None)):
                dist.all_reduce(value)
                value /= self.world
        if not total.isfinite():
            raise TrainingError(
                f"Training stopped: the loss of {self.stage} became {float(total)}. Lower its `rate` with --config."
            )
        # The function, because the optimiser classes import torch's compiler, which takes over a second.
        moved = [
            (one, one.grad, *state)
            for one, state in zip(self.parameters, self._state, strict=True)
            if one.grad is not None
        ]
        weights, gradients, means, squares, steps = map(list, zip(*moved, strict=True))
        with torch.no_grad():
            settings: dict[str, Any] = {"lr": self.rate * pace, "weight_decay": self.decay, **_ADAM}
            adamw(weights, gradients, means, squares, [], steps, **settings)
        for one in weights:
            one.grad = None


def run_epochs(task: Task, stage: str, epoch: Callable[[], None], count: int) -> None:
    for done in range(1, count + 1):
        epoch()
        task.progress(stage, done, count, None)


def run_until_best(
    task: Task,
    stage: str,
    module: nn.Module,
    epoch: Callable[[], None],
    validate: Callable[[], float | None],
    most: int,
    every: int,
) -> tuple[int, float | None]:
    """Leave `module` as it was at its best validation figure. With none to go by, stop after a quarter of `most`."""
    best, kept, kept_done, best_done, state = -1.0, -1.0, 0, 0, None
    for done in range(1, most + 1):
        epoch()
        figure = None
        if done % every == 0 or done == most:
            figure = validate()
            if figure is None and done >= most / 4:
                return done, None
            if figure is not None and figure > best:
                best, best_done = figure, done
            if figure is not None and figure >= best * (1 - _TIED):
                kept, kept_done, state = figure, done, copy.deepcopy(module.state_dict())
        task.progress(stage, done, most, figure)
        if state and done - best_done >= _PATIENCE * every:
            break
    assert state is not None
    module.load_state_dict(state)
    return kept_done, kept
