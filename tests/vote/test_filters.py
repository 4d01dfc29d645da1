import numpy as np
import pytest

from cytosemi.vote.filters import (
    UNDECIDED,
    falling_threshold,
    first_filter,
    fuse,
    member_weights,
    second_filter,
    should_stop,
    vote,
)

PROBABILITIES = np.array(
    [
        [[0.2, 0.8], [0.995, 0.005]],  # one member is sure
        [[0.005, 0.995], [0.995, 0.005]],  # two are sure, and disagree
        [[0.04, 0.96], [0.2, 0.8]],  # none is sure, but they agree
    ]
)
WEIGHTS = np.array([0.75, 0.25])


def test_the_first_filter_needs_a_sure_member_and_no_sure_rival():
    assert first_filter(PROBABILITIES).tolist() == [0, UNDECIDED, UNDECIDED]


def test_weights_are_validation_accuracies_that_sum_to_one():
    assert member_weights(PROBABILITIES, np.array([1, 1, 1])) == pytest.approx(WEIGHTS)


def test_weights_are_equal_without_evidence():
    assert member_weights(PROBABILITIES[:0], np.zeros(0, int)).tolist() == [0.5, 0.5]
    assert member_weights(PROBABILITIES[2:], np.array([0])).tolist() == [0.5, 0.5]


def test_fusion_is_the_weighted_sum():
    assert fuse(PROBABILITIES, WEIGHTS)[:, 1] == pytest.approx([0.60125, 0.7475, 0.92])


def test_the_second_filter_accepts_only_above_its_threshold():
    assert second_filter(np.array([[0.1, 0.9], [0.8, 0.2], [0.5, 0.5]]), 0.8).tolist() == [1, UNDECIDED, UNDECIDED]


def test_the_first_filter_wins_and_the_second_judges_the_rest():
    assert vote(PROBABILITIES, WEIGHTS, 0.9).tolist() == [0, UNDECIDED, 1]
    assert vote(PROBABILITIES, WEIGHTS, 0.5).tolist() == [0, 1, 1]


def test_a_vote_may_accept_nothing_or_have_no_pool():
    assert vote(np.full((2, 2, 2), 0.5), WEIGHTS, 0.5).tolist() == [UNDECIDED, UNDECIDED]
    assert vote(PROBABILITIES[:0], WEIGHTS, 0.5).shape == (0,)


def test_the_threshold_falls_to_its_floor():
    assert [falling_threshold(held) for held in range(6)] == pytest.approx([0.9, 0.8, 0.7, 0.6, 0.5, 0.5])


@pytest.mark.parametrize(("left", "pool", "stops"), [(3, 30, False), (2, 30, True), (0, 0, True)])
def test_voting_stops_under_a_tenth_of_the_pool(left, pool, stops):
    assert should_stop(left, pool) is stops
