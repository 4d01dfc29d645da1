"""Bring crops of any size onto one square canvas, and keep their true size as evidence."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional


@dataclass(frozen=True)
class Sizing:
    """`dataclasses.asdict` gives JSON, and `Sizing(**that)` reads it back.

    Args:
        edge: of the canvas, in pixels.
        usual_short, usual_long: geometric means of the training crops' shorter and longer edges. None, as in the
            paper, discards size.
    """

    edge: int
    usual_short: float | None = None
    usual_long: float | None = None

    @classmethod
    def fit(cls, shapes: np.ndarray, edge: int | None = None, keep_size: bool = True) -> "Sizing":
        """From the (cells, 2) heights and widths of the training crops. `edge` defaults to their mean edge length."""
        edge = edge or round(float(np.mean(shapes)))
        return cls(edge, *np.exp(np.log(np.sort(shapes)).mean(0)).tolist()) if keep_size else cls(edge)

    def standardise(self, images: np.ndarray) -> np.ndarray:
        """Scale (3, H, W) uint8, or a batch, until the longer edge fills the canvas, and pad with white."""
        scale = self.edge / max(images.shape[-2:])
        height, width = (max(1, round(length * scale)) for length in images.shape[-2:])
        batch = torch.from_numpy(np.array(images, order="C", ndmin=4))
        scaled = functional.interpolate(batch, (height, width), mode="bilinear", antialias=True)
        canvases = np.full((*images.shape[:-2], self.edge, self.edge), 255, np.uint8)
        top, left = (self.edge - height) // 2, (self.edge - width) // 2
        canvases[..., top : top + height, left : left + width] = scaled.numpy()
        return canvases

    def size_features(self, shapes: np.ndarray) -> np.ndarray:
        """ln(shorter edge / usual), ln(longer edge / usual): what `standardise` removes. (cells, 2) float32."""
        if self.usual_short is None or self.usual_long is None:
            return np.zeros(np.shape(shapes), np.float32)
        # Adam would turn even rounding noise into weights, so crops that all have one size must give exactly zero.
        return np.log(np.sort(shapes) / [self.usual_short, self.usual_long]).round(5).astype(np.float32)
