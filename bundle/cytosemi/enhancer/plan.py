"""A segmenter's plan in which images pass through an enhancer first."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from cytosemi.enhancer.inferer import EnhancingInferer
from cytosemi.inference.plan import Plan, saved_plan
from cytosemi.inference.saved_model import SavedModel
from cytosemi.tiles import Shape, Window, covering


class EnhancedPlan(Plan):
    """Only the network sees the enhanced pixels. The CRF and every measurement keep the original ones."""

    enhancer: SavedModel
    network: nn.Module

    def working_pixels(
        self,
        pixels: np.ndarray,
        working_shape: Shape,
        window: Window,
        shape: Shape | None = None,
        origin: Shape = (0, 0),
    ) -> np.ndarray:
        shape = shape or pixels.shape[1:]
        under = covering(window, working_shape, shape)
        rows, columns = (
            slice(span.start - start, span.stop - start) for span, start in zip(under, origin, strict=True)
        )
        restored = EnhancingInferer()(pixels, self.network, (rows, columns))
        return super().working_pixels(restored, working_shape, window, shape, (under[0].start, under[1].start))


def prediction_plan(model: SavedModel, device: torch.device, **changes: Any) -> Plan:
    return with_enhancer(replace(saved_plan(model), **changes), model.enhancer, device)


def with_enhancer(plan: Plan, enhancer: SavedModel | None, device: torch.device) -> Plan:
    if enhancer is None:
        return plan
    enhanced = EnhancedPlan(**asdict(plan))
    enhanced.enhancer, enhanced.network = enhancer, enhancer.trained_network(device)
    return enhanced
