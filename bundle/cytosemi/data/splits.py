"""Cutting validation data out of the labelled rows."""

from collections.abc import Sequence

import numpy as np


def hold_out(groups: Sequence[str], classes_present: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Choose whole groups for validation: about `share` of each class, and never most of one.

    Rows are split singly only if no group can be spared.

    Args:
        groups: The group of each labelled row.
        classes_present: (rows, classes), true where a row shows a class.
        share: The part to hold out.
        seed: Breaks ties.

    Returns:
        True for each row held out. There is none if every row is some class's only example.
    """
    held = _hold_out_groups(np.unique(groups, return_inverse=True)[1], classes_present, share, seed)
    return held if held.any() else _hold_out_groups(np.arange(len(groups)), classes_present, share, seed)


def _hold_out_groups(group_of_row: np.ndarray, classes_present: np.ndarray, share: float, seed: int) -> np.ndarray:
    counts = np.zeros((group_of_row.max() + 1, classes_present.shape[1]))
    np.add.at(counts, group_of_row, classes_present)
    totals = np.maximum(counts.sum(0), 1)
    taken = np.zeros_like(totals)
    chosen: list[int] = []
    for group in np.random.default_rng(seed).permutation(len(counts)):
        before, after = taken / totals, (taken + counts[group]) / totals
        comes_closer = np.square(after - share).sum() < np.square(before - share).sum()
        if after.max() <= 0.5 and (comes_closer or not chosen):
            taken += counts[group]
            chosen.append(group)
    return np.isin(group_of_row, chosen)
