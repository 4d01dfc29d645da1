"""What an enhancer's run leaves behind: the model and the report."""

from typing import Any

from ignite.engine import Engine, Events

from cytosemi.enhancer.validation import DAMAGE, HEADLINE, ValidationHandler, mean_scores
from cytosemi.inference.saved_model import save_model
from cytosemi.reports.charts import curves_by_stage
from cytosemi.reports.page import image_uri, render_page
from cytosemi.training.history import History
from cytosemi.training.run_folder import RunFolder

_SHOWN = 6
_VIEWS = ("before", "after", "sharp")


class ResultsHandler:
    """Write `model/` and `report.html` when training ends."""

    def __init__(
        self, run: RunFolder, validation: ValidationHandler, history: History, network_config: dict[str, Any]
    ) -> None:
        self.run, self.validation, self.history, self.network_config = run, validation, history, network_config

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.COMPLETED, self._write)

    def _write(self) -> None:
        description = {"task": "enhance", "class_names": [], "network": self.network_config}
        save_model(self.run.outputs, self.validation.generator, description)
        data, cases = self.validation.data, {damage: self.validation.cases(damage) for damage in DAMAGE}
        scores = {damage: mean_scores(each) for damage, each in cases.items()}
        shown = [
            {
                "name": case["name"],
                **mean_scores([case]),
                **{view: image_uri(case[view], lossless=True) for view in _VIEWS},
            }
            for case in cases[HEADLINE][:_SHOWN]
        ]
        page = render_page(
            "enhancer_training.html",
            scores=scores,
            damage=DAMAGE,
            headline=HEADLINE,
            shown=shown,
            image_count=len(data.images),
            validation_count=len(data.validation),
            is_held_out=data.is_held_out,
            curves=curves_by_stage(
                self.history.records, {"loss": "Loss", "val_psnr_gain": "Validation PSNR gained, dB"}
            ),
            notes=data.training_set.check.notes,
        )
        self.run.outputs.write_text("report.html", page)
        gain = scores[HEADLINE]["psnr_after"] - scores[HEADLINE]["psnr_before"]
        print(f"Validation PSNR {gain:+.1f} dB. Open {self.run.root / 'report.html'}")
