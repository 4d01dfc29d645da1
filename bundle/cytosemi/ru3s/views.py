"""Geometric augmentation: the random crop, translation, rotation, flip and zoom, as one resampling."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import Randomizable, Transform
from torch.nn import functional

from cytosemi.inference.plan import Plan
from cytosemi.ru3s.working_set import WorkingImage


class RandViewsd(Randomizable, Transform):
    """Turn `sources`, a list of working images, into a batch: `image` (N, 3, S, S) and `label` (N, C, S, S).

    A label holds each class's share of a pixel. The shares sum to 0 where nothing is known.

    Args:
        plan: Gives the crop size S, and whether a view shows a whole image.
        class_count: C.
        device: Where the batch goes.
        zoom: The largest change of scale, as a natural logarithm. Halved for whole images, whose borders matter.
        rotate_prob: The chance of a free rotation; otherwise the view turns by right angles.
        object_prob: The chance that a crop is placed on an object; otherwise it falls anywhere.
    """

    def __init__(
        self,
        plan: Plan,
        class_count: int,
        device: torch.device | str = "cpu",
        zoom: float = 0.3,
        rotate_prob: float = 0.5,
        object_prob: float = 0.5,
    ) -> None:
        self.size, self.is_whole, self.device = plan.crop_size, plan.whole_up_to > 0, device
        self.zoom, self.rotate_prob, self.object_prob = zoom / 2 if self.is_whole else zoom, rotate_prob, object_prob
        self._classes = np.arange(class_count, dtype=np.uint8)[:, None, None]
        steps = np.arange(self.size, dtype=np.float32) + 0.5 - self.size / 2
        self._offsets = np.stack(np.meshgrid(steps, steps, indexing="ij"), -1)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        views = [self._view(source, self._sample_positions(source)) for source in data["sources"]]
        images, labels = (torch.cat(parts).to(self.device) for parts in zip(*views, strict=True))
        return {**data, "image": images, "label": labels}

    def _sample_positions(self, source: WorkingImage) -> np.ndarray:
        """(S, S, 2): where in the source, as (row, column), each pixel of the view lies."""
        shape = np.array(source.pixels.shape[1:])
        if self.is_whole:
            centre = shape / 2 + self.R.uniform(-0.06, 0.06, 2) * self.size
        else:
            centre = self.R.uniform(0, shape)
            if len(source.objects) and self.R.rand() < self.object_prob:
                centre = source.objects[self.R.randint(len(source.objects))] + self.R.uniform(-0.4, 0.4, 2) * self.size
            margin = np.minimum(0.4 * self.size, shape / 2)
            centre = centre.clip(margin, shape - margin)
        angle = self.R.uniform(0, 2 * np.pi) if self.R.rand() < self.rotate_prob else self.R.randint(4) * np.pi / 2
        stretch = np.exp(self.zoom * (self.R.uniform(-1, 1) + self.R.uniform(-1, 1, 2) / 3))
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        flip = (self.R.choice((-1, 1)), 1)
        return self._offsets @ (turn * stretch * flip).astype(np.float32) + centre.astype(np.float32)

    def _view(self, source: WorkingImage, positions: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        assert source.mask is not None
        corners = positions[:: self.size - 1, :: self.size - 1].reshape(4, 2)
        first = np.clip(corners.min(0) - 1, 0, np.array(source.mask.shape) - 1).astype(int)
        last = np.clip(corners.max(0) + 2, first + 1, source.mask.shape).astype(int)
        window = slice(first[0], last[0]), slice(first[1], last[1])
        grid = torch.from_numpy((positions - first) * (2 / (last - first)) - 1).float().flip(-1)[None]

        offset, divisor = source.levels
        image = (torch.from_numpy(source.pixels[None, :, *window]) - offset) / divisor
        label = torch.from_numpy(source.mask[window] == self._classes)[None].float()
        return (
            functional.grid_sample(image, grid, padding_mode="border", align_corners=False),
            functional.grid_sample(label, grid, padding_mode="zeros", align_corners=False),
        )
