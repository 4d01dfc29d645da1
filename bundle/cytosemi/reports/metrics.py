"""Scores, all derived from one confusion matrix so that pixels and cells pool exactly."""

import numpy as np

_CHUNK = 1 << 22


def confusion_matrix(truth: np.ndarray, prediction: np.ndarray, class_count: int) -> np.ndarray:
    """Count (true class, predicted class) pairs. Truth that is no class, such as the ignore value, is skipped."""
    if truth.shape != prediction.shape:
        raise ValueError(f"truth has shape {truth.shape}, but the prediction has {prediction.shape}")
    truth, prediction = truth.ravel(), prediction.ravel()
    counts = np.zeros(class_count**2, np.int64)
    for start in range(0, truth.size, _CHUNK):  # bincount widens to 64 bits, which a whole large image cannot afford
        actual, predicted = truth[start : start + _CHUNK], prediction[start : start + _CHUNK]
        known = actual < class_count
        counts += np.bincount(actual[known].astype(np.int64) * class_count + predicted[known], minlength=counts.size)
    return counts.reshape(class_count, class_count)


def iou(confusion: np.ndarray) -> np.ndarray:
    """TP / (TP + FP + FN) by class; NaN for a class that is neither true nor predicted."""
    return _ratio(confusion.diagonal(), confusion.sum(0) + confusion.sum(1) - confusion.diagonal())


def dice(confusion: np.ndarray) -> np.ndarray:
    """2 TP / (2 TP + FP + FN) by class, which is also F1; NaN for a class that is neither true nor predicted."""
    return _ratio(2 * confusion.diagonal(), confusion.sum(0) + confusion.sum(1))


def recall(confusion: np.ndarray) -> np.ndarray:
    """TP / (TP + FN) by class; NaN for a class with no true member."""
    return _ratio(confusion.diagonal(), confusion.sum(1))


def precision(confusion: np.ndarray) -> np.ndarray:
    """TP / (TP + FP) by class; 0 for a class that is never predicted."""
    return confusion.diagonal() / np.maximum(confusion.sum(0), 1)


def mean_iou(confusion: np.ndarray) -> float:
    """Mean IoU over the classes that are true or predicted somewhere; NaN if nothing was counted."""
    return float(np.nanmean(iou(confusion))) if confusion.any() else float("nan")


def plain(value: float) -> float | None:
    """A score as JSON can hold it."""
    return None if np.isnan(value) else float(value)


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.full(len(numerator), np.nan), where=denominator > 0)
