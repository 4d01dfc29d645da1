"""The shipped segmenter's loss."""

import torch
from torch import nn

from cytosemi.ru3s.loss import PartialDiceCELoss

CORE_LOGIT = 4.0


class CoreLoss(nn.Module):
    """For two logits and three classes: background, a nucleus's rim, and its core.

    The nucleus's logit must pass 0 on the whole nucleus, and `CORE_LOGIT` on its core alone. It then has one peak a
    nucleus, by which those that overlap are told apart, while the model stays a plain one of two classes.
    """

    def __init__(self, dice_weight: float) -> None:
        super().__init__()
        self.loss = PartialDiceCELoss(dice_weight)

    def forward(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        background, rim, core = targets.split(1, dim=1)
        lowered = logits - logits.new_tensor([0, CORE_LOGIT])[:, None, None]
        whole = self.loss(logits, torch.cat([background, rim + core], 1))
        return whole + self.loss(lowered, torch.cat([background + rim, core], 1))
