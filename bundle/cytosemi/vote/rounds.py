"""The vote over rounds, as a handler on a trainer."""

from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.utils import ensure_tuple

from cytosemi import ranks
from cytosemi.errors import InputError
from cytosemi.training.schedule import REFIT, Schedule
from cytosemi.vote import filters
from cytosemi.vote.balancing import ideal_count, prune, replicate
from cytosemi.vote.batches import RoundBatches
from cytosemi.vote.calibration import align_to_class_mix, member_probabilities
from cytosemi.vote.cell_set import CellSet
from cytosemi.vote.filters import UNDECIDED
from cytosemi.vote.sampling import draw_cells, sampling_weights
from cytosemi.vote.validation import ValidationHandler

_CHOICES = {"balancing": ("weights", "copies", "off"), "leftover": ("drop", "keep")}


def plan_rounds(round_epochs: list[int], refit_epochs: int, cells: CellSet, steps: float) -> Schedule:
    """The rounds, and then one more in which the held-out cells rejoin, if there are any."""
    stages = {f"round {number}": epochs for number, epochs in enumerate(ensure_tuple(round_epochs), 1)}
    return Schedule({**stages, REFIT if len(cells.held_out) else f"round {len(stages) + 1}": refit_epochs}, steps)


class RoundHandler:
    """Before each round but the first, vote on the pool; before every round, balance the classes.

    A model that training starts from votes before the first too, or it would forget the classes that the labels lack.

    Args:
        cells: The cells.
        batches: Told which cells each epoch shows.
        schedule: From `plan_rounds`.
        validation: Gives the members' weights and temperature.
        seed: For pruning and for the order of the cells.
        upper_threshold: The first filter's.
        first_threshold: The second filter's, at the first vote. It falls by 0.1 a vote, to 0.5.
        balancing: Rich classes are pruned, and rare ones shown more often by "weights" or, as in the paper, by
            "copies" up to the ideal count. "off" does neither.
        leftover: "drop" what the last vote leaves undecided (the paper's B2), or "keep" it under its likeliest
            class (B1).
        revote: Vote on the whole pool each time. Otherwise, as in the paper, a cell keeps the label that it got.
        calibrated: Vote on probabilities that are calibrated and aligned with the labels' class mix.
        stop_share: The next round is the last once under this share of the pool is undecided.

    Attributes:
        voted: Each cell's model-made label, or UNDECIDED.
        pruned: The cells that the last balancing returned to the pool.
        records: The counts of each round.
    """

    def __init__(
        self,
        cells: CellSet,
        batches: RoundBatches,
        schedule: Schedule,
        validation: ValidationHandler,
        seed: int,
        upper_threshold: float = 0.99,
        first_threshold: float = 0.9,
        balancing: str = "weights",
        leftover: str = "drop",
        revote: bool = True,
        calibrated: bool = True,
        stop_share: float = 0.1,
    ) -> None:
        for name, value in (("balancing", balancing), ("leftover", leftover)):
            if value not in _CHOICES[name]:
                raise InputError(f"--{name} takes {' or '.join(_CHOICES[name])}, not '{value}'.")
        self.cells, self.batches, self.schedule, self.validation, self.seed = cells, batches, schedule, validation, seed
        self.upper_threshold, self.first_threshold, self.stop_share = upper_threshold, first_threshold, stop_share
        self.balancing, self.leftover, self.revote, self.calibrated = balancing, leftover, revote, calibrated
        self.voted = np.full(len(cells.samples), UNDECIDED)
        self.probabilities = np.zeros((len(cells.samples), len(cells.class_names)))  # at each cell's last vote
        self.pruned = np.zeros(0, np.int64)
        self.records: list[dict[str, Any]] = []
        self._is_last_round = False

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self._begin_epoch)

    def state_dict(self) -> dict[str, Any]:
        arrays = {name: torch.from_numpy(getattr(self, name)) for name in ("voted", "probabilities", "pruned")}
        return {"arrays": arrays, "records": self.records, "is_last_round": self._is_last_round}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: tensor.numpy() for name, tensor in state["arrays"].items()})
        self.records, self._is_last_round = state["records"], state["is_last_round"]

    def _begin_epoch(self, engine: Engine) -> None:
        epoch, generator = engine.state.epoch, np.random.default_rng([self.seed, engine.state.epoch, 1])
        stage = self.schedule.stage_of(epoch)
        true_cells = np.r_[self.cells.labelled, self.cells.held_out] if stage == REFIT else self.cells.labelled
        if self.schedule.starts_stage(epoch):
            if self._is_last_round and stage != REFIT:
                engine.terminate()
                return
            if (epoch > 1 or self.cells.start) and len(self.cells.pool) and not self._is_last_round:
                self._vote(is_last=stage == self.schedule.stages[-1])
                self._prune(true_cells, generator)
            self._record(stage, true_cells)
        count = self.schedule.epoch_length * self.batches.batch_size * ranks.count()
        self.batches.order = self._order(true_cells, count, generator)[ranks.rank() :: ranks.count()]

    def _vote(self, is_last: bool) -> None:
        pool, weights = self.cells.pool, np.array(self.validation.weights)
        voters = pool if self.revote else pool[self.voted[pool] == UNDECIDED]
        if not len(voters):
            return
        temperature = self.validation.temperature if self.calibrated else 1.0
        probabilities = member_probabilities(self.validation.shared_logits(voters), temperature)
        if self.calibrated and not self.cells.start:  # corrections are no fair sample of the classes
            probabilities = align_to_class_mix(probabilities, weights, self.cells.class_counts)
        threshold = filters.falling_threshold(len(self.records) - (0 if self.cells.start else 1), self.first_threshold)
        self.voted[voters] = filters.vote(probabilities, weights, threshold, self.upper_threshold)
        self.probabilities[voters] = filters.fuse(probabilities, weights)

        left = pool[self.voted[pool] == UNDECIDED]
        self._is_last_round = bool(self.stop_share and filters.should_stop(len(left), len(pool), self.stop_share))
        if self.leftover == "keep" and (is_last or self._is_last_round):
            self.voted[left] = self.probabilities[left].argmax(1)

    def _prune(self, true_cells: np.ndarray, generator: np.random.Generator) -> None:
        if self.balancing != "off":
            cells, labels, is_true = self._members(true_cells)
            ideal = ideal_count(np.bincount(labels))
            self.pruned = cells[prune(labels, is_true, self.cells.densities[cells], ideal, generator)]
            self.voted[self.pruned] = UNDECIDED

    def _members(self, true_cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cells that this round trains on, their labels, and which of those are true."""
        accepted = np.flatnonzero(self.voted != UNDECIDED)
        cells = np.r_[true_cells, accepted]
        return (
            cells,
            np.r_[self.cells.labels[true_cells], self.voted[accepted]],
            np.arange(len(cells)) < len(true_cells),
        )

    def _order(self, true_cells: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
        cells, labels, is_true = self._members(true_cells)
        rows = np.stack([cells, labels, np.zeros_like(cells)], axis=1)
        if self.balancing == "copies":
            copies = rows[replicate(labels, is_true, ideal_count(np.bincount(labels)), generator)] + (0, 0, 1)
            rows = np.r_[rows, copies]
            weights = np.full(len(rows), 1 / len(rows))
        else:
            weights = sampling_weights(labels, is_true, **({"balance": 0.0} if self.balancing == "off" else {}))
        return rows[draw_cells(weights, count, generator)]

    def _record(self, stage: str, true_cells: np.ndarray) -> None:
        _, labels, is_true = self._members(true_cells)
        true, voted = (np.bincount(labels[kind], minlength=len(self.cells.class_names)) for kind in (is_true, ~is_true))
        pool = len(self.cells.pool) - int(voted.sum())
        self.records.append(
            {"stage": stage, "true": true.tolist(), "voted": voted.tolist(), "pruned": len(self.pruned), "pool": pool}
        )
