"""The learning rate over a run, and the running average of the weights."""

import copy
import math
from typing import Any

import torch
from ignite.engine import Engine, Events
from torch import nn

from cytosemi import ranks
from cytosemi.training.schedule import Schedule


class LearningRateHandler:
    """A short warm-up, then a cosine decay to `final_share` of the rate: over the whole run, or over each stage."""

    _WARM_UP_STEPS = 30

    def __init__(
        self, optimizer: torch.optim.Optimizer, schedule: Schedule, per_stage: bool = False, final_share: float = 0.02
    ) -> None:
        self.optimizer, self.schedule, self.per_stage, self.final_share = optimizer, schedule, per_stage, final_share
        self._peaks = [group["lr"] for group in optimizer.param_groups]

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_STARTED, self._set_rate)

    def _set_rate(self, engine: Engine) -> None:
        step, steps = engine.state.iteration - 1, self.schedule.steps
        if self.per_stage:
            epochs = self.schedule.epochs_of(self.schedule.stage_of(engine.state.epoch))
            step, steps = step - (epochs[0] - 1) * self.schedule.epoch_length, len(epochs) * self.schedule.epoch_length
        warm_up = min(1, (step + 1) / min(self._WARM_UP_STEPS, steps / 10))
        decay = self.final_share + (1 - self.final_share) * (1 + math.cos(math.pi * step / steps)) / 2
        for group, peak in zip(self.optimizer.param_groups, self._peaks, strict=True):
            group["lr"] = peak * warm_up * decay


class WeightAverage:
    """An exponential moving average of a network: the teacher, and the model that is saved.

    With a `decay` of 0 it is a plain copy. With a `reach` under 1, it follows the student only that part of the way
    from the weights that both began with.
    """

    def __init__(self, student: nn.Module, decay: float, reach: float = 1.0) -> None:
        self.student, self.decay, self.reach = student, decay, reach
        self.network = copy.deepcopy(student).eval().requires_grad_(False)
        self._averages, self._weights = (
            [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
            for network in (self.network, student)
        )
        self._start = [tensor.clone() for tensor in self._weights] if reach < 1 else []

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._update)
        if ranks.count() > 1:
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._agree)

    def state_dict(self) -> dict[str, Any]:
        return self.network.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state)

    def _agree(self) -> None:
        """Ranks share their weights, but each has batch statistics of its own."""
        for buffer in self.network.buffers():
            torch.distributed.broadcast(buffer, src=0)

    def _update(self, engine: Engine) -> None:
        step = engine.state.iteration
        decay = min(self.decay, step / (9 + step))  # early on, the initial weights must fade quickly
        followed = torch._foreach_lerp(self._start, self._weights, self.reach) if self._start else self._weights
        torch._foreach_lerp_(self._averages, list(followed), 1 - decay)
