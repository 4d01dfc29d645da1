import numpy as np
import pytest

from cytosemi.vote.sampling import draw_cells, sampling_weights


def test_a_class_is_drawn_as_the_root_of_its_count():
    labels = np.array([0] * 9 + [1])
    assert np.bincount(labels, sampling_weights(labels, np.ones(10, bool))) == pytest.approx([0.75, 0.25])


def test_a_large_pool_does_not_drown_the_true_labels():
    assert sampling_weights(np.zeros(100, int), np.arange(100) < 2)[:2] == pytest.approx([0.25, 0.25])


def test_a_few_pseudo_labels_are_not_blown_up():
    assert sampling_weights(np.zeros(10, int), np.arange(10) < 9) == pytest.approx(np.full(10, 0.1))


def test_without_balance_or_share_all_cells_are_alike():
    weights = sampling_weights(np.array([0, 1, 0, 0, 1]), np.arange(5) < 2, balance=0, true_share=0)
    assert weights == pytest.approx(np.full(5, 0.2))


def test_draws_match_the_weights_and_are_shuffled():
    drawn = draw_cells(np.array([0.5, 0, 0.3, 0.2]), 100, np.random.default_rng(0))
    assert np.bincount(drawn).tolist() == [50, 0, 30, 20]
    assert (np.diff(drawn) < 0).any()
