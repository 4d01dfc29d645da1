"""What every handler that writes a prediction job's results shares."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events

from cytosemi.inference.loading import ForgivingLoader
from cytosemi.outputs import OutputFolder
from cytosemi.reports.page import render_page


class OutputHandler(ABC):
    """Hold `output_dir` while an engine runs, having made sure first that `names` may be written."""

    def __init__(self, output_dir: Path, names: Sequence[str]) -> None:
        self.outputs, self.names = OutputFolder(Path(output_dir)), names

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, lambda: self.outputs.open().claim(self.names))
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: self.add(engine.state.batch, engine.state.output))
        engine.add_event_handler(Events.COMPLETED, lambda: self.finish() if engine.state.iteration else None)
        engine.add_event_handler(Events.COMPLETED, self.outputs.close)
        engine.add_event_handler(Events.EXCEPTION_RAISED, self._release)

    @abstractmethod
    def add(self, batch: Any, output: Any) -> None:
        """Take one iteration's items, and the evaluator's output for them."""

    def finish(self) -> None:
        print(f"The results are in {self.outputs.root}")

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
