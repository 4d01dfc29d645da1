"""What each epoch measured."""

from typing import Any

from ignite.engine import Engine, Events

from cytosemi.training.schedule import Schedule


class History:
    """One record an epoch: its stage, last step, mean loss, and whatever is in `engine.state.metrics` by then."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.records: list[dict[str, Any]] = []
        self._loss_sum: Any = 0.0

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._add_loss)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._record)

    def stage_ends(self) -> list[dict[str, Any]]:
        return list({record["stage"]: record for record in self.records}.values())

    def state_dict(self) -> dict[str, Any]:
        return {"records": self.records}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.records = state["records"]

    def _add_loss(self, engine: Any) -> None:
        self._loss_sum += engine.state.output["loss"].detach()

    def _record(self, engine: Engine) -> None:
        metrics = {"loss": float(self._loss_sum) / self.schedule.epoch_length, **engine.state.metrics}
        stage = self.schedule.stage_of(engine.state.epoch)
        self.records.append({"stage": stage, "step": engine.state.iteration, "metrics": metrics})
        self._loss_sum = 0.0
        engine.state.metrics.clear()
