"""All that is done to one tile: reading, finding nuclei, measuring and classifying."""

import json
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import shapely

from cytosemi.enhancer.plan import EnhancedPlan
from cytosemi.screening.cell_table import CROP_COLUMNS, UNCLASSIFIED
from cytosemi.screening.focus import patch_blur
from cytosemi.screening.grading import CellGrader
from cytosemi.screening.measures import shape_measures, summed_densities
from cytosemi.screening.nuclei import Nuclei, NucleusFinder
from cytosemi.screening.survey import PATCH, SlideSurvey, in_patches
from cytosemi.slides.slide import Region, Slide, UnreadableRegionError
from cytosemi.tiles import Tile

BORDER_SLACK = 2.0  # working pixels by which two tiles may differ on a nucleus's centre
_MOST_BLUR = 0.135  # of a nucleus's diameter: about 1 µm, beyond which nuclei begin to be missed
_LEAST_SOLIDITY = 0.8
_OUTLINE_TOLERANCE = 0.15  # working pixels
_STAIN_MARGIN = 0.5  # working pixels; optics spread a part of the stain beyond the outline

Cells = dict[str, np.ndarray]


@dataclass
class TileResult:
    """`cells` are those centred in the core or within `BORDER_SLACK` of it; `centres` are theirs, in working pixels."""

    tile: Tile
    fault: str = ""
    blur: np.ndarray | None = None  # of the core's patches, as a multiple of the most that counts as in focus
    cells: Cells = field(default_factory=dict)
    centres: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    seconds: Counter[str] = field(default_factory=Counter)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - started  # type: ignore[assignment]


class TileWork:
    """For one slide of `mpp` µm per pixel. Safe to call from several threads."""

    def __init__(
        self, slide: Slide, mpp: float, survey: SlideSurvey, finder: NucleusFinder, grader: CellGrader | None
    ) -> None:
        self.slide, self.mpp, self.survey, self.finder, self.grader = slide, mpp, survey, finder, grader
        sample = survey.sample(slide)
        self.levels = finder.plan.levels(sample) if sample.size else (127.5, 255 / 4)
        self.slide_pixels = np.divide(slide.shape, survey.shape)[::-1]  # (x, y), for each working pixel
        self.detail_level = slide.level_for(survey.shape)
        self.crop_reach = 0
        if grader:
            self.detail_level = min(self.detail_level, detail_level(slide, mpp, grader.finest_mpp))
            self.crop_reach = int(grader.side_range[1] / 2 / (mpp * self.slide_pixels.min())) + 1

    def __call__(self, tile: Tile) -> TileResult:
        result = TileResult(tile)
        try:
            self._work(tile, result)
        except UnreadableRegionError as error:
            return TileResult(tile, fault=str(error))
        return result

    def _work(self, tile: Tile, result: TileResult) -> None:
        shape = self.survey.shape
        rows, columns = (
            slice(min(outer.start, wider.start), max(outer.stop, wider.stop))
            for outer, wider in zip(tile.window, Tile.around(tile.core, self.crop_reach + 3, shape).window, strict=True)
        )
        with result.timing("reading"):
            region = self.slide.region(shape, (rows, columns))
            pixels = region.scaled(shape, tile.window)
        with result.timing("focus"):
            patches = Tile.around(tile.inner, PATCH, pixels.shape[1:])
            blur = patch_blur(pixels[:, *patches.window]) / (_MOST_BLUR * self.finder.diameter)
            result.blur = blur[in_patches(patches.inner)]
        with result.timing("finding nuclei"):
            nuclei = self.finder(self._network_view(region, pixels, tile), pixels, self.levels, tile)
        centres = shapely.get_coordinates(shapely.centroid(nuclei.outlines))
        starts, stops = np.array([(span.start, span.stop) for span in tile.inner[::-1]]).T
        is_ours = ((centres >= starts - BORDER_SLACK) & (centres < stops + BORDER_SLACK)).all(1)
        if not is_ours.any():
            return
        if region.shape != self.slide.levels[self.detail_level]:
            with result.timing("reading"):
                region = self.slide.region(shape, (rows, columns), self.detail_level)
        nuclei, centres, corner = nuclei[is_ours], centres[is_ours], np.array(tile.origin[::-1])
        result.centres = centres + corner
        with result.timing("measuring"):
            measures = self._measure(nuclei, corner, result.centres, region)
            bounds = shapely.bounds(nuclei.outlines)
            faults = {
                "cut off": (bounds[:, :2] < 0.5).any(1) | (bounds[:, 2:] > np.array(pixels.shape[:0:-1]) - 0.5).any(1),
                "clump": measures["solidity"] < _LEAST_SOLIDITY,
                "out of focus": blur[*((centres[:, ::-1] - patches.origin) // PATCH).astype(int).T] > 1,
            }
            position = dict(zip("xy", (result.centres * self.slide_pixels).astype(int).T, strict=True))
            flags = {"flag": np.select(list(faults.values()), list(faults), "")}
        with result.timing("classifying"):
            verdict, details = self._grade(nuclei, corner, result.centres, region)
        result.cells = position | verdict | flags | measures | details

    def _network_view(self, region: Region, pixels: np.ndarray, tile: Tile) -> np.ndarray:
        plan = self.finder.plan
        if isinstance(plan, EnhancedPlan) or plan.grey:
            return plan.working_pixels(region.pixels, self.survey.shape, tile.window, region.shape, region.origin)
        return pixels

    def _measure(self, nuclei: Nuclei, corner: np.ndarray, centres: np.ndarray, region: Region) -> Cells:
        def placed(outlines: np.ndarray, scale: np.ndarray) -> np.ndarray:
            return shapely.transform(outlines, lambda corners: (corners + corner) * scale)

        microns = self.slide_pixels * self.mpp
        measures = shape_measures(placed(nuclei.outlines, microns))
        glass = self.survey.glass[:, *(centres // PATCH).astype(int).T[::-1]].T
        detail = np.divide(region.shape, self.survey.shape)[::-1]
        sums = summed_densities(region, placed(nuclei.outlines, detail), glass, _STAIN_MARGIN * detail.mean())
        measures["iod"] = sums * (microns / detail).prod()
        if self.slide.is_enhanced:
            measures["iod"][:] = np.nan
        if nuclei.cytoplasm_area is not None:
            measures["cytoplasm_um2"] = area = nuclei.cytoplasm_area * microns.prod()
            measures["nc_ratio"] = measures["area_um2"] / np.where(area > 0, area, np.nan)
        simple = placed(shapely.simplify(nuclei.outlines, _OUTLINE_TOLERANCE), self.slide_pixels)
        corners, owners = shapely.get_coordinates(simple, return_index=True)
        rings = np.split(corners.clip(0, self.slide.shape[::-1]).round(2), np.flatnonzero(np.diff(owners)) + 1)
        measures["outline"] = np.array([json.dumps(ring.tolist(), separators=(",", ":")) for ring in rings], object)
        return measures

    def _grade(self, nuclei: Nuclei, corner: np.ndarray, centres: np.ndarray, region: Region) -> tuple[Cells, Cells]:
        if self.grader is None:
            return {"label": np.full(len(centres), UNCLASSIFIED), "confidence": nuclei.confidence}, {}
        microns, names = self.slide_pixels * self.mpp, self.grader.class_names
        cell_boxes = (
            None if nuclei.cell_boxes is None else (nuclei.cell_boxes + np.tile(corner, 2)) * np.tile(microns, 2)
        )
        boxes = self.grader.crop_boxes(centres * microns, cell_boxes) / self.mpp
        shrink = np.divide(region.shape, self.slide.shape)[::-1]
        probabilities = self.grader(region, self.mpp / shrink.mean(), boxes * np.tile(shrink, 2))
        verdict = {
            "label": np.array(names)[probabilities.argmax(1)],
            "confidence": probabilities.max(1),
            "abnormality": probabilities[:, self.grader.is_abnormal].sum(1),
        }
        corners, sides = boxes[:, :2].round(), (boxes[:, 2:] - boxes[:, :2]).round()
        details = dict(zip([f"p_{name}" for name in names], probabilities.T, strict=True))
        return verdict, details | dict(zip(CROP_COLUMNS, np.hstack([corners, sides]).astype(int).T, strict=True))


def detail_level(slide: Slide, mpp: float, wanted_mpp: float) -> int:
    return slide.level_for((round(slide.shape[0] * mpp / wanted_mpp), round(slide.shape[1] * mpp / wanted_mpp)))
