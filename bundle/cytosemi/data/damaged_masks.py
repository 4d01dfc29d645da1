"""Restore masks whose values were smeared by JPEG compression or by smooth resizing."""

import numpy as np

from cytosemi.errors import InputError

_LEVELS = np.array([0, 128, 255], np.uint8)
_NEAREST_LEVEL = np.digitize(np.arange(256), (64, 192)).astype(np.uint8)
_TOLERANCE = 24  # how far compression moves a flat area from its level
_CORE = 5  # a true class fills a square this wide somewhere; ringing and blurred edges do not
_FEW_PIXELS = 20
_CURE = "Save the mask as PNG from the program that drew it."


def is_smeared_binary(areas: dict[int, int]) -> bool:
    """Whether the histogram of a losslessly saved mask shows 0 and 255 with a halo of other values."""
    if len(areas) <= 8 or min(areas) != 0 or max(areas) != 255:
        return False
    bright = sum(area for value, area in areas.items() if value >= 192)
    middle = sum(area for value, area in areas.items() if 64 <= value < 192)
    return areas[255] > bright / 5 and middle < bright / 2


def restore(values: np.ndarray) -> np.ndarray:
    """Move each pixel of an (H, W, C) uint8 mask to the nearest pure colour that the mask truly holds."""
    from scipy import ndimage

    def is_flat(array: np.ndarray, spread: int) -> np.ndarray:
        window = (_CORE, _CORE, 1)
        return (ndimage.maximum_filter(array, window) - ndimage.minimum_filter(array, window) <= spread).all(-1)

    if 0 < values.max() < 64:
        raise InputError(f"holds small class numbers, which JPEG compression has mixed up. {_CURE}")
    snapped = _LEVELS[_NEAREST_LEVEL[values]]
    is_impure = (np.maximum(values, snapped) - np.minimum(values, snapped) > _TOLERANCE).any(-1)
    if np.count_nonzero(is_impure & is_flat(values, spread=4)) > _FEW_PIXELS or is_impure.mean() > 0.5:
        raise InputError(f"is blurred by compression, and has shades other than 0, 128 and 255. {_CURE}")

    channels = values.shape[2]
    codes = (_NEAREST_LEVEL[values] * 3 ** np.arange(channels, dtype=np.uint8)).sum(-1, dtype=np.uint8)
    held = set(np.unique(codes[is_flat(snapped, spread=0)]).tolist())
    if channels == 1:
        held |= {0, 2}  # even objects too thin to have a core are unmistakable in black and white
    colours = _LEVELS[np.array(sorted(held or {0}))[:, None] // 3 ** np.arange(channels) % 3]
    restored = np.empty_like(values)
    for row, restored_row in zip(values, restored, strict=True):
        restored_row[:] = colours[np.square(row[:, None].astype(np.int32) - colours).sum(-1).argmin(-1)]
    return restored
