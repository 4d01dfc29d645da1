"""Integrated optical density (IOD): how much stain a nucleus holds."""

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

_BAND_EDGES = np.array([0.2, 0.4, 0.6, 0.8], np.float32)
_BANDS = len(_BAND_EDGES) + 1
_GLASS_PERCENTILE = 99


def optical_density(image: np.ndarray, glass: float | np.ndarray = 255.0) -> np.ndarray:
    """−log₁₀(I / I₀) of (3, H, W) uint8, never under 0. I₀ is `glass`: one level, or one a channel."""
    incident = np.maximum(np.asarray(glass, np.float32), 1).reshape(-1, 1, 1)
    return np.log10(incident / np.maximum(image, 1)).clip(min=0)


def central_nucleus(density: np.ndarray) -> np.ndarray:
    """The (H, W) mask of the dense object nearest to the centre of a crop; empty if the crop is blank."""
    smooth = ndimage.uniform_filter(density.mean(0), 3)
    height, width = smooth.shape
    # The middle of a crop is mostly nucleus and cytoplasm, so its threshold parts those two, not cell from glass.
    middle = smooth[height // 4 : height - height // 4, width // 4 : width - width // 4]
    dense = smooth > threshold_otsu(middle)
    if not dense.any():
        return dense
    objects, _ = ndimage.label(dense)
    rows, columns = np.nonzero(dense)
    nearest = np.argmin((rows - (height - 1) / 2) ** 2 + (columns - (width - 1) / 2) ** 2)
    return objects == objects[rows[nearest], columns[nearest]]


def density_features(image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """The nucleus's IOD in 3 channels × 5 bands of density (0.2 wide, the last open): (15,) float32.

    The paper compares cells by the cosine of their IOD, which for a scalar is always ±1; hence a vector. I₀ is taken
    from the crop's brightest pixels. Without a mask, the nucleus is the `central_nucleus`.
    """
    pixels = image.reshape(3, -1)
    rank = pixels.shape[1] * _GLASS_PERCENTILE // 100
    density = optical_density(image, np.sort(pixels, kind="stable")[:, rank])  # a stable sort of bytes is linear
    nucleus = density[:, central_nucleus(density) if mask is None else mask]
    bins = np.digitize(nucleus, _BAND_EDGES) + _BANDS * np.arange(3)[:, None]
    return np.bincount(bins.ravel(), nucleus.ravel(), 3 * _BANDS).astype(np.float32)
