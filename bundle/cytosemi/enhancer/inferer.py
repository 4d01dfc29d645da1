"""Enhancing an image of any size."""

from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer

from cytosemi.data.images import is_grey, to_grey_pixels
from cytosemi.tiles import Tile, Window, cut_tiles, whole
from cytosemi.training.devices import AutocastInferer

_REACH, _GRID = 48, 4


class EnhancingInferer(Inferer):
    """From a (3, H, W) uint8 image to the same restored. Tiles overlap by all that the network sees: no seam shows."""

    def __init__(self, tile_size: int = 768) -> None:
        self.tile_size = tile_size

    @torch.no_grad()
    def __call__(self, inputs: Any, network: Any, window: Window | None = None, **_: Any) -> np.ndarray:  # type: ignore[override]
        """With a `window`, only that part is restored and returned."""
        pixels = np.asarray(inputs)
        part = Tile.around(window or whole(pixels.shape[1:]), _REACH, pixels.shape[1:], _GRID)
        source, device = pixels[:, *part.window], next(network.parameters()).device
        result, stays_grey = np.empty(source.shape, np.uint8), is_grey(pixels)
        for tile in cut_tiles(source.shape[1:], self.tile_size, _REACH, _GRID):
            restored = AutocastInferer()(torch.tensor(source[None, :, *tile.window], device=device) / 255, network)
            levels = (restored[0, :, *tile.inner] * 255).round_().clamp_(0, 255).byte().cpu().numpy()
            result[:, *tile.core] = to_grey_pixels(levels) if stays_grey else levels
        return result[:, *part.inner]
