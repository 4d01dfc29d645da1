"""Which cells are too poor to learn from, and the limits that flag such cells at prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import median_abs_deviation

from cytosemi.errors import InputError
from cytosemi.quality.deblur import deblur
from cytosemi.quality.measures import clarity, evenness

RULES = ("outliers", "paper", "off")
_OUTLIER_DEVIATIONS = 4.0
# In a very uniform set, four deviations is still a good image: an outlier must also be far off in plain terms.
_OUTLIER_CLARITY_SHARE, _OUTLIER_EVENNESS_SHARE = 0.25, 0.5


@dataclass(frozen=True)
class QualityLimits:
    """The lowest acceptable scores. `dataclasses.asdict` gives JSON, and `QualityLimits(**that)` reads it back."""

    min_clarity: float = 0.0
    min_evenness: float = 0.0

    def fault(self, clarity: Any, evenness: Any) -> Any:
        """What is wrong with a cell of these scores: 'blurred', 'unevenly lit', or ''. Of arrays, a list."""
        otherwise = np.where(evenness < self.min_evenness, "unevenly lit", "")
        return np.where(clarity < self.min_clarity, "blurred", otherwise).tolist()


@dataclass(frozen=True)
class Screening:
    """The outcome of `screen`. Keys are positions in the screened sequence."""

    limits: QualityLimits
    dropped: dict[int, str]  # the fault of each cell to leave out
    restored: dict[int, np.ndarray]  # deblurred images, to use in place of the originals
    clarity: np.ndarray  # of every original image
    evenness: np.ndarray


def outlier_limits(clarities: np.ndarray, evennesses: np.ndarray) -> QualityLimits:
    """Four robust deviations under the median; clarity, whose spread is multiplicative, on a log scale."""
    clarity_fence = np.expm1(_lower_fence(np.log1p(clarities)))
    return QualityLimits(
        float(np.clip(clarity_fence, 0, _OUTLIER_CLARITY_SHARE * np.median(clarities))),
        float(np.clip(_lower_fence(evennesses), 0, _OUTLIER_EVENNESS_SHARE * np.median(evennesses))),
    )


def screen(images: Sequence[np.ndarray], labels: np.ndarray | None = None, rule: str = "outliers") -> Screening:
    """Find the (3, H, W) uint8 images to leave out of training.

    Args:
        images: read one at a time, so the sequence may load them lazily.
        labels: class indices, negative where unlabelled. A class that would lose all its labels keeps its clearest.
        rule: 'outliers' drops what falls under `outlier_limits`. 'paper' deblurs every image under the mean clarity,
            and drops it unless it then reaches that mean. 'off' only measures.
    """
    if rule not in RULES:
        raise InputError(f"Unknown quality rule '{rule}'. Choose one of: {', '.join(RULES)}.")
    scores = np.array([(clarity(image), evenness(image)) for image in images]).reshape(-1, 2)
    clarities, evennesses = scores.T
    if rule == "off" or not len(scores):
        limits = QualityLimits()
    elif rule == "paper":
        # Rounding can lift the mean of equal scores over all of them.
        limits = QualityLimits(min_clarity=float(min(clarities.mean(), clarities.max())))
    else:
        limits = outlier_limits(clarities, evennesses)

    dropped = {index: fault for index, score in enumerate(scores) if (fault := limits.fault(*score))}
    restored = {}
    if rule == "paper":
        for index in list(dropped):
            sharpened = deblur(images[index])
            if clarity(sharpened) >= limits.min_clarity:
                restored[index] = sharpened
                del dropped[index]
    if labels is not None:
        for label in np.unique(labels[labels >= 0]):
            cells = np.flatnonzero(labels == label)
            if all(cell in dropped for cell in cells):
                del dropped[cells[clarities[cells].argmax()]]
    return Screening(limits, dropped, restored, clarities, evennesses)


def _lower_fence(values: np.ndarray) -> float:
    return float(np.median(values) - _OUTLIER_DEVIATIONS * median_abs_deviation(values, scale="normal"))
