"""Weighing the members and calibrating their probabilities on the validation cells."""

from typing import Any

import numpy as np
from ignite.engine import Engine, Events

from cytosemi import ranks
from cytosemi.reports.class_scores import class_figures
from cytosemi.training.optimising import WeightAverage
from cytosemi.training.schedule import REFIT, Schedule
from cytosemi.vote.calibration import fit_temperature, member_probabilities
from cytosemi.vote.cell_set import CellSet
from cytosemi.vote.filters import fuse, member_weights
from cytosemi.vote.inferer import member_logits


class ValidationHandler:
    """After each epoch that holds the cells out, score the vote on them, and fit its weights and temperature.

    With no cell to spare for validation, the members weigh the same and the temperature is 1.
    """

    def __init__(self, cells: CellSet, schedule: Schedule, average: WeightAverage) -> None:
        self.cells, self.schedule, self.teacher = cells, schedule, average.network
        member_count = len(self.teacher.get_submodule("members"))  # type: ignore[arg-type]
        self.weights, self.temperature = [1 / member_count] * member_count, 1.0
        if cells.start:
            self.weights, self.temperature = cells.start.description["weights"], cells.start.description["temperature"]
        self.member_accuracies: list[float] = []
        self.probabilities: list[list[float]] = []

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._validate)

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("weights", "temperature", "member_accuracies", "probabilities")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def logits(self, positions: np.ndarray) -> np.ndarray:
        """The teacher's (cells, members, classes) logits."""
        cells = self.cells
        return member_logits(self.teacher, cells.plan.views, cells.canvases[positions], cells.sizes[positions])

    def shared_logits(self, positions: np.ndarray) -> np.ndarray:
        """The same, with each rank working out a share. All must ask for them."""
        return np.array(ranks.shared_map(lambda share: list(self.logits(share)), positions))

    def _validate(self, engine: Engine) -> None:
        if not len(self.cells.validation) or self.schedule.stage_of(engine.state.epoch) == REFIT:
            return
        logits, truth = self.shared_logits(self.cells.validation), self.cells.labels[self.cells.validation]
        if self.cells.reach == 1:  # a few corrections would calibrate a model worse than it is
            fitted = member_weights(logits, truth)
            self.weights, self.temperature = fitted.tolist(), fit_temperature(logits, truth, fitted)
        self.member_accuracies = (logits.argmax(2) == truth[:, None]).mean(0).tolist()
        fused = fuse(member_probabilities(logits, self.temperature), np.array(self.weights))
        self.probabilities = fused.tolist()
        figures = class_figures(self.cells.class_names, truth, fused)
        engine.state.metrics.update(
            {f"val_{name}": figures[name] for name in ("accuracy", "macro_f1", "macro_precision")}
        )
