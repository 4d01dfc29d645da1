"""Training sets from a datastore: the labels that people submitted, and its other images as unlabelled."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cytosemi.data.annotations import read_drawing
from cytosemi.data.listing import ANNOTATION_SUFFIXES, has_suffix
from cytosemi.data.outlines import BACKGROUND_NAMES, IGNORE_NAMES, UNCLASSIFIED, Stencil
from cytosemi.data.planes import NO_OPTIONS
from cytosemi.data.text import fold
from cytosemi.errors import InputError
from cytosemi.integrations.label.asap import read_asap
from cytosemi.integrations.label.outlining import screen_region
from cytosemi.integrations.label.workspace import Workspace
from cytosemi.loop.cell_crops import write_crops
from cytosemi.loop.corrections import Cell
from cytosemi.loop.regions import Outlines, has_region, window_box, windows_with_content, write_regions
from cytosemi.loop.set_writer import SetWriter
from cytosemi.slides.opening import is_read_whole, open_slide
from cytosemi.slides.slide import Slide
from cytosemi.tiles import whole

_LARGEST_FIELD = 4096**2  # a larger image is a slide, of which nobody outlines everything
_UNLABELLED_WINDOWS, _UNLABELLED_CELLS = 40, 3000
_PATCH_NAME = re.compile(r"(.+)-patch-\d+_\d+_\d+_\d+")  # QuPath's for a region that it cut out


@dataclass(frozen=True)
class Study:
    """An image of the datastore. `source` is the slide that it was cut from, if that is there too."""

    name: str
    image: Path
    label: Path | None = None
    source: Path | None = None

    @property
    def group(self) -> str:
        return source_name(self.name) if self.label else self.name

    def scale(self, slide: Slide, workspace: Workspace) -> float | None:
        if slide.mpp or self.source is None:
            return workspace.scale_options.resolve(slide.mpp, self.name)
        with open_slide(self.source, workspace.read_options) as source:
            return workspace.scale_options.resolve(source.mpp, self.name)

    def known_scale(self, slide: Slide, workspace: Workspace) -> float:
        if mpp := self.scale(slide, workspace):
            return mpp
        raise InputError(f"{self.name} does not say its µm per pixel. Start `cytosemi label` with --mpp.")

    def outlines(self) -> Outlines:
        """None if its label is a mask, or it has none."""
        if self.label is None or not has_suffix(self.label, (".xml", *ANNOTATION_SUFFIXES)):
            return []
        drawing = read_asap(self.label) if has_suffix(self.label, (".xml",)) else read_drawing(self.label, self.image)
        if not (outlines := [outline for outline in drawing.outlines if not isinstance(outline[1], Stencil)]):
            raise InputError(f"{self.label} has no outline. Submit it again, or delete it.")
        return outlines


def source_name(name: str) -> str:
    return found[1] if (found := _PATCH_NAME.fullmatch(name)) else name


def write_mask_set(studies: Sequence[Study], writer: SetWriter, workspace: Workspace) -> Path:
    slides = {study for study in studies if not is_read_whole(study.image)}
    for study in studies:
        outlines, is_slide = study.outlines(), study in slides
        is_taken_whole = not outlines and (study.label is not None or not is_slide)
        if is_taken_whole and study.source is None and workspace.read_options == NO_OPTIONS:
            writer.list_in_place(study.image, study.label, study.group)
            continue
        with open_slide(study.image, workspace.read_options) as slide:
            mpp = study.scale(slide, workspace)
            if is_taken_whole:  # a copy carries the scale and the choice of channels
                name = f"{writer.folder_for(study.name)}/0_0_{slide.shape[1]}_{slide.shape[0]}"
                writer.add(
                    name, slide.scaled(slide.shape, whole(slide.shape)), mpp, str(study.label or ""), study.group
                )
            else:
                unlabelled = -(-_UNLABELLED_WINDOWS // len(slides)) if is_slide else 0
                write_regions(
                    slide, study.group, mpp, _for_segmenter(outlines, slide, study, workspace), unlabelled, writer
                )
    return writer.finish("mask")


def write_cell_set(studies: Sequence[Study], writer: SetWriter, workspace: Workspace) -> Path:
    not_cells = {*map(fold, workspace.current("segment").class_names), *BACKGROUND_NAMES, *IGNORE_NAMES, UNCLASSIFIED}
    not_cells -= set(map(fold, workspace.cell_classes))
    crop, finder, wanted = workspace.screener().crop, workspace.screener(classifies=False), _UNLABELLED_CELLS
    labelled = {
        study: [
            Cell(area.centroid.x, area.centroid.y, label=name)
            for name, area in study.outlines()
            if fold(name) not in not_cells
        ]
        for study in studies
    }
    if not any(labelled.values()):
        raise InputError(f"No submitted outline has a cell's class: {', '.join(workspace.cell_classes)}.")
    for place in np.random.default_rng(0).permutation(len(studies)):
        if not (cells := labelled[study := studies[place]]) and wanted <= 0:
            continue
        with open_slide(study.image, workspace.read_options) as slide:
            mpp = study.known_scale(slide, workspace)
            if not cells:
                count = -(-_UNLABELLED_WINDOWS // len(studies))
                for window in windows_with_content(slide, count) if _is_large(slide) else [whole(slide.shape)]:
                    found = screen_region(finder, slide, study.image, mpp, window, workspace.read_options)
                    cells += [Cell(cell["x"], cell["y"]) for cell in found]
                cells, wanted = cells[:wanted], wanted - len(cells)
            write_crops(slide, study.group, mpp, crop, [_rounded_into(slide, cell) for cell in cells], writer)
    return writer.finish("label")


def _rounded_into(slide: Slide, cell: Cell) -> Cell:
    """Clients round an outline's corners, which can put the centre of one at the edge just beyond it."""
    x, y = np.clip((cell.x, cell.y), 0, np.subtract(slide.shape[::-1], 1)).tolist()
    return replace(cell, x=x, y=y) if max(abs(x - cell.x), abs(y - cell.y)) < 2 else cell


def _is_large(slide: Slide) -> bool:
    return slide.shape[0] * slide.shape[1] > _LARGEST_FIELD


def _for_segmenter(outlines: Outlines, slide: Slide, study: Study, workspace: Workspace) -> Outlines:
    """A classified cell's outline is that of its nucleus. A field counts as outlined in full, unless it has regions."""
    model = workspace.current("segment")
    cell_classes = {*map(fold, workspace.cell_classes), UNCLASSIFIED} - set(map(fold, model.class_names))
    if any(fold(name) in cell_classes for name, _ in outlines):
        if model.nucleus_index is None or len(model.class_names) > 2:
            return []  # all that lies around these nuclei would be learnt as background
        outlines = [(model.class_names[1] if fold(name) in cell_classes else name, area) for name, area in outlines]
    if not outlines or has_region(outlines):
        return outlines
    if _is_large(slide) or not is_read_whole(study.image):
        raise InputError(
            f"{study.label} does not say which parts of the slide are outlined in full. Draw those as areas of "
            "the class Region* and submit again, or delete it and submit the regions one by one."
        )
    return [(BACKGROUND_NAMES[0], window_box(whole(slide.shape))), *outlines]
