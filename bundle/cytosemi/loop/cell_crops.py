"""A classifier's training set, from screened slides and their corrections."""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cytosemi.data.images import ReadOptions
from cytosemi.data.text import fold, list_some, usual_spellings
from cytosemi.errors import InputError
from cytosemi.loop.corrections import Cell, corrected_cells
from cytosemi.loop.set_writer import SetWriter
from cytosemi.screening.grading import cut_box
from cytosemi.screening.record import find_slide, read_record
from cytosemi.screening.tile_work import detail_level
from cytosemi.slides.opening import open_slide
from cytosemi.slides.slide import Slide, UnreadableRegionError
from cytosemi.training.progress import progress

_REACH_UM = 4.0  # a point this near to a nucleus's centre means that nucleus


def collect_cells(folders: list[Path], writer: SetWriter, most_unlabelled: int) -> str | None:
    """Write the crops. Returns the model to train on from, if all the slides had the same and it has these classes."""
    records = {folder: read_record(folder) for folder in folders}
    records = {folder: record for folder, record in records.items() if record["summary"]["cells"] is not None}
    total = sum(sum(record["summary"]["counts"].values()) for record in records.values())
    generator, chosen = np.random.default_rng(0), {}
    for folder, record in records.items():
        cells = corrected_cells(folder, _class_names(record), _REACH_UM / record["summary"]["mpp"])
        is_drawn = generator.permutation(len(cells)) < len(cells) * most_unlabelled / max(total, 1)
        chosen[folder] = [cell for cell, drawn in zip(cells, is_drawn, strict=True) if cell.label or drawn]
    labels = [cell.label for cells in chosen.values() for cell in cells if cell.label]
    if not labels:
        raise InputError(
            "Nothing was corrected or confirmed. In a slide's cells.csv, change `label` or put x under `confirmed`; "
            "or export its objects from QuPath into the same folder."
        )
    known = {fold(name): name for record in records.values() for name in _class_names(record)}
    spellings = {label: known.get(fold(label), usual) for label, usual in usual_spellings(labels).items()}
    for folder, record in records.items():
        with open_slide(find_slide(folder, record), ReadOptions(**record["read_options"])) as slide:
            cells = [replace(cell, label=cell.label and spellings[cell.label]) for cell in chosen[folder]]
            write_crops(slide, record["summary"]["slide"], record["summary"]["mpp"], record["crop"], cells, writer)
    counts = Counter(map(spellings.get, labels))
    print(f"True labels: {', '.join(f'{name} {count}' for name, count in counts.most_common())}.")
    if known and (new := sorted(set(spellings.values()) - set(known.values()))):
        print(f"note: The classifier has no class {list_some(new)}. Correct that, or train a new one.", file=sys.stderr)
        return None
    models = {(record["classifier"] or {}).get("folder") for record in records.values()}
    return models.pop() if len(models) == 1 else None


def _class_names(record: dict[str, Any]) -> list[str]:
    return (record["classifier"] or {}).get("class_names", [])


def write_crops(
    slide: Slide, name: str, mpp: float, crop: dict[str, float], cells: list[Cell], writer: SetWriter
) -> None:
    """`crop` is `Screener.crop`."""
    side, level = crop["side_um"] / mpp, detail_level(slide, mpp, crop["mpp"])
    shrink, folder = np.divide(slide.levels[level], slide.shape)[::-1], writer.folder_for(name)
    for cell in progress(cells, name):
        if not (0 <= cell.x < slide.shape[1] and 0 <= cell.y < slide.shape[0]):
            raise InputError(f"{cell.source or name}: x={cell.x:.0f}, y={cell.y:.0f} lies outside the slide.")
        left, top, width, height = cell.box or (cell.x - side / 2, cell.y - side / 2, side, side)
        window = slice(int(top), int(top + height) + 1), slice(int(left), int(left + width) + 1)
        try:
            region = slide.region(slide.shape, window, level)
        except UnreadableRegionError as error:
            raise InputError(f"{name} cannot be read at x={cell.x:.0f}, y={cell.y:.0f} ({error}).") from error
        pixels = cut_box(region, np.array([left, top, left + width, top + height]) * np.tile(shrink, 2))
        writer.add(f"{folder}/{cell.x:.0f}_{cell.y:.0f}", pixels, mpp / shrink.mean(), cell.label or "", name)
