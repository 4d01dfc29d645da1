"""Scoring a segmenter on the validation images, and fitting the CRF and the integer ranges to them."""

from dataclasses import asdict
from typing import Any

from ignite.engine import Engine, Events
from torch import nn

from cytosemi import ranks
from cytosemi.crf.fitting import fit_crf
from cytosemi.crf.transform import DenseCrfd
from cytosemi.inference.tiling import TiledInferer, most_likely
from cytosemi.networks.int8 import Ranges, in_int8, noting_ranges
from cytosemi.reports.scoreboard import Scoreboard
from cytosemi.ru3s.working_set import WorkingSet
from cytosemi.training.optimising import WeightAverage
from cytosemi.training.schedule import REFIT, Schedule

_RANGE_IMAGES, _RANGE_SIDE = 24, 192
_MOST_INT8_LOSS = 0.0015  # of mean IoU; with two classes, about twice that of the nucleus's


class ValidationHandler:
    """Score the teacher after each epoch. After the last one that holds the images out, fit the CRF too.

    Attributes:
        crf: The fitted settings, or None for off.
        crf_trials: Each candidate's settings and mean IoU.
        scores: The last `Scoreboard.summary`, with the fitted CRF.
    """

    def __init__(self, data: WorkingSet, schedule: Schedule, average: WeightAverage, fit_crf: bool = True) -> None:
        self.data, self.teacher, self.fit_crf = data, average.network, fit_crf
        self.last_epoch = schedule.epochs - len(schedule.epochs_of(REFIT))
        self.crf: dict[str, Any] | None = None
        self.crf_trials: list[Any] = []
        self.scores: dict[str, Any] = {}

    def attach(self, engine: Engine) -> None:
        if ranks.is_first():  # only the results depend on it
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._validate)

    def state_dict(self) -> dict[str, Any]:
        return {"crf": self.crf, "crf_trials": self.crf_trials, "scores": self.scores}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.crf, self.crf_trials, self.scores = state["crf"], state["crf_trials"], state["scores"]

    def int8_ranges(self) -> Ranges | None:
        """For the teacher as it is now; None if the validation images score worse in integers."""
        inferer, images = TiledInferer(self.data.plan), self.data.labelled + self.data.pool
        with noting_ranges(self.teacher) as ranges:
            for image in images[:: -(-len(images) // _RANGE_IMAGES)]:
                inferer.working_probabilities(image.pixels[:, :_RANGE_SIDE, :_RANGE_SIDE], image.levels, self.teacher)
            exact = self._predict(self.teacher)
        rounded = self._predict(in_int8(self.teacher, ranges))
        before, after = (self._score(cases, pictures=False).summary()["mean_iou"] or 0 for cases in (exact, rounded))
        return ranges if before - after <= _MOST_INT8_LOSS else None

    def _validate(self, engine: Engine) -> None:
        if engine.state.epoch > self.last_epoch:
            return
        cases, is_last = self._predict(self.teacher), engine.state.epoch == self.last_epoch
        engine.state.metrics.update(self._score(cases, pictures=False).metrics("val_"))
        if is_last:
            if self.fit_crf:
                self._fit(cases)
            refine: Any = DenseCrfd("pred", settings=self.crf)
            board = self._score([refine(case) for case in cases], pictures=True)
            self.scores = board.summary()
            engine.state.metrics.update(board.metrics("val_crf_"))

    def _predict(self, network: nn.Module) -> list[dict[str, Any]]:
        inferer = TiledInferer(self.data.plan)
        return [
            {**case, "pred": inferer.probabilities(case["image"], network, case["mpp"])}
            for case in self.data.validation
        ]

    def _fit(self, cases: list[dict[str, Any]]) -> None:
        fit = fit_crf([(case["image"], case["pred"], case["label"]) for case in cases], self.data.plan.object_diameter)
        self.crf = asdict(fit.settings) if fit.settings else None
        self.crf_trials = [(settings and asdict(settings), score) for settings, score in fit.trials]

    def _score(self, cases: list[dict[str, Any]], pictures: bool) -> Scoreboard:
        board = Scoreboard(self.data.class_names, pictures=4 if pictures else 0)
        for case in cases:
            board.add(case["name"], case["image"], case["label"], most_likely(case["pred"]))
        return board
