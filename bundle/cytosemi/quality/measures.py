"""Two measures of the quality of a (3, H, W) image, or of each in a stack. Higher is better in both."""

import math
from typing import Any

import numpy as np

from cytosemi.data.images import luminance

_TILES_PER_SIDE = 4
_GLASS_QUANTILE = 0.9


def clarity(image: np.ndarray) -> Any:
    """SMD2 per pixel: the mean of |f(x,y) − f(x+1,y)| · |f(x,y) − f(x,y+1)|, with f in grey levels 0–255.

    The mean, where the paper has a sum, makes crops of different sizes comparable.
    """
    grey = luminance(image)
    here = grey[..., :-1, :-1]
    products = here - grey[..., :-1, 1:]
    products *= here - grey[..., 1:, :-1]
    return np.abs(products, out=products).sum((-2, -1)).astype(float) / max(1, math.prod(here.shape[-2:]))


def evenness(image: np.ndarray) -> Any:
    """The light at the darkest corner over that at the brightest: 1 for even light, down to 0.

    The light is a plane fitted to the bright pixels of each of 4×4 tiles. They are glass wherever glass shows, and a
    dark cell in the middle lowers the plane without tilting it.
    """
    grey = luminance(image)
    stack, height, width = grey.shape[:-2], grey.shape[-2] // _TILES_PER_SIDE, grey.shape[-1] // _TILES_PER_SIDE
    if not height or not width:
        return np.ones(stack)[()]
    tiles = grey[..., : height * _TILES_PER_SIDE, : width * _TILES_PER_SIDE].reshape(
        *stack, _TILES_PER_SIDE, height, _TILES_PER_SIDE, width
    )
    pixels = tiles.swapaxes(-3, -2).reshape(*stack, _TILES_PER_SIDE, _TILES_PER_SIDE, -1)
    rank = int(_GLASS_QUANTILE * (height * width - 1))
    pixels.partition(rank)
    light = pixels[..., rank].astype(np.float64)

    # On a centred regular grid, the least-squares plane separates into a mean and one slope an axis.
    position = (np.arange(_TILES_PER_SIDE) + 0.5) / _TILES_PER_SIDE - 0.5
    slopes = np.array([light.mean(-2), light.mean(-1)]) @ position / (position @ position)
    centre, swing = light.mean((-2, -1)), np.abs(slopes).sum(0) / 2
    return np.divide(np.maximum(centre - swing, 0), centre + swing, out=np.ones(stack), where=centre > 0)[()]
