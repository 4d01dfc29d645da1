"""What a classifier's run leaves behind: the model, the label suggestions and the report."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any

import numpy as np
from ignite.engine import Engine, Events

from cytosemi import ranks
from cytosemi.inference.saved_model import save_model
from cytosemi.reports.charts import curves_by_stage
from cytosemi.reports.class_scores import class_figures, worst_mistakes
from cytosemi.reports.page import image_uri, render_page
from cytosemi.screening.classes import ClassRoles
from cytosemi.training.history import History
from cytosemi.training.label_next import write_label_next
from cytosemi.training.run_folder import RunFolder
from cytosemi.training.schedule import REFIT
from cytosemi.vote.calibration import member_probabilities
from cytosemi.vote.filters import fuse
from cytosemi.vote.rounds import RoundHandler
from cytosemi.vote.suggestions import suggest

_SUGGESTIONS = 50
_MOST_CANDIDATES = 500
_SHOWN = 24


class ResultsHandler:
    """Write `model/`, `label_next.csv` and `report.html` when training ends."""

    def __init__(
        self, run: RunFolder, rounds: RoundHandler, roles: ClassRoles, history: History, network_config: dict[str, Any]
    ) -> None:
        self.run, self.rounds, self.history, self.network_config = run, rounds, history, network_config
        self.cells, self.validation = rounds.cells, rounds.validation
        self.roles = roles

    def attach(self, engine: Engine) -> None:
        if ranks.is_first():
            engine.add_event_handler(Events.COMPLETED, self._write)

    def _write(self) -> None:
        description = {
            "task": "classify",
            "class_names": self.cells.class_names,
            "roles": asdict(self.roles),
            "network": self.network_config,
            "plan": asdict(self.cells.plan),
            "quality": asdict(self.cells.screening.limits),
            "weights": self.validation.weights,
            "temperature": self.validation.temperature,
        }
        save_model(self.run.outputs, self.validation.teacher, description)
        suggested = self._suggest()
        write_label_next(self.run, self.cells.training_set, [self.cells.samples[cell] for cell in suggested])
        scored = self._validation_results()
        self.run.outputs.write_text("report.html", self._page(suggested, scored))
        headline = f"Validation macro F1 {100 * scored['scores']['macro_f1']:.1f}. " if scored["scores"] else ""
        print(f"{headline}Open {self.run.root / 'report.html'}")

    def _suggest(self) -> np.ndarray:
        """The final model rates the cells that the last vote was least sure of."""
        pool = self.cells.pool
        candidates = pool[np.argsort(self.rounds.probabilities[pool].max(1), kind="stable")[:_MOST_CANDIDATES]]
        if not len(candidates):
            return candidates
        probabilities = member_probabilities(self.validation.logits(candidates), self.validation.temperature)
        fused = fuse(probabilities, np.array(self.validation.weights))
        return candidates[suggest(fused, self.cells.densities[candidates], self.cells.class_counts, _SUGGESTIONS)]

    def _validation_results(self) -> dict[str, Any]:
        cells, names = self.cells.validation, self.cells.class_names
        if not len(cells):
            return {"scores": None}
        truth, probabilities = self.cells.labels[cells], np.array(self.validation.probabilities)
        captions = {
            cell: f"{names[a]} → {names[b]}" for cell, a, b in zip(cells, truth, probabilities.argmax(1), strict=True)
        }
        members = [member["name"] for member in self.network_config["members"]]
        return {
            "scores": class_figures(names, truth, probabilities),
            "mistakes": self._gallery(cells[worst_mistakes(truth, probabilities)], captions.__getitem__),
            "members": list(zip(members, self.validation.member_accuracies, self.validation.weights, strict=True)),
        }

    def _page(self, suggested: np.ndarray, scored: dict[str, Any]) -> str:
        cells, dropped = self.cells, self.cells.screening.dropped
        by_class = [np.flatnonzero(self.rounds.voted == label) for label in range(len(cells.class_names))]
        spread = np.concatenate([_spread(voted, -(-_SHOWN // len(by_class))) for voted in by_class])
        return render_page(
            "classifier_training.html",
            **scored,
            labelled_count=int(cells.class_counts.sum()),
            pool_count=len(cells.pool),
            refitted=any(record["stage"] == REFIT for record in self.history.records),
            class_names=cells.class_names,
            rounds=self.rounds.records,
            curves=curves_by_stage(self.history.records, {"loss": "Loss", "val_macro_f1": "Validation macro F1"}),
            voted=self._gallery(spread, self._last_vote),
            pruned=self._gallery(_spread(self.rounds.pruned, _SHOWN), self._last_vote),
            dropped=self._gallery(list(dropped)[: 4 * _SHOWN], dropped.__getitem__),
            dropped_names=[cells.samples[cell].name for cell in dropped],
            suggestions=self._gallery(suggested[:_SHOWN], lambda _: ""),
            notes=cells.training_set.check.notes,
        )

    def _last_vote(self, cell: int) -> str:
        probabilities = self.rounds.probabilities[cell]
        return f"{self.cells.class_names[probabilities.argmax()]} {probabilities.max():.0%}"

    def _gallery(self, cells: Iterable[int], caption: Callable[[int], str]) -> list[dict[str, str]]:
        return [
            {
                "uri": image_uri(self.cells.canvases[cell]),
                "name": self.cells.samples[cell].name,
                "caption": caption(cell),
            }
            for cell in cells
        ]


def _spread(cells: np.ndarray, count: int) -> np.ndarray:
    return cells[np.linspace(0, len(cells) - 1, min(count, len(cells)), dtype=int)]
