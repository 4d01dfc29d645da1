"""Splitting a mask of nuclei into single ones."""

import numpy as np
from scipy import ndimage, special

from cytosemi.crf.bands import compiled

_SMOOTHING, _SUREST, _LOGIT_SHARE = 0.7, 0.9997, 0.75
_LEAST_NECK, _NECK_SHARE = 0.1, 0.03  # how much narrower than a nucleus its neck must be: in pixels, and of its radius
_LEAST_RADIUS_SHARE = 0.3  # of the larger one's radius; a smaller bulge is no nucleus


def split_nuclei(mask: np.ndarray, least_area: float = 0, probability: np.ndarray | None = None) -> np.ndarray:
    """From an (H, W) boolean mask to int32 ids from 1. Holes are filled, and specks under `least_area` dropped.

    A watershed of the distance to the border cuts each clump at its necks. A clump's result depends on its own
    pixels alone, so it is the same in every tile that holds it. With the network's `probability`, a line of
    doubt across a clump counts as a neck too.
    """
    ids, count = ndimage.label(mask)[0], 0
    result = np.zeros(mask.shape, np.int32)
    for index, box in enumerate(ndimage.find_objects(ids), 1):
        clump = ids[box] == index
        if np.count_nonzero(clump) < least_area:
            continue
        padded = np.zeros((clump.shape[0] + 2, clump.shape[1] + 2), bool)
        padded[1:-1, 1:-1] = clump
        outside, pieces = ndimage.label(~padded)
        if pieces > 1:  # a hole as large as a nucleus is the space between several
            padded |= (np.bincount(outside.ravel()) < max(least_area, 4) * 2)[outside] & (outside != 1)
        height = ndimage.distance_transform_edt(padded)
        if probability is not None:
            height *= 1 - _LOGIT_SHARE
            height[1:-1, 1:-1] += _LOGIT_SHARE * special.logit(probability[box].clip(0.5, _SUREST)) * clump
        height = ndimage.gaussian_filter(height, _SMOOTHING, mode="constant") * padded
        parts = _flood(height, _LEAST_NECK, _NECK_SHARE, _LEAST_RADIUS_SHARE)[1:-1, 1:-1]
        np.copyto(result[box], parts + count, where=parts > 0)
        count += parts.max()
    return result


@compiled
def _flood(height: np.ndarray, least_neck: float, neck_share: float, least_share: float) -> np.ndarray:
    """Go down from the peaks. Where two basins meet, the lower joins the higher unless it stands out enough."""
    width, heights = height.shape[1], height.ravel()
    peak = np.full(heights.size, -1)  # a pixel's basin, by its peak; a joined peak points to the one that it joined
    order = np.argsort(-heights, kind="mergesort")[: np.count_nonzero(heights)]
    for pixel in order:
        peak[pixel], steepest = pixel, -1.0
        for step in (-width, -1, 1, width, -width - 1, -width + 1, width - 1, width + 1):
            if peak[pixel + step] >= 0 and heights[pixel + step] > steepest:
                peak[pixel], steepest = _root(peak, pixel + step), heights[pixel + step]
        for step in (-width, -1, 1, width):
            if peak[pixel + step] >= 0:
                low, high = _root(peak, pixel), _root(peak, pixel + step)
                if heights[low] > heights[high]:
                    low, high = high, low
                is_shallow = heights[low] - heights[pixel] < max(least_neck, neck_share * heights[low])
                if is_shallow or heights[low] < least_share * heights[high]:
                    peak[low] = high
    parts, count = np.zeros(heights.size, np.int32), 0
    for pixel in order:
        root = _root(peak, pixel)
        if not parts[root]:
            count += 1
            parts[root] = count
        parts[pixel] = parts[root]
    return parts.reshape(height.shape)


@compiled
def _root(peak: np.ndarray, pixel: int) -> int:
    while peak[pixel] != pixel:
        pixel = peak[pixel]
    return pixel
