"""Make the members' probabilities mean what they say. Logits are (cells, members, classes)."""

import numpy as np
from scipy.special import softmax

from cytosemi.vote.filters import fuse

_LOG_TEMPERATURES = np.linspace(-1.5, 1.5, 61)
_ALIGNMENT_PASSES = 20
_LARGEST_MIX_GAP = 0.2  # a fair sample's gap measured up to 0.11; labels picked evenly from a skewed pool gave 0.5
_TINY = 1e-12


def member_probabilities(logits: np.ndarray, temperature: float = 1.0) -> np.ndarray:
    """softmax(logits / T) of each member."""
    return softmax(logits.astype(np.float64) / temperature, axis=-1)


def fit_temperature(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """T = argmin −Σ ln p_T(true class) + (ln T)² over held-out cells, where p_T is the fused probability.

    The second term is a prior on T = 1. Without it, a few cells that all happen to be right would drive T to 0.
    """

    def cost(log_temperature: float) -> float:
        fused = fuse(member_probabilities(logits, np.exp(log_temperature)), weights)
        return -np.log(fused[np.arange(len(labels)), labels] + _TINY).sum() + log_temperature**2

    return float(np.exp(min(_LOG_TEMPERATURES, key=cost)))


def align_to_class_mix(probabilities: np.ndarray, weights: np.ndarray, class_counts: np.ndarray) -> np.ndarray:
    """Rescale a pool's member probabilities, pᵢ(c) ∝ s(c) pᵢ(c), so that their fused mean is the given class mix.

    Self-training feeds on its own bias: a class that is predicted too often gets more labels, and is then predicted
    more often still. This holds each class to its share of the true labels.

    That is right only if the labels are a fair sample of the pool, and a lab may well label as many cells of each
    class. So nothing is changed when the predicted mix is far from the given one: ½ Σ |difference| over 0.2.
    """
    wanted = class_counts / class_counts.sum()
    if not len(probabilities) or np.abs(fuse(probabilities, weights).mean(0) - wanted).sum() / 2 > _LARGEST_MIX_GAP:
        return probabilities
    aligned = probabilities + _TINY
    for _ in range(_ALIGNMENT_PASSES):
        aligned = aligned * wanted / (fuse(aligned, weights).mean(0) + _TINY)
        aligned /= aligned.sum(-1, keepdims=True)
    return aligned
