"""What every handler that writes a prediction job's results shares."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events

from cytosemi import ranks
from cytosemi.inference.loading import ForgivingLoader
from cytosemi.outputs import OutputFolder
from cytosemi.reports.page import render_page


class OutputHandler(ABC):
    """Hold `output_dir` while an engine runs, having made sure first that `names` may be written.

    Other ranks send their results to the first, which alone writes.
    """

    def __init__(self, output_dir: Path, names: Sequence[str]) -> None:
        self.outputs, self.names = OutputFolder(Path(output_dir)), names
        self._has_results = False

    def attach(self, engine: Engine) -> None:
        if ranks.is_first():
            engine.add_event_handler(Events.STARTED, lambda: self.outputs.open().claim(self.names))
        engine.add_event_handler(
            Events.ITERATION_COMPLETED, lambda: self._pool(engine.state.batch, engine.state.output)
        )
        engine.add_event_handler(Events.COMPLETED, self._complete)
        engine.add_event_handler(Events.EXCEPTION_RAISED, self._release)

    @abstractmethod
    def add(self, batch: Any, output: Any) -> None:
        """Take one iteration's items, and the evaluator's output for them."""

    def finish(self) -> None:
        print(f"The results are in {self.outputs.root}")

    def _pool(self, *result: Any) -> bool:
        """Pass on this rank's result, if it has one. Returns whether any rank had."""
        results = [each for each in ranks.gather(result) if each]
        if ranks.is_first():
            for batch, output in results:
                self.add(batch, output)
                self._has_results = True
        return bool(results)

    def _complete(self, engine: Any) -> None:
        while self._pool():
            pass
        if isinstance(loader := engine.data_loader, ForgivingLoader):
            loader.failures = [failure for failures in ranks.gather(loader.failures) for failure in failures]
        if self._has_results:
            self.finish()
        self.outputs.close()

    def _release(self, error: BaseException) -> None:
        self.outputs.close()
        raise error


class ScoreHandler(OutputHandler):
    """Write `metrics.json` and `report.html`."""

    def __init__(self, output_dir: Path, loader: ForgivingLoader, notes: Sequence[str] = ()) -> None:
        super().__init__(output_dir, ["metrics.json", "report.html"])
        self.loader, self.notes = loader, notes

    @abstractmethod
    def score(self) -> None:
        """Work out the figures, and pass them to `write_scores`."""

    def finish(self) -> None:
        self.score()
        super().finish()

    def write_scores(self, figures: Mapping[str, Any], template: str, **context: Any) -> None:
        notes = [*self.notes, *(f"Not scored: {failure}" for failure in self.loader.failures)]
        if {"train", "test"} <= {sample.split for sample in self.loader.dataset.data}:
            notes.insert(0, "These scores include training rows, which flatters a model. Add --split test.")
            print(f"note: {notes[0]}")
        self.outputs.write_text("metrics.json", json.dumps({**figures, "notes": notes}, indent=1, ensure_ascii=False))
        self.outputs.write_text("report.html", render_page(template, notes=notes, **context))
