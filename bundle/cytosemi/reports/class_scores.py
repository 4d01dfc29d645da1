"""Classification scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cytosemi.reports import metrics
from cytosemi.reports.metrics import plain

_CALIBRATION_BINS = 10


def class_figures(class_names: Sequence[str], truth: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
    """The scores, from 0 to 1, of (cells, classes) probabilities. Macro means cover the classes with a true cell."""
    confusion = metrics.confusion_matrix(truth, probabilities.argmax(1), len(class_names))
    precision, recall, f1 = metrics.precision(confusion), metrics.recall(confusion), metrics.dice(confusion)
    counts = confusion.sum(1)
    return {
        "cells": len(truth),
        "accuracy": float(confusion.trace() / len(truth)),
        "macro_precision": float(precision[counts > 0].mean()),
        "macro_f1": float(f1[counts > 0].mean()),
        "calibration_error": calibration_error(probabilities.max(1), probabilities.argmax(1) == truth),
        "classes": {
            name: {
                "recall": plain(recall[i]),
                "precision": plain(precision[i]),
                "f1": plain(f1[i]),
                "cells": int(counts[i]),
            }
            for i, name in enumerate(class_names)
        },
        "confusion": confusion.tolist(),
    }


def calibration_error(confidences: np.ndarray, is_right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten equal bands of confidence."""
    bands = np.minimum(confidences * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bands, confidences - is_right)).sum() / len(confidences))


def worst_mistakes(truth: np.ndarray, probabilities: np.ndarray, count: int = 24) -> np.ndarray:
    """The positions of the misclassified cells, the most confident first."""
    wrong = np.flatnonzero(probabilities.argmax(1) != truth)
    return wrong[np.argsort(-probabilities[wrong].max(1), kind="stable")][:count]
