"""Which cells a person should label next."""

import numpy as np


def suggest(fused: np.ndarray, features: np.ndarray, class_counts: np.ndarray, count: int) -> np.ndarray:
    """Positions of up to `count` cells that are uncertain, varied, and likely of rare classes; the best first.

    Each pick maximises doubt × rarity × novelty:

        doubt = 1 − (p₁ − p₂), from the two highest probabilities;
        rarity = Σ p(c) / √(1 + n(c)), where n counts the labels so far and those expected from earlier picks;
        novelty = 1 − exp(−d² / s²), where d is the distance to the nearest earlier pick in standardised features,
            and s² is the features' total variance.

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
    spread = features.std(0)
    standardised = features[:, spread > 0] / spread[spread > 0]
    expected_counts = class_counts.astype(np.float64)
    novelty = np.ones(len(fused))
    picks: list[int] = []
    for _ in range(min(count, len(fused))):
        value = doubt * (fused @ (1 + expected_counts) ** -0.5) * novelty
        value[picks] = -np.inf
        picks.append(int(value.argmax()))
        expected_counts += fused[picks[-1]]
        if standardised.size:
            distance = ((standardised - standardised[picks[-1]]) ** 2).mean(1)
            novelty = np.minimum(novelty, -np.expm1(-distance))
    return np.array(picks, np.int64)
