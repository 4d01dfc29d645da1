"""The size, shape and stain of nuclei."""

import math

import numpy as np
import shapely

from cytosemi.crf.bands import compiled
from cytosemi.slides.slide import Region
from cytosemi.vote.density import optical_density

_DENSITIES = optical_density(np.arange(256, dtype=np.uint8)).ravel()  # of each level, against white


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


def summed_densities(region: Region, outlines: np.ndarray, glass: np.ndarray, margin: float = 0) -> np.ndarray:
    """Σ −log₁₀(I / I₀) over the slide's own pixels whose centres lie in each polygon, averaged over the channels.

    Args:
        region: The pixels.
        outlines: In the pixels of the region's level.
        glass: (N, 3): the incident light I₀ at each.
        margin: How far the outlines are moved outwards first.
    """
    corners = shapely.get_coordinates(outlines) - region.origin[::-1]
    ends = np.r_[0, shapely.get_num_coordinates(outlines).cumsum()]
    margins = np.where(shapely.is_ccw(shapely.get_exterior_ring(outlines)), margin, -margin).astype(float)
    return _sum_inside(region.pixels, corners, ends, margins, _DENSITIES[glass])


@compiled
def _sum_inside(
    pixels: np.ndarray, corners: np.ndarray, ends: np.ndarray, margins: np.ndarray, glass: np.ndarray
) -> np.ndarray:
    sums = np.zeros(len(glass))
    for index in range(len(sums)):
        ring, top, bottom = _widened(corners[ends[index] : ends[index + 1] - 1], margins[index]), math.inf, -math.inf
        for y in ring[:, 1]:
            top, bottom = min(top, y), max(bottom, y)
        for row in range(max(0, int(top)), min(pixels.shape[1], int(bottom) + 1)):
            crossings = _crossings(ring, row + 0.5)
            for pair in range(0, len(crossings), 2):
                for column in range(max(0, crossings[pair]), min(pixels.shape[2], crossings[pair + 1])):
                    for channel in range(3):
                        sums[index] += max(0, _DENSITIES[pixels[channel, row, column]] - glass[index, channel])
    return sums / 3


@compiled
def _widened(ring: np.ndarray, margin: float) -> np.ndarray:
    moved = ring.copy()
    for corner in range(len(ring)):
        following = (corner + 1) % len(ring)
        across, down = ring[following, 0] - ring[corner - 1, 0], ring[following, 1] - ring[corner - 1, 1]
        share = margin / max(math.hypot(across, down), 1e-9)
        moved[corner, 0] += share * down
        moved[corner, 1] -= share * across
    return moved


@compiled
def _crossings(ring: np.ndarray, level: float) -> list[int]:
    """In order, the first column whose centre lies beyond each place where the ring crosses a level."""
    columns = [0][:0]
    for corner in range(len(ring)):
        x, y, last_x, last_y = ring[corner, 0], ring[corner, 1], ring[corner - 1, 0], ring[corner - 1, 1]
        if (y <= level) != (last_y <= level):
            column, place = math.ceil(x - 0.5 + (level - y) * (last_x - x) / (last_y - y)), 0
            while place < len(columns) and columns[place] < column:  # Numba takes seconds to compile a sort
                place += 1
            columns.insert(place, column)
    return columns
