"""From single nuclei to polygons."""

import numpy as np
import shapely

from cytosemi.crf.bands import compiled

_STEPS = ((-1, 0), (0, 1), (1, 0), (0, -1))  # clockwise from up, as (row, column)


def trace_outlines(ids: np.ndarray, probability: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A polygon for each of the (H, W) ids from 1, with (0, 0) at the first pixel's corner, and its top probability.

    An outline runs clockwise between pixels, where the probability passes a half. Holes are left out.
    """
    if not ids.any():
        return np.empty(0, object), np.empty(0)
    field = np.pad((ids > 0 if probability is None else probability).astype(np.float32), 1)
    corners, owners, peaks = _trace(np.pad(ids.astype(np.int32), 1), field)
    return shapely.polygons(shapely.linearrings(corners, indices=owners)), peaks


@compiled
def _trace(ids: np.ndarray, field: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    firsts, peaks = np.zeros((ids.max(), 2), np.int64), np.zeros(ids.max())
    for row in range(ids.shape[0] - 1, -1, -1):
        for column in range(ids.shape[1] - 1, -1, -1):
            if ids[row, column]:
                index = ids[row, column] - 1
                firsts[index, 0], firsts[index, 1] = row, column
                peaks[index] = max(peaks[index], field[row, column])
    corners, owners = [], []
    for index, (top, left) in enumerate(firsts):
        row, column, side = top, left, 0  # a pixel of the nucleus, and the side of it that faces out
        while True:
            (down, across), (ahead_down, ahead_across) = _STEPS[side], _STEPS[(side + 1) % 4]
            inside = max(field[row, column], 0.55)
            outside = 0.0 if ids[row + down, column + across] else min(field[row + down, column + across], 0.45)
            reach = (inside - 0.5) / (inside - outside)
            corners.append((column - 0.5 + reach * across, row - 0.5 + reach * down))
            owners.append(index)
            if ids[row + ahead_down + down, column + ahead_across + across] == index + 1:
                row, column, side = row + ahead_down + down, column + ahead_across + across, (side + 3) % 4
            elif ids[row + ahead_down, column + ahead_across] == index + 1:
                row, column = row + ahead_down, column + ahead_across
            else:
                side = (side + 1) % 4
            if row == top and column == left and side == 0:
                break
    return np.array(corners), np.array(owners), peaks
