import numpy as np
import pytest

from cytosemi.ru3s.reliability import choose_reliable, reliability


def test_reliability_is_the_mean_agreement_with_the_last_snapshot():
    first, second, last = np.array([[0, 0, 0, 0], [0, 1, 1, 1], [0, 0, 1, 1]], np.uint8)
    # first: IoUs 2/4 and 0/2; second: 1/2 and 2/3
    assert reliability([first, second, last], 2) == pytest.approx((1 / 4 + 7 / 12) / 2)


def test_a_class_that_no_snapshot_finds_does_not_count():
    mask = np.array([0, 1], np.uint8)
    assert reliability([mask, mask], 5) == 1


def test_the_top_share_is_reliable_best_first():
    assert choose_reliable(np.array([0.2, 0.9, 0.5, 0.7]), np.zeros(4, bool), 0.5).tolist() == [1, 3]


def test_blank_images_do_not_crowd_out_the_others():
    scores, is_blank = np.array([0.6, 0.8, 0.4, 0.7] + [1.0] * 20), np.arange(24) >= 4
    assert choose_reliable(scores, is_blank, 0.5).tolist() == [1, 3, 4, 5]
