"""Choose the CRF's settings on validation data, where "off" is a candidate and gentle settings win any doubt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from cytosemi.crf.dense import dense_crf
from cytosemi.crf.settings import CrfSettings
from cytosemi.errors import InputError
from cytosemi.reports.metrics import confusion_matrix, mean_iou

Case = tuple[np.ndarray, np.ndarray, np.ndarray]

_CLEAR_GAIN = 0.01  # in mean IoU, from 0 to 1; on a few images, less is often chance
_MOST_CASES = 64
_MOST_PROBABILITIES = 4_000_000  # pixels × classes, which is what the time grows with

# The usual one, and then others from gentle to strong. The two spatial sigmas are in object diameters.
_CANDIDATES = [
    # Gaussian σ, its weight, bilateral σ, colour σ, its weight
    (0.05, 1.0, 0.5, 6.0, 2.0),
    (0.05, 1.0, 0.5, 13.0, 0.0),
    (0.05, 0.0, 0.25, 13.0, 1.0),
    (0.05, 1.0, 0.25, 13.0, 2.0),
    (0.05, 1.0, 1.0, 20.0, 2.0),
    (0.1, 3.0, 0.5, 13.0, 0.0),
    (0.05, 2.0, 0.5, 13.0, 4.0),
    (0.05, 2.0, 1.0, 6.0, 5.0),
]
_SMALLEST_GAUSSIAN_SIGMA = 1.0  # a narrower kernel hardly reaches the next pixel
_BILATERAL_SIGMA_RANGE = (3.0, 80.0)  # narrower ones swell the lattice, and wider ones the halo of every tile


@dataclass(frozen=True)
class CrfFit:
    """The chosen settings, and the pooled mean IoU (0 to 1) of every candidate, "off" first. None means off."""

    settings: CrfSettings | None
    trials: list[tuple[CrfSettings | None, float]]


def fit_crf(cases: Sequence[Case], object_diameter: float) -> CrfFit:
    """Take the usual settings if they beat no CRF at all, unless another candidate is clearly better than both.

    A gain is clear if it reaches 1 point of mean IoU, and half of that is left without any one case.
    A lone case counts as four, one a quadrant.

    Args:
        cases: (3, H, W) uint8 images, each with (C, H, W) probabilities and (H, W) true classes, 255 for ignore.
        object_diameter: the typical nucleus diameter, in pixels of these images.
    """
    _check_arguments(cases, object_diameter)
    sample = _limit_work(cases)
    candidates = candidate_settings(object_diameter)
    confusions = {settings: _confusions(sample, settings) for settings in (None, *candidates)}
    scores = {settings: mean_iou(parts.sum(0)) for settings, parts in confusions.items()}
    safe = candidates[0] if scores[candidates[0]] > scores[None] else None
    winners = [settings for settings in candidates if _gains_clearly(confusions[settings], confusions[safe])]
    return CrfFit(max(winners, key=scores.__getitem__, default=safe), list(scores.items()))


def candidate_settings(object_diameter: float) -> list[CrfSettings]:
    """Settings scaled to the objects, the usual ones first."""
    return [
        CrfSettings(
            gaussian_sigma=round(float(max(gaussian_reach * object_diameter, _SMALLEST_GAUSSIAN_SIGMA)), 1),
            gaussian_weight=gaussian_weight,
            bilateral_sigma=round(float(np.clip(bilateral_reach * object_diameter, *_BILATERAL_SIGMA_RANGE)), 1),
            color_sigma=color_sigma,
            bilateral_weight=bilateral_weight,
        )
        for gaussian_reach, gaussian_weight, bilateral_reach, color_sigma, bilateral_weight in _CANDIDATES
    ]


def _check_arguments(cases: Sequence[Case], object_diameter: float) -> None:
    if not cases:
        raise InputError("Fitting the CRF needs at least one validation image with a mask.")
    if not 0 < object_diameter < math.inf:
        raise InputError(f"Fitting the CRF needs an object diameter above 0, not {object_diameter}.")
    class_count = len(cases[0][1])
    for index, (image, probabilities, truth) in enumerate(cases):
        if image.shape != (3, *truth.shape) or probabilities.shape != (class_count, *truth.shape):
            raise InputError(
                f"Case {index} needs the shapes (3, H, W), ({class_count}, H, W) and (H, W), "
                f"not {image.shape}, {probabilities.shape} and {truth.shape}."
            )


def _limit_work(cases: Sequence[Case]) -> list[Case]:
    """All the cases if they are small enough; else evenly spaced ones, each cropped to an equal share of the pixels."""
    pixel_budget = _MOST_PROBABILITIES // len(cases[0][1])
    if sum(truth.size for _, _, truth in cases) <= pixel_budget:
        return list(cases)
    count = min(len(cases), _MOST_CASES)
    return [_crop_to_objects(cases[index * len(cases) // count], pixel_budget // count) for index in range(count)]


def _crop_to_objects(case: Case, pixels: int) -> Case:
    """Of a grid of windows with at most `pixels` each, the one with the most true foreground."""
    image, probabilities, truth = case
    height, width = truth.shape
    crop_height = min(height, max(math.isqrt(pixels), pixels // width))
    crop_width = min(width, pixels // crop_height)
    windows = product(_covering_slices(height, crop_height), _covering_slices(width, crop_width))
    rows, columns = max(windows, key=lambda at: np.count_nonzero((truth[at] > 0) & (truth[at] < len(probabilities))))
    return image[:, rows, columns], probabilities[:, rows, columns], truth[rows, columns]


def _covering_slices(length: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in [*range(0, length - size, size), length - size]]


def _confusions(cases: list[Case], settings: CrfSettings | None) -> np.ndarray:
    """(parts, C, C): a confusion matrix for each case, or for each quadrant of a lone case."""
    parts = []
    for image, probabilities, truth in cases:
        prediction = (probabilities if settings is None else dense_crf(image, probabilities, settings)).argmax(0)
        pairs = (
            zip(_quadrants(truth), _quadrants(prediction), strict=True) if len(cases) == 1 else [(truth, prediction)]
        )
        parts += [confusion_matrix(actual, predicted, len(probabilities)) for actual, predicted in pairs]
    return np.stack(parts)


def _quadrants(mask: np.ndarray) -> list[np.ndarray]:
    return [quadrant for half in np.array_split(mask, 2) for quadrant in np.array_split(half, 2, axis=1)]


def _gains_clearly(challenger: np.ndarray, holder: np.ndarray) -> bool:
    """Compare two stacks of confusion matrices. With nothing left to count the gain is NaN, which is not clear."""
    after, before = challenger.sum(0), holder.sum(0)
    return mean_iou(after) - mean_iou(before) >= _CLEAR_GAIN and all(
        mean_iou(after - part_after) - mean_iou(before - part_before) >= _CLEAR_GAIN / 2
        for part_after, part_before in zip(challenger, holder, strict=True)
    )
