"""Splitting a mask of nuclei into single ones."""

import math

import numpy as np
from scipy import ndimage, special

from cytosemi.crf.bands import compiled

_GAUSSIAN = special.softmax(-0.5 * (np.arange(-3, 4) / 0.7) ** 2)
_SUREST, _LOGIT_SHARE = 0.9997, 0.75
_LEAST_NECK, _NECK_SHARE = 0.1, 0.03  # how much narrower than a nucleus its neck must be: in pixels, and of its radius
_LEAST_RADIUS_SHARE = 0.3  # of the larger one's radius; a smaller bulge is no nucleus


def split_nuclei(mask: np.ndarray, least_area: float = 0, probability: np.ndarray | None = None) -> np.ndarray:
    """From an (H, W) boolean mask to int32 ids from 1. Holes are filled, and specks under `least_area` dropped.

    A watershed of the distance to the border cuts each clump at its necks. A clump's result depends on its own
    pixels alone, so it is the same in every tile that holds it. With the network's `probability`, a line of
    doubt across a clump counts as a neck too.
    """
    clumps = ndimage.label(mask)[0]
    boxes = [(rows.start, rows.stop, columns.start, columns.stop) for rows, columns in ndimage.find_objects(clumps)]
    doubt = np.empty((0, 0), np.float32) if probability is None else np.ascontiguousarray(probability, np.float32)
    return _split_clumps(clumps, np.array(boxes, np.int64).reshape(-1, 4), float(least_area), doubt)


@compiled
def _split_clumps(clumps: np.ndarray, boxes: np.ndarray, least_area: float, probability: np.ndarray) -> np.ndarray:
    """Plain loops throughout: array expressions take Numba several times as long to compile."""
    result, count = np.zeros(clumps.shape, np.int32), 0
    for index in range(len(boxes)):
        top, left = boxes[index, 0] - 1, boxes[index, 2] - 1  # of a box with background all around
        clump, area = np.zeros((boxes[index, 1] + 1 - top, boxes[index, 3] + 1 - left), np.int32), 0
        for row in range(1, clump.shape[0] - 1):
            for column in range(1, clump.shape[1] - 1):
                clump[row, column] = clumps[top + row, left + column] == index + 1
                area += clump[row, column]
        if area < least_area:
            continue
        _fill_holes(clump, max(least_area, 4) * 2)  # a hole as large as a nucleus is the space between several
        height = _distance_to_border(clump)
        for row, column in np.ndindex(*clump.shape):
            if probability.size and clump[row, column]:
                chance = min(max(probability[top + row, left + column], 0.5), _SUREST)
                height[row, column] += _LOGIT_SHARE * (math.log(chance / (1 - chance)) - height[row, column])
        height = _smooth_rows(_smooth_rows(height))
        for row, column in np.ndindex(*clump.shape):
            height[row, column] *= clump[row, column]
        parts, before = _flood(height, _LEAST_NECK, _NECK_SHARE, _LEAST_RADIUS_SHARE), count
        for row, column in np.ndindex(*clump.shape):
            if parts[row, column]:
                result[top + row, left + column] = before + parts[row, column]
                count = max(count, before + parts[row, column])
    return result


@compiled
def _fill_holes(clump: np.ndarray, area: float) -> None:
    """Those smaller than `area`. The piece of background at the corner is the outside."""
    is_seen = np.zeros(clump.shape, np.int32)
    for first in np.ndindex(*clump.shape):
        if clump[first] or is_seen[first]:
            continue
        piece, is_seen[first], done = [first], 1, 0
        while done < len(piece):
            for down, across in ((-1, 0), (0, -1), (0, 1), (1, 0)):
                row, column = near = piece[done][0] + down, piece[done][1] + across
                if 0 <= row < clump.shape[0] and 0 <= column < clump.shape[1] and not (clump[near] or is_seen[near]):
                    piece.append(near)
                    is_seen[near] = 1
            done += 1
        if len(piece) < area and first[0]:
            for pixel in piece:
                clump[pixel] = 1


@compiled
def _distance_to_border(clump: np.ndarray) -> np.ndarray:
    """Euclidean, for a clump with background all around it."""
    upright, distance = np.zeros(clump.shape, np.int32), np.zeros(clump.shape)
    for row in range(1, clump.shape[0]):
        for column in range(clump.shape[1]):
            upright[row, column] = (upright[row - 1, column] + 1) * clump[row, column]
    for row in range(clump.shape[0] - 2, 0, -1):
        for column in range(clump.shape[1]):
            upright[row, column] = min(upright[row, column], upright[row + 1, column] + 1)
        for column in range(clump.shape[1]):
            squared, step = float(upright[row, column]) ** 2, 1
            while step * step < squared:
                nearest = float(min(upright[row, column - step], upright[row, column + step]))
                squared = min(squared, step * step + nearest * nearest)
                step += 1
            distance[row, column] = math.sqrt(squared)
    return distance


@compiled
def _smooth_rows(height: np.ndarray) -> np.ndarray:
    """The result is transposed, so that a second call smooths the columns."""
    reach, result = len(_GAUSSIAN) // 2, np.zeros(height.shape[::-1])
    for row, column in np.ndindex(*height.shape):
        for near in range(max(0, column - reach), min(height.shape[1], column + reach + 1)):
            result[column, row] += _GAUSSIAN[near - column + reach] * height[row, near]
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
