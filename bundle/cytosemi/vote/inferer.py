"""Classifying cells with a trained ensemble."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from torch import nn

from cytosemi.inference.saved_model import SavedModel
from cytosemi.training.devices import AutocastInferer
from cytosemi.vote.calibration import member_probabilities
from cytosemi.vote.filters import fuse
from cytosemi.vote.views import Views

_BATCH_SIZE = 32


class VoteInferer(Inferer):
    """From (N, 3, E, E) uint8 canvases and their (N, 2) size features to (N, classes) calibrated probabilities.

    Args:
        views: The model's views.
        weights: Each member's weight in the vote.
        temperature: Divides the members' logits.
        turns: How many of a cell's four right-angle turns the vote is averaged over.
    """

    def __init__(self, views: Views, weights: Sequence[float], temperature: float, turns: int = 1) -> None:
        self.views, self.weights, self.temperature, self.turns = views, np.array(weights), temperature, turns

    @classmethod
    def of(cls, model: SavedModel, turns: int = 1) -> "VoteInferer":
        saved = model.description
        return cls(Views(**saved["plan"]["views"]), saved["weights"], saved["temperature"], turns)

    def __call__(self, inputs: Any, network: Any, sizes: Any) -> np.ndarray:  # type: ignore[override]
        logits = member_logits(network, self.views, inputs, sizes, self.turns)
        return fuse(member_probabilities(logits, self.temperature), self.weights)


@torch.no_grad()
def member_logits(network: nn.Module, views: Views, canvases: Any, sizes: Any, turns: int = 1) -> np.ndarray:
    """(N, members, classes) logits of the canvases' centres, averaged over `turns` turns."""
    device, found = next(network.parameters()).device, []
    for first in range(0, len(canvases), _BATCH_SIZE):
        batch, size = (torch.as_tensor(part[first : first + _BATCH_SIZE], device=device) for part in (canvases, sizes))
        images = views.centre(batch)
        turned = [AutocastInferer()(images.rot90(turn, (2, 3)), network, size) for turn in (0, 2, 1, 3)[:turns]]
        found.append(torch.stack(turned).mean(0).cpu().numpy())
    return np.concatenate(found)
