"""Making a model that must stay near its start agree with the true labels all the same."""

import numpy as np
import torch
from ignite.engine import Engine, Events
from torch import nn
from torch.nn import functional

from cytosemi.networks.ensemble import Ensemble
from cytosemi.training.optimising import WeightAverage
from cytosemi.vote.cell_set import CellSet

_VIEWS, _BATCH_SIZE = 4, 64
_MOST_VIEWS = 8000


class HeadFitHandler:
    """When training ends with a `reach` under 1, change each head as little as will fit the true labels.

    Δ = argmin Σ cross-entropy + `stiffness` ‖Δ‖². It lies in the span of the labelled cells' features, so cells that
    look unlike them keep their classes.
    """

    def __init__(self, cells: CellSet, average: WeightAverage, seed: int, stiffness: float = 30.0) -> None:
        self.cells, self.average, self.seed, self.stiffness = cells, average, seed, stiffness

    def attach(self, engine: Engine) -> None:
        if self.average.reach < 1:
            engine.add_event_handler(Events.COMPLETED, self._fit)

    def _fit(self) -> None:
        network, cells = self.average.network, self.cells
        assert isinstance(network, Ensemble)
        known, generator = np.r_[cells.labelled, cells.held_out], torch.Generator().manual_seed(self.seed)
        shown = np.tile(known, np.clip(_MOST_VIEWS // len(known), 1, _VIEWS))
        canvases, sizes, labels = (torch.tensor(part[shown]) for part in (cells.canvases, cells.sizes, cells.labels))
        device = network.mean.device
        batches = [
            network.head_inputs(cells.plan.views.random(canvas.to(device), generator), size.to(device))
            for canvas, size in zip(canvases.split(_BATCH_SIZE), sizes.split(_BATCH_SIZE), strict=True)
        ]
        for head, features in zip(network.heads, zip(*batches, strict=True), strict=True):
            fit_head(head, torch.cat(features), labels.to(device), self.stiffness / len(known))


def fit_head(head: nn.Linear, features: torch.Tensor, labels: torch.Tensor, stiffness: float) -> None:
    """Minimise the mean cross-entropy plus `stiffness` × the squared change of the weights."""
    logits, change = head(features).detach(), torch.zeros_like(head.weight, requires_grad=True)
    optimizer = torch.optim.LBFGS([change], max_iter=50, line_search_fn="strong_wolfe")

    def cost() -> torch.Tensor:
        optimizer.zero_grad()
        total = functional.cross_entropy(logits + features @ change.T, labels) + stiffness * change.square().sum()
        total.backward()
        return total

    optimizer.step(cost)
    head.weight.data += change.detach()
