"""The size, shape and stain of nuclei."""

import numpy as np
import shapely
from PIL import Image, ImageDraw

from cytosemi.slides.slide import Region
from cytosemi.vote.density import integrated_density, optical_density


def shape_measures(outlines: np.ndarray) -> dict[str, np.ndarray]:
    """Of polygons in µm. Length and width are the sides of the smallest rectangle around each."""
    area, perimeter = shapely.area(outlines), shapely.length(outlines)
    corners = shapely.get_coordinates(shapely.oriented_envelope(outlines)).reshape(-1, 5, 2)
    width, length = np.sort(np.linalg.norm(np.diff(corners[:, :3], axis=1), axis=2)).T
    return {
        "area_um2": area,
        "perimeter_um": perimeter,
        "length_um": length,
        "width_um": width,
        "circularity": 4 * np.pi * area / perimeter**2,
        "solidity": area / shapely.area(shapely.convex_hull(outlines)),
    }


def mean_densities(region: Region, outlines: np.ndarray, glass: np.ndarray) -> np.ndarray:
    """The mean optical density, over the channels too, of the slide's own pixels inside each polygon.

    Args:
        region: The pixels.
        outlines: In the pixels of the region's level.
        glass: (N, 3): the incident light at each.
    """
    densities = np.empty(len(outlines))
    corners, owners = shapely.get_coordinates(outlines, return_index=True)
    ends = np.searchsorted(owners, np.arange(len(outlines) + 1))
    for index, (left, top, right, bottom) in enumerate(shapely.bounds(outlines).clip(min=0).astype(int).tolist()):
        stencil = Image.new("1", (right - left + 1, bottom - top + 1))
        ImageDraw.Draw(stencil).polygon((corners[ends[index] : ends[index + 1]] - (left, top)).ravel().tolist(), fill=1)
        inside = np.asarray(stencil)
        density = optical_density(region.crop(top, left, *inside.shape), glass[index])
        densities[index] = integrated_density(density, inside).mean() / max(1, np.count_nonzero(inside))
    return densities
