"""How a segmenter sees an image: at what size, in colour or grey, and how normalised."""

import math
from dataclasses import dataclass

import numpy as np

from cytosemi.data.images import to_grey_pixels
from cytosemi.inference.saved_model import SavedModel
from cytosemi.inference.scale import relative_scale
from cytosemi.resampling import resample
from cytosemi.tiles import Shape, Window

_LEVEL_SAMPLES = 1 << 18


@dataclass(frozen=True)
class Plan:
    """Derived from the training data, and saved with the model.

    Attributes:
        crop_size: The side of a training crop, in working pixels.
        scale: Working pixels for each pixel of a training image.
        whole_up_to: If images show one cell each, those up to this side are resized to one crop; otherwise 0.
        object_diameter: The typical nucleus, in pixels of a training image.
        mpp: µm per pixel of the training images, if known.
        grey: Whether the training images were all grey. Colour is then reduced to luminance.
        least_contrast: A range of levels narrower than this is not stretched fully, so blank glass stays blank.
    """

    crop_size: int
    scale: float
    whole_up_to: int
    object_diameter: float
    mpp: float | None
    grey: bool
    least_contrast: float

    def working_shape(self, shape: Shape, mpp: float | None) -> Shape:
        if max(shape) * relative_scale(mpp, self.mpp) <= self.whole_up_to:
            return self.crop_size, self.crop_size
        scale = self.scale * relative_scale(mpp, self.mpp)
        return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))

    def levels(self, pixels: np.ndarray) -> tuple[float, float]:
        """The offset and divisor that bring an image's own range of levels to ±2."""
        darkest, brightest = level_range(pixels, self.grey)
        return (darkest + brightest) / 2, max(brightest - darkest, self.least_contrast) / 4

    def working_pixels(
        self,
        pixels: np.ndarray,
        working_shape: Shape,
        window: Window,
        shape: Shape | None = None,
        origin: Shape = (0, 0),
    ) -> np.ndarray:
        """A window, in working coordinates, of a (3, H, W) uint8 image brought to `working_shape`.

        If `pixels` are only a part of the image, `shape` is that of the whole, and `origin` their place in it.
        """
        part = resample(pixels, shape or pixels.shape[1:], working_shape, window, origin)
        return to_grey_pixels(part) if self.grey else part


def saved_plan(model: SavedModel) -> Plan:
    return Plan(**model.description["plan"])


def level_range(pixels: np.ndarray, grey: bool) -> tuple[float, float]:
    """The darkest and brightest levels, but for specks."""
    step = max(1, math.isqrt(pixels[0].size // _LEVEL_SAMPLES))
    sample = pixels[:, ::step, ::step]
    below = np.bincount((to_grey_pixels(sample) if grey else sample).ravel()).cumsum() / sample.size
    darkest, brightest = np.searchsorted(below, (0.002, 0.998))
    return float(darkest), float(brightest)
