"""Progress bars with the time left."""

from collections.abc import Iterable
from typing import Any

from ignite.engine import Engine, Events
from tqdm import tqdm

from cytosemi import ranks
from cytosemi.training.schedule import Schedule


def progress[Item](items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """A bar for a passing task, shown only if it takes a while."""
    return tqdm(items, desc=description, total=total, leave=False, delay=1, mininterval=1, disable=not ranks.is_first())


class ProgressHandler:
    """One bar for the whole run, named for the current stage."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self._bar: Any = None

    def attach(self, engine: Engine) -> None:
        if ranks.is_first():
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._advance)

    def _advance(self, engine: Engine) -> None:
        step, steps = engine.state.iteration, self.schedule.steps
        if self._bar is None:  # made late, since a resumed run does not start at zero
            self._bar = tqdm(total=steps, initial=step - 1, unit="step", mininterval=1, smoothing=0)
        self._bar.set_description(self.schedule.stage_of(engine.state.epoch), refresh=False)
        self._bar.update()
        if step == steps:
            self._bar.close()
