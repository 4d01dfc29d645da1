import numpy as np

from cytosemi.vote.suggestions import suggest

EVEN = np.array([10, 10])


def test_uncertain_cells_come_first():
    fused = np.array([[0.99, 0.01], [0.5, 0.5], [0.8, 0.2]])
    assert suggest(fused, np.eye(3), EVEN, 3).tolist() == [1, 2, 0]


def test_a_likely_rare_cell_beats_an_equally_uncertain_common_one():
    fused = np.array([[0.7, 0.3], [0.3, 0.7]])
    assert suggest(fused, np.eye(2), np.array([500, 1]), 1).tolist() == [1]


def test_the_twin_of_a_suggested_cell_waits():
    fused = np.array([[0.5, 0.5], [0.5, 0.5], [0.7, 0.3]])
    assert suggest(fused, np.array([[1.0], [1.0], [5.0]]), EVEN, 2).tolist() == [0, 2]


def test_identical_sure_cells_are_each_suggested_once():
    assert suggest(np.tile([1.0, 0.0], (3, 1)), np.ones((3, 2)), EVEN, 10).tolist() == [0, 1, 2]


def test_an_empty_pool_gives_no_suggestion():
    assert suggest(np.zeros((0, 2)), np.zeros((0, 15)), EVEN, 5).tolist() == []
