"""What a person changed or confirmed among a slide's cells, in a spreadsheet or in QuPath.

Each file carries the model's own labels beside the person's, so a copy from an earlier screening is read rightly too.
"""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from cytosemi.data.annotations import explaining_faults, feature_name, features_of, is_our_detection, measurements_of
from cytosemi.data.listing import ANNOTATION_SUFFIXES, UNLABELLED, has_suffix
from cytosemi.data.manifest import MANIFEST_SUFFIXES
from cytosemi.data.tables import read_table
from cytosemi.data.text import fold, list_some, read_text
from cytosemi.errors import InputError
from cytosemi.outputs import Ledger
from cytosemi.reports.cell_files import CELLS_CSV
from cytosemi.screening.cell_table import CROP_COLUMNS, UNCLASSIFIED
from cytosemi.screening.record import RECORD

_REQUIRED = ("x", "y", "label", "predicted")
_COLUMNS = {name: (name.replace("_", ""),) for name in (*_REQUIRED, "confirmed", *CROP_COLUMNS)}
_YES, _NO = ("x", "y", "yes", "1", "true", "ok", "✓", "✔", "confirmed"), ("", "n", "no", "0", "false", "-")
_NO_LABEL = ("", *UNLABELLED)
_NUMBER = re.compile(r"-?\d+([.,](\d{1,2}|\d{4,}))?")  # three digits after a mark may be thousands
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_MOST_BYTES = 1024**3


@dataclass
class Cell:
    x: float
    y: float
    predicted: str = ""
    box: tuple[float, ...] | None = None  # left, top, width and height of its crop
    label: str | None = None  # a person's
    source: str = ""


class Label(NamedTuple):
    x: float
    y: float
    name: str
    source: str


def corrected_cells(folder: Path, class_names: Sequence[str], reach: float) -> list[Cell]:
    """A slide's cells, with the labels that the files in its folder give. A label within `reach` is a cell's own."""
    ledger = Ledger(folder)
    files = [path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "~$")) and path.name != RECORD]
    cells, labels = _read_cells(folder / CELLS_CSV)
    index, areas = KDTree(np.array([(cell.x, cell.y) for cell in cells]).reshape(-1, 2)), []
    _refuse_unsaved_workbooks(files, ledger)
    for path in files:
        if has_suffix(path, (".csv", ".tsv")) and path.name != CELLS_CSV:
            labels += _read_cells(path)[1]
        elif has_suffix(path, ANNOTATION_SUFFIXES) and not ledger.is_unedited(path.name):
            export = _Export(path, class_names)
            labels += [*export.labels, *export.changed_among(cells, index, reach)]
            areas += export.areas
    added: dict[tuple[int, int], Cell] = {}
    for label in labels:
        distance, nearest = index.query(label[:2])
        cell = (
            cells[nearest]
            if distance <= reach
            else added.setdefault((round(label.x), round(label.y)), Cell(*label[:2]))
        )
        _give(cell, label)
    # A label on the cell itself is more deliberate than one on an area, and a small area than a large one.
    for area, name, source in sorted(areas, key=lambda each: each[0].area):
        for place in np.flatnonzero(shapely.contains_xy(area, *index.data.T)):
            if cells[place].label is None:
                _give(cells[place], Label(0, 0, name, source))
    return [*cells, *added.values()]


def _give(cell: Cell, label: Label) -> None:
    if cell.label is not None and fold(cell.label) != fold(label.name):
        raise InputError(
            f"The cell at x={cell.x:.0f}, y={cell.y:.0f} is {cell.label} in {cell.source}, but {label.name} in "
            f"{label.source}. Make them agree."
        )
    cell.label, cell.source = label.name, label.source


def _refuse_unsaved_workbooks(files: list[Path], ledger: Ledger) -> None:
    has_own_table = any(has_suffix(path, MANIFEST_SUFFIXES) and not ledger.is_unedited(path.name) for path in files)
    for path in files:
        if has_suffix(path, _WORKBOOKS) and not has_own_table:
            raise InputError(f"{path} may hold corrections, but is not read. Save it beside itself as 'CSV UTF-8'.")


def _read_cells(path: Path) -> tuple[list[Cell], list[Label]]:
    cells, labels = [], []
    for line, row in read_table(path, _COLUMNS, _REQUIRED):
        source = f"{path}, line {line}"
        if not (row["label"] or row["predicted"]):  # a row of totals
            continue
        x, y = (_number(row[name], name, source) for name in "xy")
        has_box = all(row[name] for name in CROP_COLUMNS)
        box = tuple(_number(row[name], name, source) for name in CROP_COLUMNS) if has_box else None
        if has_box and not row["predicted"]:
            raise InputError(f"{source}: predicted is empty, so a correction cannot be told from it. Undo that change.")
        cells.append(Cell(x, y, row["predicted"], box))
        if (mark := fold(row["confirmed"])) not in _YES + _NO:
            raise InputError(f"{source}: confirmed is '{row['confirmed']}'. Write x or yes, or leave it empty.")
        if (mark in _YES or fold(row["label"]) != fold(row["predicted"])) and fold(row["label"]) not in _NO_LABEL:
            labels.append(Label(x, y, row["label"], source))
    return cells, labels


def _number(text: str, column: str, source: str) -> float:
    if not _NUMBER.fullmatch(text):
        raise InputError(f"{source}: {column} is '{text}'. Write a whole number of pixels, with no separators.")
    return float(text.replace(",", "."))


class _Export:
    """A GeoJSON file from QuPath.

    Attributes:
        labels: From our detections that were given another class, and from classified points.
        areas: Classified area annotations, each with its class and source.
    """

    def __init__(self, path: Path, class_names: Sequence[str]) -> None:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is over the limit of 1 GB. Export only the objects that you worked on.")
        self.path, self.labels, self.areas = path, list[Label](), list[tuple[Any, str, str]]()
        self._bare: list[Label] = []
        self._known, self._passed_over = {fold(name) for name in class_names}, set[str]()
        text = read_text(path, cure="Export it again.")
        with explaining_faults(path):
            features_of(json.loads(text, object_hook=self._take))
        if self._passed_over:
            names = list_some(sorted(self._passed_over))
            print(f"note: {path}: annotations of no class of the classifier label no cell: {names}.", file=sys.stderr)

    def changed_among(self, cells: list[Cell], index: KDTree, reach: float) -> Iterator[Label]:
        """Detections exported without measurements can only be compared with the present screening."""
        if self._bare and self.path.stat().st_mtime < (self.path.parent / RECORD).stat().st_mtime:
            raise InputError(
                f"{self.path} is older than this screening and has no measurements, so corrections cannot be told "
                "from an earlier model's labels. Export it with measurements, or move it away."
            )
        for label in self._bare:
            distance, nearest = index.query(label[:2])
            if distance <= reach and fold(cells[nearest].predicted) != fold(label.name):
                yield label

    def _take(self, item: dict[str, Any]) -> dict[str, Any]:
        """Called for each JSON object as it is parsed, so that a large export is never held whole."""
        if item.get("type") != "Feature":
            return item
        properties = item.get("properties") or {}
        name = feature_name({"classification": properties.get("classification")})
        if not name or not item.get("geometry") or (is_our_detection(item) and _is_predicted(item, name)):
            return {"type": "Feature"}
        geometry, source = shapely.geometry.shape(item["geometry"]), str(self.path)
        if is_our_detection(item) or properties.get("objectType") in ("detection", "cell"):
            label = Label(geometry.centroid.x, geometry.centroid.y, name, source)
            (self.labels if is_our_detection(item) else self._bare).append(label)
        elif self._known and fold(name) not in self._known:
            self._passed_over.add(name)
        elif geometry.geom_type.endswith("Point"):
            self.labels += [Label(x, y, name, source) for x, y in shapely.get_coordinates(geometry).tolist()]
        else:
            self.areas.append((shapely.make_valid(geometry), name, source))
        return {"type": "Feature"}


def _is_predicted(feature: dict[str, Any], name: str) -> bool:
    chances = {fold(key[2:]): value for key, value in measurements_of(feature).items() if key.startswith("p_")}
    return chances.get(fold(name)) == max(chances.values()) if chances else fold(name) == UNCLASSIFIED
