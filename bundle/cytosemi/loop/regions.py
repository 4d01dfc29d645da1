"""A segmenter's training set, from regions that a person outlined on slides."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from cytosemi.data.annotations import read_drawing
from cytosemi.data.images import ReadOptions
from cytosemi.data.listing import ANNOTATION_SUFFIXES, has_suffix
from cytosemi.data.outlines import BACKGROUND_NAMES, UNCLASSIFIED, Stencil
from cytosemi.data.samples import Sample
from cytosemi.data.scheme import NUCLEUS
from cytosemi.data.text import fold
from cytosemi.errors import InputError
from cytosemi.inference.scale import ScaleOptions
from cytosemi.loop.set_writer import SetWriter
from cytosemi.screening.survey import PATCH, survey_slide
from cytosemi.slides.opening import open_slide
from cytosemi.slides.slide import Slide, refusing_damage
from cytosemi.tiles import Window, cut_tiles, whole, window_around

_FIELD_SIDE, _UNLABELLED_SIDE, _CONTEXT = 2048, 1024, 32
Outlines = list[tuple[str, Any]]


def collect_regions(
    samples: Sequence[Sample],
    writer: SetWriter,
    most_unlabelled: int,
    read_options: ReadOptions,
    scale_options: ScaleOptions,
) -> None:
    outlines = {sample: _outlines(sample) for sample in samples}
    if not any(outlines.values()):
        raise InputError(
            "There are no results of screening here, and no slide has outlines. Give --dataset_dir the output of "
            "`cytosemi screen`, or put each slide's GeoJSON beside it, under the slide's name."
        )
    for sample in samples:
        with open_slide(sample.image, read_options) as slide:
            mpp, count = scale_options.resolve(slide.mpp, sample.name), -(-most_unlabelled // len(samples))
            write_regions(slide, sample.name, mpp, outlines[sample], count, writer)


def write_regions(
    slide: Slide, slide_name: str, mpp: float | None, outlines: Outlines, unlabelled_count: int, writer: SetWriter
) -> None:
    """The regions among the outlines as labelled fields, and some others as unlabelled."""
    folder, drawn = writer.folder_for(slide_name), _drawn_windows(slide, outlines, slide_name)
    unlabelled = windows_with_content(slide, unlabelled_count)
    for window in [*drawn, *(each for each in unlabelled if not any(_overlap(each, own) for own in drawn))]:
        name = f"{folder}/{window[1].start}_{window[0].start}_{window[1].stop}_{window[0].stop}"
        target = f"outlines/{name}.geojson" if window in drawn else ""
        if target:
            writer.outputs.write_text(target, _cut_outlines(outlines, window))
        with refusing_damage(slide_name):
            writer.add(name, slide.scaled(slide.shape, window), mpp, target, slide_name)


def has_region(outlines: Outlines) -> bool:
    return any(fold(name) in BACKGROUND_NAMES for name, _ in outlines)


def _outlines(sample: Sample) -> Outlines:
    if not (sample.mask and has_suffix(sample.mask, ANNOTATION_SUFFIXES)):
        return []
    drawn = [each for each in read_drawing(sample.mask, sample.image).outlines if not isinstance(each[1], Stencil)]
    if not has_region(drawn):
        raise InputError(
            f"{sample.mask} has no region. Draw areas of the class Region*, and outline every nucleus inside them."
        )
    return [(NUCLEUS if name == UNCLASSIFIED else name, geometry) for name, geometry in drawn]


def _drawn_windows(slide: Slide, outlines: Outlines, slide_name: str) -> list[Window]:
    regions = shapely.union_all([geometry for name, geometry in outlines if fold(name) in BACKGROUND_NAMES])
    windows = []
    for region in shapely.get_parts(regions):
        if not window_box(whole(slide.shape)).intersection(region).area:
            raise InputError(f"There is a region outside {slide_name} among its outlines. Export them from that slide.")
        bounds = np.rint(region.bounds).astype(int) + _CONTEXT * np.array([-1, -1, 1, 1])
        left, top, right, bottom = bounds.clip(0, slide.shape[::-1] * 2).tolist()
        for (rows, columns), _, _ in cut_tiles((bottom - top, right - left), _FIELD_SIDE, 0):
            window = slice(top + rows.start, top + rows.stop), slice(left + columns.start, left + columns.stop)
            if region.intersection(window_box(window)).area:
                windows.append(window)
    return windows


def windows_with_content(slide: Slide, count: int) -> list[Window]:
    if not count:
        return []
    step = _UNLABELLED_SIDE // 4  # the slide's own pixels in a patch
    survey = survey_slide(slide, (-(-slide.shape[0] * PATCH // step), -(-slide.shape[1] * PATCH // step)))
    squares = np.unique(np.argwhere(survey.has_content) * step // _UNLABELLED_SIDE, axis=0)
    centres = (np.random.default_rng(0).permutation(squares)[:count] + 0.5) * _UNLABELLED_SIDE
    return [window_around(centre, slide.shape, _UNLABELLED_SIDE**2) for centre in centres]


def _cut_outlines(outlines: Outlines, window: Window) -> str:
    box, corner, features = window_box(window), (window[1].start, window[0].start), []
    for name, geometry in outlines:
        if box.intersects(geometry) and (inside := box.intersection(geometry).buffer(0)).area:
            moved = shapely.geometry.mapping(shapely.transform(inside, lambda points: points - corner))
            features.append({"type": "Feature", "geometry": moved, "properties": {"classification": {"name": name}}})
    return json.dumps({"type": "FeatureCollection", "features": features})


def window_box(window: Window) -> Any:
    return shapely.box(window[1].start, window[0].start, window[1].stop, window[0].stop)


def _overlap(first: Window, second: Window) -> bool:
    return all(a.start < b.stop and b.start < a.stop for a, b in zip(first, second, strict=True))
