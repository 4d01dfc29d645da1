"""Outlines within a region of a slide, in its full-resolution pixels."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from scipy import ndimage

from cytosemi.data.images import ReadOptions
from cytosemi.errors import InputError
from cytosemi.inference.predictor import Predictor
from cytosemi.loop.regions import window_box
from cytosemi.screening.nuclei import single_nuclei
from cytosemi.screening.outlines import trace_outlines
from cytosemi.screening.screener import Screener
from cytosemi.screening.survey import SlideSurvey, survey_slide
from cytosemi.slides.opening import open_slide
from cytosemi.slides.slide import Slide
from cytosemi.tiles import Shape, Window, cut_tiles, whole

_BLOCK, _CONTEXT = 4096, 256
_TOLERANCE = 0.3  # pixels by which an outline may be straightened
Outline = tuple[str, list[list[float]]]  # a class, and corners (x, y)


def region_window(location: Sequence[int], size: Sequence[int], shape: Shape) -> Window:
    """QuPath asks for the whole image with a size of 0, and DSA with one of −1."""
    if len(location) != 2 or len(size) != 2:
        raise InputError("A region's location is [x, y], and its size [width, height].")
    if max(size) <= 0:
        return whole(shape)
    rows, columns = (
        slice(max(0, start), min(end, start + length))
        for start, length, end in zip(location[::-1], size[::-1], shape, strict=True)
    )
    if rows.stop <= rows.start or columns.stop <= columns.start:
        raise InputError(f"The region at {list(location)} lies outside the image of {shape[1]} × {shape[0]} pixels.")
    return rows, columns


def segment_region(predictor: Predictor, slide: Slide, mpp: float | None, window: Window) -> Iterator[Outline]:
    """Each object of each class. Nuclei are split and whole; the other classes are cut at the region's border."""
    for own, (rows, columns), _ in cut_tiles(slide.shape, _BLOCK, _CONTEXT, within=window):
        pixels, corner = np.moveaxis(slide.scaled(slide.shape, (rows, columns)), 0, -1), (columns.start, rows.start)
        mask, box = np.asarray(predictor.predict(pixels, mpp)), window_box(own)
        for index, name in list(enumerate(predictor.class_names))[1:]:
            if index == predictor.model.nucleus_index:
                shapes = _trace(single_nuclei(predictor.model, mask, mpp), corner)
                shapes = [shape for shape in shapes if _holds(own, shape.centroid.x, shape.centroid.y)]
            else:
                shapes = _trace(ndimage.label(mask == index)[0], corner)
                shapes = [part for part in shapely.get_parts(shapely.intersection(shapes, box)) if part.area]
            yield from ((name, shapely.get_coordinates(shape.exterior).round(2).tolist()) for shape in shapes)


def screen_region(
    screener: Screener, slide: Slide, path: Path, mpp: float, window: Window, options: ReadOptions
) -> list[dict[str, Any]]:
    """The rows that screening the whole slide gives for the cells centred in the region, with their `outline`."""
    if faults := screener.refusal(slide, mpp):
        raise InputError(" ".join(faults.values()))
    status, shape = path.stat(), screener.finder.plan.working_shape(slide.shape, mpp)
    survey = _survey(path, (status.st_mtime_ns, status.st_size), shape, options)
    cells = [cell for cell in screener.cells_near(slide, mpp, survey, window) if _holds(window, cell["x"], cell["y"])]
    return [cell | {"outline": json.loads(cell["outline"])} for cell in cells]


@lru_cache(maxsize=2)
def _survey(path: Path, version: tuple[int, int], shape: Shape, options: ReadOptions) -> SlideSurvey:
    with open_slide(path, options) as slide:
        return survey_slide(slide, shape)


def _holds(window: Window, x: float, y: float) -> bool:
    return window[1].start <= x < window[1].stop and window[0].start <= y < window[0].stop


def _trace(ids: np.ndarray, corner: tuple[int, int]) -> list[Any]:
    return list(shapely.simplify(shapely.transform(trace_outlines(ids)[0], lambda ring: ring + corner), _TOLERANCE))
