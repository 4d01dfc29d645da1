"""Prediction from Python, by the components of the model's own inference config."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import batched, chain, groupby
from pathlib import Path
from typing import Any

import numpy as np

from cytosemi.inference.loading import AnyImage, pixels_and_scale
from cytosemi.inference.saved_model import open_model
from cytosemi.jobs.workflow import job_components
from cytosemi.threads import in_threads

_CELLS = 128  # in a batch
_STACKED_VALUES = 1 << 20  # like crops are prepared together, as many as stay in the cache

Crop = tuple[np.ndarray, float | None]  # with its µm per pixel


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
        self._prepare_cells = parser.get_parsed_content("cell_preprocessing", default=None)

    def predict(self, image: AnyImage, mpp: float | None = None) -> np.ndarray | Classification:
        """A segmenter's (H, W) uint8 class indices, a classifier's `Classification`, or an enhancer's (H, W, 3) uint8.

        Args:
            image: A file, a Pillow image, or an (H, W), (H, W, C) or (C, H, W) array.
            mpp: Its µm per pixel, if its file does not say.
        """
        return next(self.predict_all([image], mpp))

    def predict_all(self, images: Iterable[AnyImage], mpp: float | None = None) -> Iterator[Any]:
        """As `predict`, for each image in turn. Cells go in batches, which is several times faster."""
        scale_options = replace(self._scale_options, mpp=mpp or self._scale_options.mpp)
        read = (pixels_and_scale(image, self._read_options, scale_options) for image in images)
        if self.task == "classify":
            yield from chain.from_iterable(in_threads(self._classify, batched(read, _CELLS)))
            return
        for pixels, own_mpp in read:
            result = self._inferer(pixels, self.network, mpp=own_mpp)
            yield np.moveaxis(result, 0, -1) if self.task == "enhance" else result

    def _classify(self, crops: Iterable[Crop]) -> list[Classification]:
        stacks = [self._prepare_cells({"image": stack, "mpp": mpp}) for stack, mpp in _in_stacks(crops)]
        canvases, sizes, flags = (
            np.concatenate([stack[key] for stack in stacks]) for key in ("canvas", "size", "image_fault")
        )
        rows = self._inferer(canvases, self.network, sizes).tolist()
        found = [dict(zip(self.class_names, row, strict=True)) for row in rows]
        return [
            Classification(max(chances, key=chances.__getitem__), max(chances.values()), chances, flag)
            for chances, flag in zip(found, flags.tolist(), strict=True)
        ]


def _in_stacks(crops: Iterable[Crop]) -> Iterator[Crop]:
    for (_, mpp), run in groupby(crops, lambda crop: (crop[0].shape, crop[1])):
        alike = [pixels for pixels, _ in run]
        count = max(1, _STACKED_VALUES // alike[0].size)
        yield from ((np.stack(alike[first : first + count]), mpp) for first in range(0, len(alike), count))
