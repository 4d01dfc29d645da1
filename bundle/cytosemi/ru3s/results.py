"""What a segmenter's run leaves behind: the model, the label suggestions and the report."""

from dataclasses import asdict
from typing import Any

import numpy as np
from ignite.engine import Engine, Events

from cytosemi import ranks
from cytosemi.inference.saved_model import save_model
from cytosemi.reports.charts import curves_by_stage, ranking_chart
from cytosemi.reports.page import image_uri, overlay, render_page
from cytosemi.ru3s.stages import StageHandler
from cytosemi.ru3s.validation import ValidationHandler
from cytosemi.ru3s.working_set import WorkingImage
from cytosemi.training.history import History
from cytosemi.training.label_next import pick_varied, write_label_next
from cytosemi.training.run_folder import RunFolder
from cytosemi.training.schedule import REFIT

_SUGGESTIONS = 20
_EXTREMES_SHOWN = 6


class ResultsHandler:
    """Write `model/`, `label_next.csv` and `report.html` when training ends."""

    def __init__(
        self,
        run: RunFolder,
        stages: StageHandler,
        validation: ValidationHandler,
        history: History,
        network_config: dict[str, Any],
    ) -> None:
        self.run, self.stages, self.validation, self.history = run, stages, validation, history
        self.data, self.network_config = stages.data, network_config

    def attach(self, engine: Engine) -> None:
        if ranks.is_first():
            engine.add_event_handler(Events.COMPLETED, self._write)

    def _write(self) -> None:
        description = {
            "task": "segment",
            "class_names": self.data.class_names,
            "network": self.network_config,
            "plan": asdict(self.data.plan),
            "crf": self.validation.crf,
            "int8": self.validation.int8_ranges(),
            "mask_scheme": self.data.scheme.to_dict(),
        }
        save_model(self.run.outputs, self.stages.teacher, description, self.data.training_set.enhancer)
        suggested = [image.sample for image in self._suggest()]
        write_label_next(self.run, self.data.training_set, suggested)
        self.run.outputs.write_text("report.html", self._page([sample.name for sample in suggested]))
        score = self.validation.scores["mean_iou"] or 0
        print(f"Validation mean IoU {100 * score:.1f}. Open {self.run.root / 'report.html'}")

    def _suggest(self) -> list[WorkingImage]:
        """Images on which the snapshots disagree, and that look unlike each other and unlike the labelled ones."""
        pool, known = self.data.pool, self.data.labelled + self.data.held_out
        if not pool:
            return []
        doubt = 1.01 - np.array(self.stages.scores or [0.0] * len(pool))
        looks = np.array([_looks(image) for image in pool + known[:200]])
        return [pool[index] for index in pick_varied(lambda _: doubt, looks, len(pool), _SUGGESTIONS)]

    def _page(self, suggestions: list[str]) -> str:
        validated = [record for record in self.history.stage_ends() if record["stage"] != REFIT]
        gains = [(f"the {record['stage']} stage", record["metrics"]["val_mean_iou"]) for record in validated]
        gains.append(("the CRF" if self.validation.crf else "the CRF (left off)", self.validation.scores["mean_iou"]))
        scores = self.stages.scores
        return render_page(
            "segmentation_training.html",
            labelled_count=len({image.sample for image in self.data.labelled + self.data.held_out}),
            pool_count=len(scores),
            refitted=REFIT in self.history.schedule.stages,
            scores=self.validation.scores,
            gains=[(name, np.nan if score is None else score) for name, score in gains],
            curves=curves_by_stage(self.history.records, {"loss": "Loss", "val_mean_iou": "Validation mean IoU"}),
            ranking=ranking_chart(scores, self.stages.reliable) if scores else None,
            extremes={
                "Most reliable": self._gallery(self.stages.reliable),
                "Least reliable": self._gallery(np.argsort(scores).tolist()[: len(scores) // 2]),
            },
            suggestions=suggestions[:10],
            crf=self.validation.crf,
            crf_trials=self.validation.crf_trials,
            plan=self.data.plan,
            notes=self.data.training_set.check.notes,
        )

    def _gallery(self, order: list[int]) -> list[dict[str, Any]]:
        shown = [(self.data.pool[index], self.stages.scores[index]) for index in order[:_EXTREMES_SHOWN]]
        return [
            {"name": image.sample.name, "score": score, "uri": image_uri(overlay(image.pixels, image.mask, 160))}
            for image, score in shown
            if image.mask is not None
        ]


def _looks(image: WorkingImage) -> np.ndarray:
    """Colour and texture in a few numbers."""
    pixels = image.pixels[:, :512, :512].astype(np.float32)
    texture = np.abs(pixels - np.roll(pixels, 1, axis=2)).mean()
    return np.array([*pixels.mean((1, 2)), *pixels.std((1, 2)), texture])
