"""Even out the classes before a round: thin the rich ones, and repeat the true labels of the rare ones."""

import numpy as np

_PRUNING_PASSES = 30


def ideal_count(class_counts: np.ndarray) -> int:
    """The mean class count without the largest and the smallest; the plain mean for two classes.

    Classes with no cell do not count.
    """
    counts = np.sort(class_counts[class_counts > 0])
    return round(float((counts[1:-1] if len(counts) > 2 else counts).mean()))


def prune(
    labels: np.ndarray,
    is_true: np.ndarray,
    features: np.ndarray,
    ideal: int,
    random: np.random.Generator,
    similarity: float = 0.9,
) -> np.ndarray:
    """Mark the redundant pseudo-labelled cells of rich classes, which return to the pool. A true label never does.

    A class's cells are paired at random. A pair is alike if the cosine of their class-centred features passes
    `similarity`; then one of the two goes. Passes repeat until the class is down to `ideal`, or 30 are done: a
    varied class stays larger than the ideal.

    Args:
        labels: (cells,) class indices, true and pseudo.
        is_true: (cells,) whether a person gave the label.
        features: (cells, any), from `density_features`.
    """
    pruned = np.zeros(len(labels), bool)
    for label in np.flatnonzero(np.bincount(labels) > ideal):
        cells = np.flatnonzero(labels == label)
        directions = features[cells] - features[cells].mean(0, dtype=np.float64)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-12
        for _ in range(_PRUNING_PASSES):
            left = random.permutation(np.flatnonzero(~pruned[cells]))
            if len(left) <= ideal:
                break
            first, second = left[: len(left) // 2 * 2].reshape(2, -1)
            alike = (directions[first] * directions[second]).sum(1) > similarity
            redundant = cells[np.where(is_true[cells[second]], first, second)[alike]]
            pruned[redundant[~is_true[redundant]][: len(left) - ideal]] = True
    return pruned


def replicate(labels: np.ndarray, is_true: np.ndarray, ideal: int, random: np.random.Generator) -> np.ndarray:
    """Positions of the cells to copy so that each rare class reaches `ideal`: its true labels, in turn."""
    copies = [np.zeros(0, np.int64)]
    for label in np.unique(labels[is_true]):
        missing = ideal - np.count_nonzero(labels == label)
        if missing > 0:
            copies.append(np.resize(random.permutation(np.flatnonzero(is_true & (labels == label))), missing))
    return np.concatenate(copies)
