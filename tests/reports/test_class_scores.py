import numpy as np
import pytest

from cytosemi.reports.class_scores import class_figures, worst_mistakes

TRUTH = np.array([0, 0, 0, 1])
PROBABILITIES = np.array([[0.95, 0.05, 0], [0.65, 0.35, 0], [0.35, 0.65, 0], [0.05, 0.95, 0]])


def test_figures_match_worked_values():
    figures = class_figures("abc", TRUTH, PROBABILITIES)
    assert figures["accuracy"] == 0.75
    assert figures["macro_precision"] == pytest.approx((1 + 1 / 2) / 2)
    assert figures["macro_f1"] == pytest.approx((4 / 5 + 2 / 3) / 2)
    assert figures["calibration_error"] == pytest.approx((0.05 + 0.15) / 2)
    assert [row["recall"] for row in figures["classes"].values()] == [pytest.approx(2 / 3), 1, None]


def test_the_most_confident_mistakes_come_first():
    assert worst_mistakes(np.array([0, 1, 0, 0]), PROBABILITIES).tolist() == [3, 1, 2]
