"""Screening one slide, tile by tile."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from cytosemi.screening.cell_table import UNCLASSIFIED, CellTable
from cytosemi.screening.grading import CellGrader
from cytosemi.screening.nuclei import NucleusFinder
from cytosemi.screening.ploidy import ABNORMAL_INDEX, diploid_density, reference_classes
from cytosemi.screening.survey import PATCH, SlideSurvey, in_patches, survey_slide
from cytosemi.screening.tile_work import BORDER_SLACK, TileResult, TileWork
from cytosemi.screening.verdict import ENHANCED, TOO_COARSE, TOO_LARGE, SlideSummary, find_faults
from cytosemi.slides.slide import Slide, UnreadableRegionError
from cytosemi.threads import in_threads
from cytosemi.tiles import Window, covering
from cytosemi.training.progress import progress

_LEAST_NUCLEUS_PIXELS = 4  # across, in the slide's own
_MOST_MM2 = 5000  # a whole glass slide has 1,875


@dataclass
class Findings:
    """`blur`, `is_unread` and `heat` are maps of the survey's patches. `heat` is the greatest `rank_by` in each."""

    summary: SlideSummary
    survey: SlideSurvey
    table: CellTable
    blur: np.ndarray
    is_unread: np.ndarray
    heat: np.ndarray
    rank_by: str
    dna_indices: np.ndarray | None = None


class Screener:
    """
    Args:
        finder: Finds the nuclei.
        grader: Classifies them. Without one, they are only measured.
        ploidy, reference_class: Whether to work out the DNA index, and against which class.
        min_cells: The fewest that an adequate slide has. Left out, it follows from the slide's area.
        tile_size: The side of a tile's core, in working pixels.
    """

    def __init__(
        self,
        finder: NucleusFinder,
        tile_size: int,
        grader: CellGrader | None = None,
        ploidy: bool = False,
        reference_class: object = None,
        min_cells: int | None = None,
    ) -> None:
        self.finder, self.grader, self.min_cells, self.tile_size = finder, grader, min_cells, tile_size
        self.class_names = grader.class_names if grader else [UNCLASSIFIED]
        self.counted = [name for name in self.class_names if not (grader and name in grader.roles.ignored)]
        self.abnormal = [name for name in self.class_names if grader and grader.roles.is_abnormal(name)]
        self.reference = reference_classes(ploidy, reference_class, self.class_names)

    def refusal(self, slide: Slide, mpp: float) -> dict[str, str]:
        """The status and its explanation, if a slide cannot be screened at all."""
        if mpp > (coarsest := self.finder.nucleus_um / _LEAST_NUCLEUS_PIXELS):
            return {
                TOO_COARSE: f"At {mpp:g} µm per pixel, nuclei are too small to see. Scan at {coarsest:.1f} or finer."
            }
        if (area := _area_mm2(slide, mpp)) > _MOST_MM2:
            return {TOO_LARGE: f"It covers {area:,.0f} mm², over the limit of {_MOST_MM2:,}. Check its scale."}
        if slide.is_enhanced and self.reference:
            return {ENHANCED: "An enhancer made this image, so its densities do not measure DNA. Screen the original."}
        return {}

    @property
    def crop(self) -> dict[str, float]:
        """How to cut a cell out for training: as the classifier does, or else three nuclei wide."""
        if self.grader:
            return {"side_um": self.grader.usual_side, "mpp": self.grader.finest_mpp}
        return {"side_um": 3 * self.finder.nucleus_um, "mpp": 3 * self.finder.nucleus_um / 96}

    def __call__(self, slide: Slide, mpp: float, name: str) -> Findings:
        """The caller closes the findings' table."""
        started = time.perf_counter()
        survey = survey_slide(slide, self.finder.plan.working_shape(slide.shape, mpp))
        work, grid = TileWork(slide, mpp, survey, self.finder, self.grader), survey.has_content.shape
        seconds: Counter[str] = Counter({"survey": time.perf_counter() - started})  # type: ignore[dict-item]
        summary = SlideSummary(name, mpp=mpp, area_mm2=_area_mm2(slide, mpp))
        maps = np.full(grid, np.nan, np.float32), np.zeros(grid, bool), np.zeros(grid, np.float32)
        found = Findings(summary, survey, CellTable(), *maps, "abnormality" if self.grader else "area_um2")
        tiles, border, read_error = list(survey.tiles(self.tile_size, self.finder.reach)), _Border(), ""
        for result in progress(in_threads(work, tiles), name, len(tiles)):
            read_error = read_error or result.fault
            seconds.update(result.seconds)
            _add_tile(found, result, border)
        summary.seconds = dict(seconds)
        self._sum_up(found, slide.missing_share)
        summary.faults = find_faults(summary, bool(survey.has_content.any()), read_error[:200], self.min_cells)
        return found

    def cells_near(self, slide: Slide, mpp: float, survey: SlideSurvey, window: Window) -> Iterator[dict[str, Any]]:
        """The cells in and just around a window of the slide's own pixels, one row each."""
        work, border = TileWork(slide, mpp, survey, self.finder, self.grader), _Border()
        tiles = survey.tiles(self.tile_size, self.finder.reach, covering(window, slide.shape, survey.shape))
        for result in in_threads(work, list(tiles)):
            if result.fault:
                raise UnreadableRegionError(result.fault)
            new = border.is_new(result)
            columns = [values[new].tolist() for values in result.cells.values()]
            yield from (dict(zip(result.cells, row, strict=True)) for row in zip(*columns, strict=True))

    def _sum_up(self, found: Findings, missing_share: float) -> None:
        summary, counts = found.summary, found.table.counts()
        heights, widths = (np.diff(np.r_[0:length:PATCH, length]) for length in found.survey.shape)

        def share(patches: np.ndarray) -> float:
            return float(heights @ patches @ widths / np.prod(found.survey.shape))

        summary.unread_share = max(share(found.is_unread), missing_share)
        summary.blurred_share = share(found.blur > 1) / (share(found.blur >= 0) or 1)
        summary.examined_mm2 = (summary.area_mm2 or 0) * max(0, 1 - summary.unread_share - share(found.blur > 1))
        summary.counts = {name: counts.get(name, 0) for name in self.class_names}
        summary.cells = sum(summary.counts[name] for name in self.counted)
        if self.grader and counts:
            summary.abnormal_cells = sum(summary.counts[name] for name in self.abnormal)
            summary.top_abnormality = round(float(found.heat.max()), 4)
        if self.reference:
            self._add_ploidy(found)

    def _add_ploidy(self, found: Findings) -> None:
        reference = found.table.whole_values("iod", self.reference)
        diploid, high = diploid_density(reference), None
        if diploid:
            found.table.derive("dna_index", "iod", diploid, self.counted)
            found.dna_indices = found.table.whole_values("dna_index", self.counted)
            found.rank_by = found.rank_by if self.grader else "dna_index"
            high = int((found.dna_indices >= ABNORMAL_INDEX).sum())
        found.summary.ploidy = {"reference_nuclei": len(reference), "diploid_iod": diploid, "high_dna_cells": high}


class _Border:
    """The nuclei near tile borders, each of which two tiles may both report."""

    def __init__(self) -> None:
        self._seen: dict[tuple[int, int], list[np.ndarray]] = {}

    def is_new(self, result: TileResult) -> np.ndarray:
        starts, stops = np.array([(span.start, span.stop) for span in result.tile.core[::-1]]).T
        reach, centres = 2 * BORDER_SLACK, result.centres
        near = np.flatnonzero((np.minimum(centres - starts, stops - centres) < reach).any(1))
        keys = (centres // reach).astype(int).tolist()
        new = np.ones(len(centres), bool)
        for index in near:
            around = product(*(range(key - 1, key + 2) for key in keys[index]))
            others = [other for x, y in around for other in self._seen.get((x, y), ())]
            new[index] = all(np.linalg.norm(other - centres[index]) > BORDER_SLACK for other in others)
        for index in near[new[near]]:
            self._seen.setdefault(tuple(keys[index]), []).append(centres[index].copy())
        return new


def _area_mm2(slide: Slide, mpp: float) -> float:
    return slide.shape[0] * slide.shape[1] * mpp**2 / 1e6


def _add_tile(found: Findings, result: TileResult, border: _Border) -> None:
    patches = in_patches(result.tile.core)
    if result.fault:
        found.is_unread[patches] = True
        return
    found.blur[patches] = result.blur
    if result.cells:
        new = border.is_new(result)
        found.table.add({name: values[new] for name, values in result.cells.items()})
        columns, rows = (result.centres[new] // PATCH).astype(int).T
        np.maximum.at(found.heat, (rows, columns), result.cells[found.rank_by][new])
