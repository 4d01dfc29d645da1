"""Making the low-quality half of a training pair from a sharp image."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import Randomizable, Transform
from PIL import Image
from scipy import fft, special

from cytosemi.data.images import is_grey

MARGIN = 8  # pixels around a crop, which blur draws on and which are then cut away
_DISC_SHARE = 0.2


class RandDamaged(Randomizable, Transform):
    """From `sharp`, (N, 3, S + 2 `MARGIN`, the same) uint8, to a damaged `image` and its `label`, (N, 3, S, S) in 0–1.

    Args:
        blur: The greatest σ in pixels, of a Gaussian or of the disc that defocus makes.
        noise: The greatest σ of the sensor's noise, in levels of 0–255.
        shrink_prob: The chance of lost resolution, by a factor of up to 2.
        jpeg_prob: The chance of JPEG compression, at a quality from 50 to 95.
        intact_prob: The chance of no damage, which teaches the network to leave good images alone.
    """

    def __init__(
        self,
        blur: float = 2.5,
        noise: float = 10.0,
        shrink_prob: float = 0.05,
        jpeg_prob: float = 0.1,
        intact_prob: float = 0.05,
    ) -> None:
        self.blur, self.noise, self.intact_prob = blur, noise, intact_prob
        self.shrink_prob, self.jpeg_prob = shrink_prob, jpeg_prob

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        damaged = np.stack([each if self.R.rand() < self.intact_prob else self.damage(each) for each in data["sharp"]])
        image, label = (
            torch.tensor(each[..., MARGIN:-MARGIN, MARGIN:-MARGIN]) / 255 for each in (damaged, data["sharp"])
        )
        return {"image": image, "label": label}

    def damage(self, pixels: np.ndarray) -> np.ndarray:
        """Of (3, H, W) uint8, in the order of a microscope: optics, sensor, file. A grey image stays grey."""
        stays_grey = is_grey(pixels)
        light = _blurred(
            pixels[:1] if stays_grey else pixels, self.R.uniform(0, self.blur), is_disc=self.R.rand() < _DISC_SHARE
        )
        light += self.R.uniform(0, self.noise) * np.random.default_rng(self.R.randint(2**31)).standard_normal(
            light.shape, np.float32
        )
        picture = Image.fromarray(
            np.moveaxis(np.broadcast_to(np.rint(light.clip(0, 255)).astype(np.uint8), pixels.shape), 0, -1)
        )
        if self.R.rand() < self.shrink_prob:
            small = np.ceil(np.array(picture.size) / self.R.uniform(1.1, 2)).astype(int).tolist()
            picture = picture.resize(small).resize(picture.size)
        if self.R.rand() < self.jpeg_prob:
            picture.save(file := io.BytesIO(), "JPEG", quality=int(self.R.randint(50, 96)))
            picture = Image.open(file)
        return np.moveaxis(np.asarray(picture), -1, 0)


def _blurred(pixels: np.ndarray, sigma: float, is_disc: bool) -> np.ndarray:
    shape = pixels.shape[1:]
    phase = 2 * np.pi * sigma * np.hypot(fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1])) + 1e-9
    # A disc of radius 2σ has the variance σ² along each axis.
    transfer = special.j1(2 * phase) / phase if is_disc else np.exp(-(phase**2) / 2)
    return fft.irfft2(fft.rfft2(pixels.astype(np.float32)) * transfer.astype(np.float32), shape)
