"""A slide's cells as a table and in QuPath's GeoJSON, the most suspicious first."""

import json
from collections.abc import Sequence
from itertools import batched
from typing import TYPE_CHECKING, Any

from PIL import ImageColor

from cytosemi.data.annotations import DETECTION_MARK
from cytosemi.data.tables import csv_lines
from cytosemi.outputs import OutputFolder
from cytosemi.reports.page import class_colour
from cytosemi.screening.cell_table import CROP_COLUMNS

if TYPE_CHECKING:
    from cytosemi.screening.screener import Findings

CELLS_CSV, CELLS_GEOJSON = "cells.csv", "cells.geojson"
_FIRST_COLUMNS = ("id", "x", "y", "label", "confidence", "confirmed", "predicted")
_NOT_MEASUREMENTS = ("id", "x", "y", "label", "flag", "outline", *CROP_COLUMNS)
_ROWS_AT_ONCE = 2000


def write_cell_files(folder: OutputFolder, found: "Findings", class_names: Sequence[str]) -> None:
    columns = list(dict.fromkeys([*_FIRST_COLUMNS, *(name for name in found.table.columns if name != "outline")]))
    measured = [name for name in found.table.columns if name not in _NOT_MEASUREMENTS]
    colours = {name: ImageColor.getrgb(class_colour(index)) for index, name in enumerate(class_names, 1)}
    cells = found.table.ranked(found.rank_by)
    with (
        folder.writing(CELLS_CSV) as table_path,
        folder.writing(CELLS_GEOJSON) as shapes_path,
        table_path.open("w", encoding="utf-8-sig", newline="") as table,
        shapes_path.open("w", encoding="utf-8") as shapes,
    ):
        table.write(csv_lines([columns]))
        shapes.write('{"type":"FeatureCollection","features":[')
        separator = "\n"
        for some in batched(cells, _ROWS_AT_ONCE):
            table.write(csv_lines(map((cell | {"predicted": cell["label"]}).get, columns) for cell in some))
            shapes.write(separator + ",\n".join(_feature(cell, measured, colours) for cell in some))
            separator = ",\n"
        shapes.write("\n]}\n")


def _feature(cell: dict[str, Any], measured: list[str], colours: dict[str, Any]) -> str:
    properties = {
        "objectType": "detection",
        "classification": {"name": cell["label"], "color": colours[cell["label"]]},
        "measurements": {DETECTION_MARK: cell["id"]} | {key: cell[key] for key in measured if cell[key] is not None},
    }
    geometry = f'{{"type":"Polygon","coordinates":[{cell["outline"]}]}}'
    return f'{{"type":"Feature","geometry":{geometry},"properties":{json.dumps(properties, separators=(",", ":"))}}}'
