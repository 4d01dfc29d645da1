"""Two measures of one image's quality. Higher is better in both."""

import numpy as np

from cytosemi.data.images import luminance

_TILES_PER_SIDE = 4
_GLASS_QUANTILE = 0.9


def clarity(image: np.ndarray) -> float:
    """SMD2 per pixel: the mean of |f(x,y) − f(x+1,y)| · |f(x,y) − f(x,y+1)|, with f in grey levels 0–255.

    The mean, where the paper has a sum, makes crops of different sizes comparable.
    """
    grey = luminance(image)
    here = grey[:-1, :-1]
    return float(np.abs((here - grey[:-1, 1:]) * (here - grey[1:, :-1])).mean()) if here.size else 0.0


def evenness(image: np.ndarray) -> float:
    """The light at the darkest corner over that at the brightest: 1 for even light, down to 0.

    The light is a plane fitted to the bright pixels of each of 4×4 tiles. They are glass wherever glass shows, and a
    dark cell in the middle lowers the plane without tilting it.
    """
    grey = luminance(image)
    height, width = grey.shape[0] // _TILES_PER_SIDE, grey.shape[1] // _TILES_PER_SIDE
    if not height or not width:
        return 1.0
    tiles = grey[: height * _TILES_PER_SIDE, : width * _TILES_PER_SIDE].reshape(
        _TILES_PER_SIDE, height, _TILES_PER_SIDE, width
    )
    pixels = tiles.swapaxes(1, 2).reshape(_TILES_PER_SIDE, _TILES_PER_SIDE, -1)
    rank = int(_GLASS_QUANTILE * (height * width - 1))
    light = np.partition(pixels, rank)[..., rank].astype(np.float64)

    # On a centred regular grid, the least-squares plane separates into a mean and one slope an axis.
    position = (np.arange(_TILES_PER_SIDE) + 0.5) / _TILES_PER_SIDE - 0.5
    slopes = np.array([light.mean(0), light.mean(1)]) @ position / (position @ position)
    centre, swing = light.mean(), np.abs(slopes).sum() / 2
    return float(max(centre - swing, 0) / (centre + swing)) if centre > 0 else 1.0
