"""The vote: which unlabelled cells get a label in a round. Probabilities are (cells, members, classes)."""

import numpy as np

UNDECIDED = -1


def first_filter(probabilities: np.ndarray, threshold: float = 0.99) -> np.ndarray:
    """The class of which some member is surer than `threshold`; UNDECIDED if none is, or if sure members disagree."""
    sure = (probabilities > threshold).any(1)
    return np.where(sure.sum(1) == 1, sure.argmax(1), UNDECIDED)


def member_weights(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """wᵢ = accuracyᵢ / Σ accuracy, on validation cells; equal weights if there are none, or none is right."""
    hits = (probabilities.argmax(2) == labels[:, None]).sum(0)
    return hits / hits.sum() if hits.any() else np.full(len(hits), 1 / len(hits))


def fuse(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σ wᵢ pᵢ over members: (cells, classes)."""
    return np.einsum("nmc,m->nc", probabilities, weights)


def second_filter(fused: np.ndarray, threshold: float) -> np.ndarray:
    """The likeliest class where its fused probability passes `threshold`; UNDECIDED elsewhere."""
    return np.where(fused.max(1) > threshold, fused.argmax(1), UNDECIDED)


def vote(probabilities: np.ndarray, weights: np.ndarray, threshold: float, upper_threshold: float = 0.99) -> np.ndarray:
    """Both filters: the second judges what the first leaves. A class a cell, or UNDECIDED."""
    first = first_filter(probabilities, upper_threshold)
    return np.where(first != UNDECIDED, first, second_filter(fuse(probabilities, weights), threshold))


def falling_threshold(votes_held: int, start: float = 0.9, step: float = 0.1, floor: float = 0.5) -> float:
    """The second filter's threshold after `votes_held` earlier votes: max(start − step · votes_held, floor)."""
    return max(start - step * votes_held, floor)


def should_stop(cells_left: int, pool_size: int, share: float = 0.1) -> bool:
    """Whether voting is over: no cell is left undecided, or under `share` of the pool that the run began with."""
    return cells_left == 0 or cells_left / pool_size < share
