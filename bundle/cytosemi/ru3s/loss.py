"""The segmentation loss."""

import torch
from torch import nn


class PartialDiceCELoss(nn.Module):
    """Cross-entropy plus `dice_weight` × (1 − soft Dice), over the pixels that are known.

    MONAI's DiceCELoss has no notion of an unknown pixel.
    Logits and targets are (N, C, H, W); a pixel's targets sum to its weight, so to 0 where it is unknown.
    """

    def __init__(self, dice_weight: float = 1.0) -> None:
        super().__init__()
        self.dice_weight = dice_weight

    def forward(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        log_probabilities, weights = logits.contiguous().log_softmax(1), targets.sum(1, keepdim=True)
        cross_entropy = -(log_probabilities * targets).sum() / weights.sum().clamp(min=1)
        probabilities, pooled = log_probabilities.exp(), (0, 2, 3)
        overlap, total = (probabilities * targets).sum(pooled), (probabilities * weights + targets).sum(pooled)
        return cross_entropy + self.dice_weight * (1 - (2 * overlap + 1) / (total + 1)).mean()
