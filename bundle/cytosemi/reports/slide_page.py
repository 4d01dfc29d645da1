"""One slide's report. Its size does not depend on the number of cells."""

from collections.abc import Iterable
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageColor
from scipy import ndimage

from cytosemi.reports.page import image_uri, render_page
from cytosemi.screening.ploidy import ABNORMAL_INDEX, LEAST_REFERENCE_NUCLEI
from cytosemi.screening.survey import PATCH
from cytosemi.screening.verdict import SlideSummary
from cytosemi.slides.slide import Slide, UnreadableRegionError

if TYPE_CHECKING:
    from cytosemi.screening.screener import Findings, Screener

_GALLERY_CELLS, _PINNED_CELLS = 60, 20
_THUMBNAIL_SIDE, _THUMBNAIL_NUCLEI = 160, 5  # pixels, and typical nuclei across
_MOST_MAP_CELLS = 200  # a side
_HEAT, _SHARP, _BLURRED, _UNREAD = "#e00000", "#00a152", "#ff8f00", "#6a1b9a"


def failure_page(summary: SlideSummary) -> str:
    return render_page("slide.html", summary=summary, found=None)


def slide_page(found: "Findings", slide: Slide, screener: "Screener") -> str:
    mpp = found.summary.mpp or 1
    side = max(8, round(_THUMBNAIL_NUCLEI * screener.finder.nucleus_um / mpp))

    def gallery(cells: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        return [cell | {"uri": _thumbnail(slide, cell["x"], cell["y"], side)} for cell in islice(cells, _GALLERY_CELLS)]

    ploidy = None
    if found.dna_indices is not None:
        from cytosemi.reports.charts import dna_histogram

        high = takewhile(lambda cell: (cell["dna_index"] or 0) >= ABNORMAL_INDEX, found.table.ranked("dna_index"))
        ploidy = {"histogram": dna_histogram(found.dna_indices, ABNORMAL_INDEX), "cells": gallery(high)}
    heat = found.heat if screener.grader else found.heat / max(found.heat.max(), 1e-9)
    focus = [(_SHARP, 0.3 * (found.blur <= 1)), (_BLURRED, 0.6 * (found.blur > 1))]
    unread = (_UNREAD, 0.7 * found.is_unread)
    return render_page(
        "slide.html",
        summary=found.summary,
        found=found,
        height=slide.shape[0],
        width=slide.shape[1],
        thumbnail_um=side * mpp,
        heat_map=_tinted_overview(found, [(_HEAT, 0.45 * heat**2), unread], 1000),
        focus_map=_tinted_overview(found, [*focus, unread], 640),
        colours={"sharp": _SHARP, "blurred": _BLURRED, "not read": _UNREAD},
        top=gallery(found.table.ranked(found.rank_by)),
        pinned=_PINNED_CELLS,
        abnormal=screener.abnormal,
        counted=screener.counted,
        is_graded=screener.grader is not None,
        ploidy=ploidy,
        abnormal_index=ABNORMAL_INDEX,
        least_reference=LEAST_REFERENCE_NUCLEI,
    )


def _thumbnail(slide: Slide, x: int, y: int, side: int) -> str:
    top, left = y - side // 2, x - side // 2
    window = slice(max(0, top), top + side), slice(max(0, left), left + side)
    try:
        region = slide.region(slide.shape, window)
    except UnreadableRegionError:
        return ""
    return image_uri(region.crop(top, left, side, side, mirror=False), _THUMBNAIL_SIDE)


def _tinted_overview(found: "Findings", layers: list[tuple[str, np.ndarray]], longest_side: int) -> str:
    """Each layer is a colour, and its opacity by patch. Patches are pooled by their greatest, so that none is lost."""
    picture = found.survey.overview.astype(np.float32)
    extent = 0, 0, found.survey.shape[1] / PATCH, found.survey.shape[0] / PATCH
    for colour, opacity in layers:
        pooled = ndimage.maximum_filter(opacity.astype(np.float32), -(-max(opacity.shape) // _MOST_MAP_CELLS))
        cover = np.asarray(Image.fromarray(pooled).resize(picture.shape[:0:-1], Image.Resampling.NEAREST, extent))
        picture += cover * (np.array(ImageColor.getrgb(colour), np.float32)[:, None, None] - picture)
    return image_uri(picture.astype(np.uint8), longest_side)
