"""How blurred each patch of a slide is."""

import numpy as np
from scipy import ndimage

from cytosemi.data.images import luminance
from cytosemi.screening.survey import PATCH, by_patch

_FINE, _COARSE = 1.0, 2.2  # working pixels
_LEAST_SLOPE = 2.5  # levels a pixel: a fainter edge is lost in the noise
_LEAST_HAZE = 25  # levels within a patch


def patch_blur(pixels: np.ndarray) -> np.ndarray:
    """The σ, in pixels, of the steepest edge in each patch of (3, H, W) uint8; NaN for glass.

    Smoothed by s, an edge of blur σ has a slope ∝ 1/√(σ² + s²). The ratio of two such slopes gives σ whatever the
    edge's contrast, so a pale stain does not pass for bad focus as it would with SMD2.
    """
    grey = luminance(pixels)
    smoothed = [ndimage.gaussian_filter(grey, sigma, truncate=3) for sigma in (_FINE, _COARSE)]
    fine, coarse = map(_steepest, smoothed)
    ratio = np.maximum(fine / np.maximum(coarse, 1e-6), 1.02)
    variance = (_COARSE**2 - ratio * _FINE**2) / (ratio - 1)
    # Far out of focus, cells leave no edge at all, but they do not leave even glass either.
    is_hazy = np.ptp(by_patch(smoothed[1][None, ::4, ::4], PATCH // 4)[0], axis=-1) > _LEAST_HAZE
    return np.where(coarse > _LEAST_SLOPE**2, np.sqrt(variance.clip(min=0)), np.where(is_hazy, np.inf, np.nan))


def _steepest(grey: np.ndarray) -> np.ndarray:
    """The greatest squared slope in each patch."""
    squared = np.zeros_like(grey)
    squared[:-1, :-1] = np.square(grey[1:, 1:] - grey[:-1, :-1]) + np.square(grey[1:, :-1] - grey[:-1, 1:])
    return by_patch(squared[None], PATCH)[0].max(-1) / 2
