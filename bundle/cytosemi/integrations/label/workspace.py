"""The app's folder: the runs trained in it, and the models that are current."""

from collections import UserString
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import cytosemi
from cytosemi.data.images import ReadOptions
from cytosemi.inference.predictor import Predictor
from cytosemi.inference.saved_model import SavedModel, open_model
from cytosemi.inference.scale import ScaleOptions
from cytosemi.jobs.workflow import job_components
from cytosemi.screening.screener import Screener
from cytosemi.training.run_folder import digest


class Workspace:
    """Training happens in another process, so what is current is read from the folder each time.

    Args:
        root: The app's folder.
        models: The folders of the models that the server was started with, by task.
        options: Those of the screening config.
    """

    def __init__(self, root: Path, models: Mapping[str, str], options: Mapping[str, Any]) -> None:
        self.starts = {task: open_model(folder, task) for task, folder in models.items()}
        # Started with another model, the server must not answer with what an earlier one grew into.
        self._runs = {task: root / "runs" / f"{task}_{digest(model.files)[:8]}" for task, model in self.starts.items()}
        self.options = {
            name: UserString(value) if isinstance(value, str) and name.endswith("classes") else value
            for name, value in options.items()
        }
        self.device = options.get("device")
        self.read_options = ReadOptions(options.get("channels"), options.get("plane"))
        self.scale_options = ScaleOptions(options.get("mpp"), options.get("force_mpp", False))
        self._predictor, self._screener = lru_cache(1)(self._load_predictor), lru_cache(2)(self._load_screener)

    def runs(self, task: str) -> list[Path]:
        """The finished ones, oldest first."""
        return sorted(path.parent for path in self._runs[task].glob("*/report.html"))

    def new_run(self, task: str) -> Path:
        """Named for the time, so that a deleted run's name never stands for another model."""
        return self._runs[task] / datetime.now(UTC).strftime("%Y%m%d_%H%M%S_%f")

    def current(self, task: str) -> SavedModel:
        return open_model(runs[-1]) if (runs := self.runs(task)) else self.starts[task]

    @property
    def cell_classes(self) -> list[str]:
        return self.current("classify").class_names if "classify" in self.starts else []

    def predictor(self) -> Predictor:
        return self._predictor(self.current("segment").folder)

    def screener(self, classifies: bool = True) -> Screener:
        classifier = self.current("classify").folder if classifies and "classify" in self.starts else Path("none")
        return self._screener(self.current("segment").folder, classifier)

    def _load_predictor(self, folder: Path) -> Predictor:
        return cytosemi.load(folder, device=self.device)

    def _load_screener(self, segmenter: Path, classifier: Path) -> Screener:
        options = self.options | {"segmenter_dir": segmenter, "classifier_dir": classifier}
        return job_components("screen", "segment", options).get_parsed_content("screener")
