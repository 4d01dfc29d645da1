"""Photometric augmentation, a whole batch at a time."""

from collections.abc import Mapping
from typing import Any

import torch
from monai.transforms import Randomizable, Transform
from torch.nn import functional


class RandColourd(Randomizable, Transform):
    """Vary each of the (N, 3, H, W) normalised images under `image`. Every amount is the most, in either direction.

    Args:
        brightness: Added to all channels.
        contrast: The logarithm of a factor on the distance from the image's mean.
        saturation: The logarithm of a factor on the distance from grey.
        hue: A rotation about the grey axis, in radians.
        tint: Added to each channel separately, as another lamp or stain would.
        sharpness: Towards a 3×3 blur, or away from it.
        noise: The standard deviation of added noise.
    """

    def __init__(
        self,
        brightness: float = 0.0,
        contrast: float = 0.0,
        saturation: float = 0.0,
        hue: float = 0.0,
        tint: float = 0.0,
        sharpness: float = 0.0,
        noise: float = 0.0,
    ) -> None:
        self.brightness, self.contrast, self.saturation, self.hue = brightness, contrast, saturation, hue
        self.tint, self.sharpness, self.noise = tint, sharpness, noise

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        images = data["image"]

        def draw(most: float, channels: int = 1) -> torch.Tensor:
            return images.new_tensor(self.R.uniform(-most, most, (len(images), channels, 1, 1)))

        images = shift_hue_and_saturation(images, draw(self.hue), draw(self.saturation).exp())
        mean = images.mean((1, 2, 3), keepdim=True)
        images = (images - mean) * draw(self.contrast).exp() + (mean + draw(self.brightness) + draw(self.tint, 3))
        if self.sharpness:
            blurred = functional.avg_pool2d(images, 3, stride=1, padding=1, count_include_pad=False)
            images = images.lerp(blurred, draw(self.sharpness))
        if self.noise:
            generator = torch.Generator(images.device).manual_seed(int(self.R.randint(2**31)))
            images += torch.empty_like(images).normal_(generator=generator) * draw(self.noise).clamp(min=0)
        return {**data, "image": images}


def shift_hue_and_saturation(images: torch.Tensor, angle: torch.Tensor, factor: torch.Tensor) -> torch.Tensor:
    """Rotate each pixel's colour about the grey axis, and scale its distance from that axis."""
    grey = images.mean(1, keepdim=True)
    chroma = images - grey
    across = (chroma.roll(1, 1) - chroma.roll(-1, 1)) / 3**0.5
    return grey + chroma * (factor * angle.cos()) + across * (factor * angle.sin())
