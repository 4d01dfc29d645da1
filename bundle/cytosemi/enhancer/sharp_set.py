"""The user's images in memory, within a budget, and the stream of crops from them."""

from typing import Any

import numpy as np
from monai.transforms import Compose

from cytosemi.data.images import read_image
from cytosemi.data.samples import Sample
from cytosemi.data.splits import hold_out
from cytosemi.enhancer.damage import MARGIN
from cytosemi.tiles import window_around
from cytosemi.training.batches import SeededBatches
from cytosemi.training.progress import progress
from cytosemi.training.training_set import TrainingSet

_MOST_IMAGES, _MOST_PIXELS = 5000, 150_000_000
_MOST_VALIDATION_IMAGES, _VALIDATION_SIDE = 32, 160
_CANDIDATES = 3


class SharpSet:
    """
    Attributes:
        images: (3, h, w) uint8 windows to train on, none smaller than a crop with its margin.
        validation: Names, and windows of images that are held out. A lone image is both trained and validated on.
    """

    def __init__(self, training_set: TrainingSet, crop_size: int, validation_share: float, seed: int) -> None:
        self.training_set, self.side = training_set, crop_size + 2 * MARGIN
        self._generator = np.random.default_rng(seed)
        rows = [training_set.samples[index] for index in self._generator.permutation(len(training_set.samples))]
        is_held = np.array([row.split == "val" for row in rows])
        if is_held.all() or not is_held.any():
            share = min(validation_share, _MOST_VALIDATION_IMAGES / len(rows))
            is_held = hold_out([row.group for row in rows], np.ones((len(rows), 1)), share, seed)
        trained, held = (
            [row for row, flag in zip(rows, is_held, strict=True) if flag == kind] for kind in (False, True)
        )
        trained, self.is_held_out = trained[:_MOST_IMAGES], bool(held)
        self.images = [self._window(row, _MOST_PIXELS // len(trained)) for row in progress(trained, "reading")]
        self.validation = [
            (row.name, self._window(row, _VALIDATION_SIDE**2)) for row in (held or trained)[:_MOST_VALIDATION_IMAGES]
        ]

    def _window(self, sample: Sample, most_pixels: int) -> np.ndarray:
        pixels = read_image(sample.image, self.training_set.check.options).pixels
        shape = pixels.shape[1:]
        centres = self._generator.integers(shape, size=(_CANDIDATES**2, 2))
        part = busiest([pixels[:, *window_around(centre, shape, max(most_pixels, self.side**2))] for centre in centres])
        return np.pad(part, [(0, 0), *((0, max(0, self.side - length)) for length in part.shape[1:])], mode="symmetric")


class CropBatches(SeededBatches):
    """Random crops, turned and mirrored. Most of a smear is glass, so half of them are the busiest of a few."""

    def __init__(self, data: SharpSet, batch_size: int, transform: Compose, seed: int) -> None:
        super().__init__(transform, seed)
        self.data, self.batch_size = data, batch_size

    def draw(self, generator: np.random.Generator) -> dict[str, Any]:
        crops, side = [], self.data.side
        for place, index in enumerate(generator.integers(len(self.data.images), size=self.batch_size)):
            image = self.data.images[index]
            corners = generator.integers(
                np.array(image.shape[1:]) - side + 1, size=(_CANDIDATES if place % 2 else 1, 2)
            )
            crop = busiest([image[:, top : top + side, left : left + side] for top, left in corners])
            crops.append(np.rot90(crop[:, :: generator.choice((-1, 1))], int(generator.integers(4)), (1, 2)))
        return {"sharp": np.stack(crops)}


def busiest(windows: list[np.ndarray]) -> np.ndarray:
    return max(windows, key=lambda window: window[1, ::4, ::4].std())
