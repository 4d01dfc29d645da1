"""Prediction from Python, by the components of the model's own inference config."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cytosemi.inference.loading import AnyImage, pixels_and_scale
from cytosemi.inference.saved_model import open_model
from cytosemi.jobs.workflow import job_components


@dataclass(frozen=True)
class Classification:
    """A row of `predictions.csv`. `flag` says what is wrong with a poor image, and is otherwise empty."""

    label: str
    confidence: float
    probabilities: dict[str, float]
    flag: str


class Predictor:
    """What `cytosemi.load` returns."""

    def __init__(self, model_dir: Path | None, task: str | None, options: dict[str, Any]) -> None:
        model = open_model(model_dir, task)
        parser = job_components("predict", model.task, {**options, "model_dir": model.folder})
        self.model, self.task, self.class_names = model, model.task, model.class_names
        self.network, self._inferer, self._read_options, self._scale_options = (
            parser.get_parsed_content(name)
            for name in ("network", "evaluator::inferer", "read_options", "scale_options")
        )
        self._prepare_cell = parser.get_parsed_content("cell_preprocessing", default=None)

    def predict(self, image: AnyImage, mpp: float | None = None) -> np.ndarray | Classification:
        """A segmenter's (H, W) uint8 class indices, a classifier's `Classification`, or an enhancer's (H, W, 3) uint8.

        Args:
            image: A file, a Pillow image, or an (H, W), (H, W, C) or (C, H, W) array.
            mpp: Its µm per pixel, if its file does not say.
        """
        scale_options = replace(self._scale_options, mpp=mpp or self._scale_options.mpp)
        pixels, mpp = pixels_and_scale(image, self._read_options, scale_options)
        if self.task == "segment":
            return self._inferer(pixels, self.network, mpp=mpp)
        if self.task == "enhance":
            return np.moveaxis(self._inferer(pixels, self.network), 0, -1)
        cell = self._prepare_cell({"image": pixels, "mpp": mpp})
        (found,) = self._inferer(cell["canvas"][None], self.network, cell["size"][None])
        probabilities = dict(zip(self.class_names, found.tolist(), strict=True))
        return Classification(self.class_names[found.argmax()], float(found.max()), probabilities, cell["image_fault"])
