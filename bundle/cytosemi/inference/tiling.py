"""Segmenting an image of any size in bounded memory.

The image is cut into blocks, which overlap by the CRF's reach; each block into tiles, which overlap by the network's.
Only the middle of each is kept, and all tiles lie on one grid of the network's stride, so no seam shows.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from torch import nn

from cytosemi.inference.plan import Plan
from cytosemi.resampling import resample
from cytosemi.tiles import Window, cut_tiles, whole, widen
from cytosemi.training.devices import AutocastInferer

NETWORK_GRID = 32
NETWORK_REACH = 64
_LARGE_IMAGE = 1_000_000  # working pixels
_MIRRORS = ((), (2, 3), (2,), (3,))  # the axes to flip


class TiledInferer(Inferer):
    """From a (3, H, W) uint8 image to its (H, W) uint8 classes.

    Args:
        plan: The model's plan.
        postprocessing: Applied to each block's `pred` (probabilities), with its `image` and `origin` beside it.
        postprocessing_reach: How far, in the image's pixels, that looks.
        tile_size: The side of the kept part of a tile, in working pixels.
        block_size: The same for a block, in the image's pixels or working ones, whichever are more.
        mirrors: How many mirror images, up to 4, are averaged. Left out: 4 for a model of single cells, or else 1.
        runtime: Runs the network on a tile. Left out, torch does.
        large_runtime: Takes its place for an image of over a million working pixels.
    """

    def __init__(
        self,
        plan: Plan,
        postprocessing: Callable | None = None,
        postprocessing_reach: int = 0,
        tile_size: int = 640,
        block_size: int = 2560,
        mirrors: int | None = None,
        runtime: Inferer | None = None,
        large_runtime: Inferer | None = None,
    ) -> None:
        self.plan, self.postprocessing, self.postprocessing_reach = plan, postprocessing, postprocessing_reach
        self.tile_size, self.block_size, self.runtime = tile_size, block_size, runtime or AutocastInferer()
        self.mirrors, self.large_runtime = _MIRRORS[: mirrors or (4 if plan.whole_up_to else 1)], large_runtime

    def __call__(self, inputs: Any, network: Any, mpp: float | None = None) -> np.ndarray:  # type: ignore[override]
        pixels = np.asarray(inputs)
        shape = pixels.shape[1:]
        enlargement = max(1, self.plan.working_shape(shape, mpp)[0] / shape[0])
        mask = np.empty(shape, np.uint8)
        for block in cut_tiles(shape, int(self.block_size / enlargement), self.postprocessing_reach):
            data = {"pred": self.probabilities(pixels, network, mpp, block.window)}
            if self.postprocessing is not None:
                data = self.postprocessing({**data, "image": pixels[:, *block.window], "origin": block.origin})
            mask[block.core] = most_likely(data["pred"][:, *block.inner])
        return mask

    def probabilities(
        self, pixels: np.ndarray, network: nn.Module, mpp: float | None = None, window: Window | None = None
    ) -> np.ndarray:
        """(C, h, w) class probabilities of a window of the image, at the image's resolution."""
        shape = pixels.shape[1:]
        window = window or whole(shape)
        working_shape = self.plan.working_shape(shape, mpp)
        rows, columns = (
            widen(slice(span.start * after // before, span.stop * after // before), NETWORK_REACH, after, NETWORK_GRID)
            for span, before, after in zip(window, shape, working_shape, strict=True)
        )
        working = self.plan.working_pixels(pixels, working_shape, (rows, columns))
        runtime = self.large_runtime if math.prod(working_shape) > _LARGE_IMAGE else None
        found = self.working_probabilities(working, self.plan.levels(pixels), network, runtime)
        return resample(found, working_shape, shape, window, origin=(rows.start, columns.start))

    @torch.no_grad()
    def working_probabilities(
        self, pixels: np.ndarray, levels: tuple[float, float], network: nn.Module, runtime: Inferer | None = None
    ) -> np.ndarray:
        """(C, h, w) class probabilities of (3, h, w) uint8 pixels that are at the working scale already."""
        device, (offset, divisor) = next(network.parameters()).device, levels
        result = np.empty(0)
        for core, window, inner in cut_tiles(pixels.shape[1:], self.tile_size, NETWORK_REACH, NETWORK_GRID):
            tile = (torch.tensor(pixels[None, :, *window], device=device) - offset) / divisor
            views = [_mirrored(tile, axes, runtime or self.runtime, network)[:, *inner] for axes in self.mirrors]
            found = (sum(views[1:], views[0]) / len(views)).cpu().numpy()
            if not result.size:
                result = np.empty((len(found), *pixels.shape[1:]), np.float32)
            result[:, *core] = found
        return result


def _mirrored(tile: torch.Tensor, axes: tuple[int, ...], runtime: Inferer, network: nn.Module) -> torch.Tensor:
    logits = runtime(tile.flip(axes), network).flip(axes) if axes else runtime(tile, network)
    return logits[0].contiguous().softmax(0)


def most_likely(probabilities: np.ndarray) -> np.ndarray:
    """The argmax of (C, H, W) over classes, as uint8. Plane by plane is several times faster than NumPy's own."""
    best, classes = probabilities[0], np.zeros(probabilities.shape[1:], np.uint8)
    for index, plane in enumerate(probabilities[1:], 1):
        classes[plane > best] = index
        best = np.maximum(best, plane)
    return classes
