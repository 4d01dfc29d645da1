"""How often each cell of a round is shown."""

import numpy as np


def sampling_weights(
    labels: np.ndarray, is_true: np.ndarray, balance: float = 0.5, true_share: float = 0.5
) -> np.ndarray:
    """The probability of drawing each cell: ∝ n^−balance, where n counts its class among cells of its kind.

    This replicates rare classes without copying them. True labels and pseudo-labels are weighed apart, so that a large
    pool cannot drown the few labels that are certain.

    Args:
        labels: (cells,) class indices, true and pseudo.
        is_true: (cells,) whether a person gave the label.
        balance: 0 leaves the class mix as it is; 1 makes all classes equally frequent, which overfits the rarest.
        true_share: the least share of the draws that goes to true labels.
    """
    share = max(true_share, float(is_true.mean()))
    weights = np.zeros(len(labels))
    for kind, kind_share in ((is_true, share), (~is_true, 1 - share)):
        rarity = np.bincount(labels[kind])[labels[kind]] ** -float(balance)
        weights[kind] = kind_share * rarity / rarity.sum()
    return weights / weights.sum()


def draw_cells(weights: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """`count` positions in random order, each as often as its weight asks, to within one (systematic sampling)."""
    points = (np.arange(count) + random.random()) / count
    return random.permutation(np.searchsorted(np.cumsum(weights)[:-1], points, side="right"))
