"""Which cells go into a classifier's batch, and how they are augmented."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.transforms import Compose, Randomizable, Transform

from cytosemi.training.batches import SeededBatches
from cytosemi.vote.cell_set import CellSet
from cytosemi.vote.grey import random_grey
from cytosemi.vote.views import Views


class RoundBatches(SeededBatches):
    """Consecutive slices of `order`: rows of (cell, label, whether it is a copy), which each epoch sets afresh."""

    def __init__(self, cells: CellSet, batch_size: int, transform: Compose, seed: int) -> None:
        super().__init__(transform, seed)
        self.cells, self.batch_size = cells, batch_size
        self.order = np.zeros((0, 3), np.int64)

    def draw(self, generator: np.random.Generator) -> dict[str, Any]:
        first = (self.step - 1) * self.batch_size % len(self.order)
        cells, labels, is_copy = self.order[first : first + self.batch_size].T
        arrays = {"canvas": self.cells.canvases[cells], "size": self.cells.sizes[cells], "label": labels}
        return {key: torch.tensor(array) for key, array in {**arrays, "is_copy": is_copy > 0}.items()}


class RandCellViewsd(Randomizable, Transform):
    """From a batch's `canvas` to a random view of each, `image`. Copies get one of the `grey_transforms` too."""

    def __init__(self, views: Views, device: torch.device | str = "cpu", grey_transforms: Sequence[str] = ()) -> None:
        self.views, self.device, self.grey_transforms = views, device, grey_transforms

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        generator = torch.Generator().manual_seed(int(self.R.randint(2**31)))
        images, is_copy = self.views.random(data["canvas"].to(self.device), generator), data["is_copy"]
        if is_copy.any():
            images[is_copy] = random_grey(images[is_copy], self.grey_transforms, generator)
        return {**data, "image": images}
