"""Scoring a segmenter on the validation images, and fitting the CRF to them."""

from dataclasses import asdict
from typing import Any

from ignite.engine import Engine, Events

from cytosemi import ranks
from cytosemi.crf.fitting import fit_crf
from cytosemi.crf.transform import DenseCrfd
from cytosemi.inference.tiling import TiledInferer, most_likely
from cytosemi.reports.scoreboard import Scoreboard
from cytosemi.ru3s.working_set import WorkingSet
from cytosemi.training.optimising import WeightAverage
from cytosemi.training.schedule import REFIT, Schedule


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

    def _validate(self, engine: Engine) -> None:
        if engine.state.epoch > self.last_epoch:
            return
        inferer, is_last = TiledInferer(self.data.plan), engine.state.epoch == self.last_epoch
        cases = [
            {**case, "pred": inferer.probabilities(case["image"], self.teacher, case["mpp"])}
            for case in self.data.validation
        ]
        engine.state.metrics.update(self._score(cases, pictures=False).metrics("val_"))
        if is_last:
            if self.fit_crf:
                self._fit(cases)
            refine: Any = DenseCrfd("pred", settings=self.crf)
            board = self._score([refine(case) for case in cases], pictures=True)
            self.scores = board.summary()
            engine.state.metrics.update(board.metrics("val_crf_"))

    def _fit(self, cases: list[dict[str, Any]]) -> None:
        fit = fit_crf([(case["image"], case["pred"], case["label"]) for case in cases], self.data.plan.object_diameter)
        self.crf = asdict(fit.settings) if fit.settings else None
        self.crf_trials = [(settings and asdict(settings), score) for settings, score in fit.trials]

    def _score(self, cases: list[dict[str, Any]], pictures: bool) -> Scoreboard:
        board = Scoreboard(self.data.class_names, pictures=4 if pictures else 0)
        for case in cases:
            board.add(case["name"], case["image"], case["label"], most_likely(case["pred"]))
        return board
