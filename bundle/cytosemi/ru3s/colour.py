"""Photometric augmentation, a whole batch at a time."""

from collections.abc import Mapping
from typing import Any

import torch
from monai.transforms import Randomizable, Transform


class RandColourd(Randomizable, Transform):
    """Vary each of the (N, 3, H, W) normalised images under `image`. Every amount is the most, in either direction.

    Args:
        brightness: Added to all channels.
        contrast: The logarithm of a factor on the distance from the image's mean.
        saturation: The logarithm of a factor on the distance from grey.
        hue: A rotation about the grey axis, in radians.
        tint: Added to each channel separately, as another lamp or stain would.
        true_share: The part of these amounts that the batch's first `true_count` images get. True labels teach best
            on faithful images; model-made ones teach only where the student has a harder task than the teacher had.
    """

    def __init__(
        self,
        brightness: float = 0.0,
        contrast: float = 0.0,
        saturation: float = 0.0,
        hue: float = 0.0,
        tint: float = 0.0,
        true_share: float = 1.0,
    ) -> None:
        self.brightness, self.contrast, self.saturation, self.hue = brightness, contrast, saturation, hue
        self.tint, self.true_share = tint, true_share

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        images = data["image"]

        def draw(most: float, channels: int = 1) -> torch.Tensor:
            amounts = self.R.uniform(-most, most, (len(images), channels, 1, 1))
            amounts[: data.get("true_count", 0)] *= self.true_share
            return images.new_tensor(amounts)

        images = shift_hue_and_saturation(images, draw(self.hue), draw(self.saturation).exp())
        mean = images.mean((1, 2, 3), keepdim=True)
        images = (images - mean) * draw(self.contrast).exp() + (mean + draw(self.brightness) + draw(self.tint, 3))
        return {**data, "image": images}


def shift_hue_and_saturation(images: torch.Tensor, angle: torch.Tensor, factor: torch.Tensor) -> torch.Tensor:
    """Rotate each pixel's colour about the grey axis, and scale its distance from that axis."""
    grey = images.mean(1, keepdim=True)
    chroma = images - grey
    across = (chroma.roll(1, 1) - chroma.roll(-1, 1)) / 3**0.5
    return grey + chroma * (factor * angle.cos()) + across * (factor * angle.sin())
