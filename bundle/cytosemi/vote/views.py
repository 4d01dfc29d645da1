"""What the members see of a canvas: a random view in training, the centre in prediction. Both work on whole batches."""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch.nn import functional


@dataclass(frozen=True)
class Views:
    """`dataclasses.asdict` gives JSON, and `Views(**that)` reads it back.

    Args:
        edge: of a view, in pixels.
        zoom: the canvas's edge over that of the part shown. Above 1, more of the pixels go to the nucleus.
        scale: a random view's zoom varies by the factor exp(±scale).
        shift: its centre moves by up to this share of the canvas's edge.
        colour: its brightness varies by this share, contrast and saturation by twice that, each channel by half.
        probability: of each of three changes: framing (scale and shift), turning (any angle, and a mirror), colour.
    """

    edge: int = 64
    zoom: float = 1.3
    scale: float = 0.1
    shift: float = 0.06
    colour: float = 0.04
    probability: float = 1.0

    def centre(self, canvases: torch.Tensor) -> torch.Tensor:
        """From (batch, 3, H, H) uint8 to (batch, 3, edge, edge) in 0–1."""
        weights = _centre_weights(canvases.shape[-1], self.edge, self.zoom).to(canvases.device)
        rows = (canvases.float() @ (weights.T / 255)).flatten(0, 1)
        return torch.bmm(weights.expand(len(rows), -1, -1), rows).unflatten(0, (-1, 3))

    def random(self, canvases: torch.Tensor, generator: torch.Generator | None = None) -> torch.Tensor:
        """As `centre`, with each canvas framed, turned and coloured at random."""

        def draw(count: int) -> torch.Tensor:
            """(count, batch), uniform in ±1; all zero for a canvas that this change passes over."""
            applies = torch.rand(len(canvases), generator=generator) < self.probability
            return (2 * torch.rand(count, len(canvases), generator=generator) - 1) * applies

        (scale, across, down), (turn, mirror) = draw(3), draw(2)
        extent = torch.exp(self.scale * scale) / self.zoom
        cosine, sine = extent * torch.cos(math.pi * turn), extent * torch.sin(math.pi * turn)
        sign = torch.where(mirror < 0, -1.0, 1.0)
        rows = [sign * cosine, -sine, 2 * self.shift * across, sign * sine, cosine, 2 * self.shift * down]
        views = _resample(canvases / 255, torch.stack(rows, dim=1).view(-1, 2, 3), self.edge)

        changes = self.colour * draw(6).T[..., None, None].to(views.device)
        saturation, contrast, brightness, channels = changes.split([1, 1, 1, 3], dim=1)
        views = torch.lerp(views.mean(1, keepdim=True), views, 1 + 2 * saturation)
        views = torch.lerp(views.mean((1, 2, 3), keepdim=True), views, 1 + 2 * contrast)
        return (views * ((1 + brightness) * (1 + channels / 2))).clamp_(0, 1)


def _resample(images: torch.Tensor, affines: torch.Tensor, edge: int) -> torch.Tensor:
    grid = functional.affine_grid(affines.to(images.device), [*images.shape[:2], edge, edge], align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


@cache
def _centre_weights(side: int, edge: int, zoom: float) -> torch.Tensor:
    """(edge, side): the centre view is the same along rows and columns, and two products are far quicker to take."""
    lines = torch.eye(side).view(1, side, 1, side)
    return _resample(lines, torch.eye(2, 3)[None] / zoom, edge)[0, :, 0].T.contiguous()
