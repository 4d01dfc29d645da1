"""Handlers that write a classifier's predictions, or its scores."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cytosemi.data.samples import Sample
from cytosemi.data.tables import csv_text
from cytosemi.inference.loading import ForgivingLoader
from cytosemi.inference.output_handler import OutputHandler, ScoreHandler
from cytosemi.reports.class_scores import class_figures, worst_mistakes
from cytosemi.reports.page import image_uri
from cytosemi.vote.cell_set import class_indices


class PredictionWriter(OutputHandler):
    """Write `predictions.csv`. No cell is left out for its quality: a poor one gets a `flag`."""

    def __init__(self, output_dir: Path, class_names: Sequence[str]) -> None:
        super().__init__(output_dir, ["predictions.csv"])
        self.class_names = class_names
        self._rows: list[list[Any]] = []

    def add(self, batch: Any, output: Any) -> None:
        for item, probabilities in zip(batch, output["pred"].round(5).tolist(), strict=True):
            label = self.class_names[int(np.argmax(probabilities))]
            self._rows.append([item["sample"].name, label, max(probabilities), *probabilities, item["image_fault"]])

    def finish(self) -> None:
        header = ["image", "label", "confidence", *(f"p_{name}" for name in self.class_names), "flag"]
        self.outputs.write_table("predictions.csv", csv_text(header, self._rows))
        super().finish()


class LabelScorer(ScoreHandler):
    def __init__(self, output_dir: Path, class_names: Sequence[str], loader: ForgivingLoader) -> None:
        super().__init__(output_dir, loader)
        class_indices(loader.dataset.data, class_names)  # refuses a label that the model lacks, before any work
        self.class_names = class_names
        self._samples: list[Sample] = []
        self._probabilities: list[np.ndarray] = []

    def add(self, batch: Any, output: Any) -> None:
        self._samples += [item["sample"] for item in batch]
        self._probabilities.append(output["pred"])

    def score(self) -> None:
        names, probabilities = self.class_names, np.concatenate(self._probabilities)
        truth = class_indices(self._samples, names)
        mistakes = [
            {
                "uri": image_uri(self.loader.dataset.transform(self._samples[cell])["canvas"]),  # type: ignore[index]
                "name": self._samples[cell].name,
                "caption": f"{names[truth[cell]]} → {names[probabilities[cell].argmax()]}",
            }
            for cell in worst_mistakes(truth, probabilities)
        ]
        figures = class_figures(names, truth, probabilities)
        self.write_scores(figures, "classifier_evaluation.html", scores=figures, mistakes=mistakes)
        print(f"Accuracy {figures['accuracy']:.1%} and macro F1 {figures['macro_f1']:.1%} on {len(truth)} cells.")
