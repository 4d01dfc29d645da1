"""Which images go into a segmenter's batch."""

from typing import Any

import numpy as np
from monai.transforms import Compose

from cytosemi.ru3s.working_set import WorkingImage
from cytosemi.training.batches import SeededBatches


class StageBatches(SeededBatches):
    """Half truly labelled images, repeated as needed, and half model-labelled ones once a stage provides them."""

    def __init__(self, labelled: list[WorkingImage], batch_size: int, transform: Compose, seed: int) -> None:
        super().__init__(transform, seed)
        self.labelled, self.batch_size = labelled, batch_size
        self.model_labelled: list[WorkingImage] = []

    def draw(self, generator: np.random.Generator) -> dict[str, Any]:
        true_count = self.batch_size - (self.batch_size // 2 if self.model_labelled else 0)
        sources = [
            images[index]
            for images, count in ((self.labelled, true_count), (self.model_labelled, self.batch_size - true_count))
            for index in generator.choice(len(images), count, replace=count > len(images))
        ]
        return {"sources": sources, "true_count": true_count}
