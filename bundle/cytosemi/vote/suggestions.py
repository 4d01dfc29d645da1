"""Which cells a person should label next."""

import numpy as np

from cytosemi.training.label_next import pick_varied


def suggest(fused: np.ndarray, features: np.ndarray, class_counts: np.ndarray, count: int) -> np.ndarray:
    """Positions of up to `count` cells that are uncertain, varied, and likely of rare classes; the best first.

    A cell's worth, for `pick_varied`, is doubt × rarity:

        doubt = 1 − (p₁ − p₂), from the two highest probabilities;
        rarity = Σ p(c) / √(1 + n(c)), where n counts the labels so far and those expected from earlier picks.

    Args:
        fused: (cells, classes) probabilities of the unlabelled cells.
        features: (cells, any) description of their looks, such as `density_features`.
        class_counts: true labels by class.
        count: how many to suggest.
    """
    if not len(fused):
        return np.zeros(0, np.int64)
    ranked = np.sort(fused, axis=1)
    doubt = 1 - (ranked[:, -1] - ranked[:, -2])

    def worth(picks: list[int]) -> np.ndarray:
        return doubt * (fused @ (1 + class_counts + fused[picks].sum(0)) ** -0.5)

    return np.array(pick_varied(worth, features, len(fused), count), np.int64)
