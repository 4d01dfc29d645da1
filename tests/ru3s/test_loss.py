import math

import pytest
import torch

from cytosemi.ru3s.loss import PartialDiceCELoss


def test_the_loss_matches_a_worked_value():
    targets = torch.tensor([[[[1.0, 0.0]], [[0.0, 1.0]]]])
    dice = (2 * 0.5 + 1) / (2 + 1)
    assert PartialDiceCELoss()(torch.zeros(1, 2, 1, 2), targets).item() == pytest.approx(math.log(2) + 1 - dice)


def test_unknown_pixels_teach_nothing():
    logits, targets = torch.randn(1, 2, 1, 3, requires_grad=True), torch.tensor([[[[1.0, 0, 0]], [[0.0, 1, 0]]]])
    PartialDiceCELoss()(logits, targets).backward()
    assert logits.grad[..., :2].abs().min() > 0
    assert not logits.grad[..., 2].any()
