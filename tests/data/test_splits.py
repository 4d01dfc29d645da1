import numpy as np
import pytest

from cytosemi.data.splits import hold_out


@pytest.mark.parametrize("seed", range(5))
def test_whole_groups_are_held_out_in_proportion(seed):
    groups, labels = np.arange(200) // 4, np.arange(200) // 4 % 2
    held = hold_out(groups.astype(str), np.eye(2)[labels], 0.2, seed)
    assert not set(groups[held]) & set(groups[~held])
    assert np.bincount(labels[held]).tolist() == [20, 20]


@pytest.mark.parametrize("seed", range(5))
def test_a_class_with_one_example_stays_in_training(seed):
    held = hold_out(list("abcdef"), np.eye(2)[[0, 0, 0, 0, 0, 1]], 0.2, seed)
    assert held.sum() == 1 and not held[5]


def test_a_single_group_is_split_by_row():
    assert hold_out(["slide"] * 10, np.ones((10, 1)), 0.2, 0).sum() == 2


def test_a_lone_row_is_kept():
    assert not hold_out(["a"], np.ones((1, 2)), 0.2, 0).any()
