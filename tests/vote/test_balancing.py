import numpy as np
import pytest

from cytosemi.vote.balancing import ideal_count, prune, replicate


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("counts", "ideal"), [([600, 70, 50, 30, 1], 50), ([100, 7, 1], 7), ([90, 10], 50), ([90, 0, 10], 50)]
)
def test_the_ideal_count_leaves_out_the_extremes(counts, ideal):
    assert ideal_count(np.array(counts)) == ideal


def two_kinds(count):
    """Cells that are exact copies of one of two."""
    return np.eye(2)[np.arange(count) % 2]


def test_a_redundant_rich_class_falls_to_the_ideal_and_a_rare_one_is_left_alone(random):
    labels = np.repeat([0, 1], [200, 10])
    pruned = prune(labels, np.zeros(210, bool), two_kinds(210), 40, random)
    assert np.bincount(labels[~pruned]).tolist() == [40, 10]


def test_a_true_label_is_never_pruned(random):
    is_true = np.arange(200) < 120
    pruned = prune(np.zeros(200, int), is_true, two_kinds(200), 40, random)
    assert not pruned[is_true].any()
    assert pruned[~is_true].all()


def test_cells_that_differ_only_once_centred_are_kept(random):
    assert not prune(np.zeros(20, int), np.zeros(20, bool), 100 + np.eye(20), 5, random).any()


def test_rare_classes_are_filled_with_even_copies_of_true_labels_only(random):
    labels = np.array([0] * 9 + [1, 1, 1, 2])
    is_true = np.array([True] * 9 + [True, True, False, True])
    copies = replicate(labels, is_true, 7, random)
    assert np.bincount(copies).tolist() == [0] * 9 + [2, 2, 0, 6]


def test_balanced_classes_need_no_copy(random):
    assert replicate(np.array([0, 1]), np.array([True, True]), 1, random).tolist() == []
