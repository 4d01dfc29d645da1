import numpy as np
import pytest

from cytosemi.reports import metrics
from cytosemi.reports.page import render_page
from cytosemi.reports.scoreboard import Scoreboard

TRUTH = np.array([[0, 0, 0, 1], [1, 1, 255, 255]], np.uint8)
PREDICTION = np.array([[0, 0, 1, 1], [1, 1, 0, 1]], np.uint8)


def test_scores_match_worked_values_and_skip_ignored_pixels():
    confusion = metrics.confusion_matrix(TRUTH, PREDICTION, 3)
    assert confusion.tolist() == [[2, 1, 0], [0, 3, 0], [0, 0, 0]]
    np.testing.assert_allclose(metrics.iou(confusion), [2 / 3, 3 / 4, np.nan])
    np.testing.assert_allclose(metrics.dice(confusion), [4 / 5, 6 / 7, np.nan])
    np.testing.assert_allclose(metrics.recall(confusion), [2 / 3, 1, np.nan])
    np.testing.assert_allclose(metrics.precision(confusion), [1, 3 / 4, 0])
    assert metrics.mean_iou(confusion) == pytest.approx(17 / 24)


def test_masks_of_other_shapes_are_refused():
    with pytest.raises(ValueError, match=r"shape \(2, 4\).*\(4, 2\)"):
        metrics.confusion_matrix(TRUTH, PREDICTION.T, 2)


def test_the_scoreboard_pools_pixels_and_keeps_only_the_extremes():
    board, truth = Scoreboard(["background", "nucleus"], pictures=1), np.ones((1, 10), np.uint8)
    for hits in (5, 9, 1, 7):
        board.add(f"{hits} hits", np.zeros((3, 1, 10), np.uint8), truth, (np.arange(10) < hits)[None].astype(np.uint8))
    summary = board.summary()
    assert summary["classes"]["nucleus"]["iou"] == pytest.approx(22 / 40)
    assert [[image["name"] for image in summary[end]] for end in ("best", "worst")] == [["9 hits"], ["1 hits"]]


def test_names_stay_text_in_a_page():
    board = Scoreboard(["background", "<script>class</script>"])
    board.add('"><img src=x>', np.zeros((3, 2, 4), np.uint8), TRUTH, PREDICTION)
    page = render_page("segmentation_evaluation.html", scores=board.summary(), notes=[])
    assert "&lt;script&gt;class" in page
    assert "<script>" not in page and "<img src=x>" not in page
