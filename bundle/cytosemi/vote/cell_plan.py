"""How a classifier sees a cell crop."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from monai.transforms import Transform

from cytosemi.data.images import to_grey_pixels
from cytosemi.inference.scale import relative_scale
from cytosemi.vote.sizing import Sizing
from cytosemi.vote.views import Views

_EDGE_TOLERANCE = 1.3


@dataclass(frozen=True)
class CellPlan:
    """Derived from the training data, and saved with the model.

    Attributes:
        sizing: From a crop to a canvas, and the evidence of its true size.
        views: From a canvas to what the members see.
        mpp: µm per pixel of the training crops, if known.
        grey: Whether the training crops were all grey. Colour is then reduced to luminance.
        edge_range: The least and the greatest longer edge of the training crops.
    """

    sizing: Sizing
    views: Views
    mpp: float | None
    grey: bool
    edge_range: tuple[float, float]

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> "CellPlan":
        return cls(**{**content, "sizing": Sizing(**content["sizing"]), "views": Views(**content["views"])})

    def canvases(self, crops: np.ndarray) -> np.ndarray:
        """Of (N, 3, H, W) uint8 crops."""
        canvases = self.sizing.standardise(crops)
        return np.stack(list(map(to_grey_pixels, canvases))) if self.grey else canvases


class StandardiseCelld(Transform):
    """From a crop's `image` and `mpp` to its `canvas` and `size` features. It takes a stack of like crops too.

    A crop far larger or smaller than any in training shows its cell at a scale that the members never saw, so it
    gets that as its `image_fault`.
    """

    def __init__(self, plan: CellPlan) -> None:
        self.plan = plan

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        crops = data["image"]
        stack, shape = crops.shape[:-3], crops.shape[-2:]
        true_shape = np.array(shape) * relative_scale(data["mpp"], self.plan.mpp)
        smallest, largest = self.plan.edge_range
        if not smallest / _EDGE_TOLERANCE <= true_shape.max() <= largest * _EDGE_TOLERANCE:
            data = {**data, "image_fault": np.full(stack, "unusual size").tolist()}
        canvases, size = self.plan.canvases(crops.reshape(-1, 3, *shape)), self.plan.sizing.size_features(true_shape)
        return {**data, "canvas": canvases if stack else canvases[0], "size": np.tile(size, (*stack, 1))}
