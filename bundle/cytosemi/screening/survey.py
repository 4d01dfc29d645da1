"""A first, coarse pass over a slide: where there is anything but glass, and how bright the glass is.

It works in patches of the segmenter's working grid, so nothing that it finds depends on how the slide is tiled later.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from cytosemi.inference.tiling import NETWORK_GRID
from cytosemi.slides.slide import Slide, UnreadableRegionError
from cytosemi.threads import in_threads
from cytosemi.tiles import Shape, Tile, Window, cut_tiles
from cytosemi.training.progress import progress

PATCH = 64  # working pixels
_COARSE_PATCH = 16  # a nucleus is still three pixels wide or more
_LEAST_CONTRAST = 14  # levels within a patch; scanned glass varies by less than half of this
_OVERVIEW_SIDE = 1000
_SAMPLED_PATCHES = 128
_GLASS_REACH = 5  # patches across


@dataclass(frozen=True)
class SlideSurvey:
    """
    Attributes:
        shape: Of the slide, in working pixels.
        has_content: (rows, columns) of patches. True also where the coarse level could not be read.
        glass: (3, rows, columns): the brightest light near each patch.
        overview: A (3, h, w) uint8 picture of the whole slide.
    """

    shape: Shape
    has_content: np.ndarray
    glass: np.ndarray
    overview: np.ndarray

    def tiles(self, size: int, reach: int, within: Window | None = None) -> Iterator[Tile]:
        """Tiles in working pixels, but for those of empty glass. Their cores are whole patches, and cover `within`."""
        grid = self.has_content.shape
        for tile in cut_tiles(grid, max(1, size // PATCH), -(-reach // PATCH), within=within and in_patches(within)):
            if self.has_content[tile.window].any():
                core = self.in_pixels(tile.core)
                yield Tile.around(core, reach, self.shape, NETWORK_GRID)

    def in_pixels(self, patches: Window) -> Window:
        return _scaled_window(patches, PATCH, self.shape)

    def sample(self, slide: Slide) -> np.ndarray:
        """(3, 1, N) working pixels from patches with content, spread over the slide."""
        places, parts = np.argwhere(self.has_content), [np.empty((3, 0), np.uint8)]
        for row, column in places[:: -(-len(places) // _SAMPLED_PATCHES) or 1]:
            with suppress(UnreadableRegionError):
                window = self.in_pixels((slice(row, row + 1), slice(column, column + 1)))
                parts.append(slide.scaled(self.shape, window).reshape(3, -1))
        return np.concatenate(parts, axis=1)[:, None]


def survey_slide(slide: Slide, shape: Shape) -> SlideSurvey:
    grid = -(-shape[0] // PATCH), -(-shape[1] // PATCH)
    coarse = -(-shape[0] * _COARSE_PATCH // PATCH), -(-shape[1] * _COARSE_PATCH // PATCH)
    shrink = min(1, _OVERVIEW_SIDE / max(slide.shape))
    small = max(1, round(slide.shape[0] * shrink)), max(1, round(slide.shape[1] * shrink))
    has_content, glass = np.ones(grid, bool), np.zeros((3, *grid), np.uint8)
    overview = np.full((3, *small), 128, np.uint8)
    level = slide.level_for(max(coarse, small))

    def look(patches: Window) -> None:
        window = _scaled_window(patches, _COARSE_PATCH, coarse)
        with suppress(UnreadableRegionError):
            region = slide.region(coarse, window, level)
            values = np.sort(by_patch(region.scaled(coarse, window), _COARSE_PATCH), kind="stable")
            has_content[patches] = (values[..., -1] - values[..., 0]).max(0) >= _LEAST_CONTRAST
            glass[:, *patches] = values[..., values.shape[-1] * 3 // 4]
            rows, columns = (
                slice(round(span.start * after / before), round(span.stop * after / before))
                for span, before, after in zip(window, coarse, small, strict=True)
            )
            if rows.stop > rows.start and columns.stop > columns.start:
                overview[:, rows, columns] = region.scaled(small, (rows, columns))

    # About 2,000 pixels of the level a side, whichever level that is.
    side = max(1, round(2000 * max(grid) / max(slide.levels[level])))
    blocks = [tile.core for tile in cut_tiles(grid, side, 0)]
    for _ in progress(in_threads(look, blocks), "finding tissue", len(blocks)):
        pass
    return SlideSurvey(shape, has_content, ndimage.maximum_filter(glass, (1, _GLASS_REACH, _GLASS_REACH)), overview)


def by_patch(planes: np.ndarray, side: int) -> np.ndarray:
    """From (C, H, W) to (C, rows, columns, side²). A patch that the edge cuts is filled with its mirror image."""
    padded = np.pad(planes, ((0, 0), (0, -planes.shape[1] % side), (0, -planes.shape[2] % side)), mode="symmetric")
    count, height, width = padded.shape
    blocks = padded.reshape(count, height // side, side, width // side, side).swapaxes(2, 3)
    return blocks.reshape(*blocks.shape[:3], -1)


def in_patches(window: Window) -> Window:
    rows, columns = (slice(span.start // PATCH, -(-span.stop // PATCH)) for span in window)
    return rows, columns


def _scaled_window(patches: Window, side: int, shape: Shape) -> Window:
    rows, columns = (slice(s.start * side, min(s.stop * side, end)) for s, end in zip(patches, shape, strict=True))
    return rows, columns
