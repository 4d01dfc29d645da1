"""Classifying cells with a trained ensemble."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from torch import nn

from cytosemi.inference.saved_model import SavedModel
from cytosemi.networks.ensemble import Ensemble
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
        sure: If the first member, from one turn, is surer than this of a class, its answer stands without a vote.
        runtime: Runs the network on a batch. Left out, torch does.
    """

    def __init__(
        self,
        views: Views,
        weights: Sequence[float],
        temperature: float,
        turns: int = 1,
        sure: float = 1.0,
        runtime: Inferer | None = None,
    ) -> None:
        self.views, self.weights, self.temperature = views, np.array(weights), temperature
        self.turns, self.sure, self.runtime = turns, sure, runtime

    @classmethod
    def of(cls, model: SavedModel, turns: int = 1, sure: float = 1.0, runtime: Inferer | None = None) -> "VoteInferer":
        saved = model.description
        return cls(Views(**saved["plan"]["views"]), saved["weights"], saved["temperature"], turns, sure, runtime)

    def __call__(self, inputs: Any, network: Any, sizes: Any, always_vote: Any = False) -> np.ndarray:  # type: ignore[override]
        """`always_vote` marks the classes that the first member may not settle alone."""
        if self.sure >= 1:
            return self._vote(inputs, network, sizes)
        first = network.first_member if isinstance(network, Ensemble) else network  # a trace cannot be taken apart
        logits = member_logits(first, self.views, inputs, sizes, runtime=self.runtime)
        found = member_probabilities(logits[:, 0], self.temperature)
        if (is_open := np.where(always_vote, 0, found).max(1) <= self.sure).any():
            found[is_open] = self._vote(inputs[is_open], network, sizes[is_open])
        return found

    def _vote(self, inputs: Any, network: Any, sizes: Any) -> np.ndarray:
        logits = member_logits(network, self.views, inputs, sizes, self.turns, self.runtime)
        return fuse(member_probabilities(logits, self.temperature), self.weights)


@torch.no_grad()
def member_logits(
    network: nn.Module, views: Views, canvases: Any, sizes: Any, turns: int = 1, runtime: Inferer | None = None
) -> np.ndarray:
    """(N, members, classes) logits of the canvases' centres, averaged over `turns` turns."""
    device, quarters, found = next(network.parameters()).device, (0, 2, 1, 3)[:turns], []
    for first in range(0, len(canvases), step := _BATCH_SIZE // len(quarters)):
        count = min(step, len(canvases) - first)
        # Convolutions are compiled and kept anew for each batch size, so only a few sizes are used.
        padded = first + np.arange(min(step, 1 << (count - 1).bit_length())) % count
        batch, size = (torch.as_tensor(part[padded], device=device) for part in (canvases, sizes))
        images = views.centre(batch)
        turned = torch.cat([images.rot90(quarter, (2, 3)) for quarter in quarters])
        logits = (runtime or AutocastInferer())(turned, network, size.repeat(len(quarters), 1))
        found.append(logits.unflatten(0, (len(quarters), -1)).mean(0)[:count].cpu().numpy())
    return np.concatenate(found)
