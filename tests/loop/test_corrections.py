import csv
import json
import os
import shutil

import pytest

from cytosemi.errors import InputError
from cytosemi.loop.corrections import corrected_cells

CLASSES = ["NILM", "HSIL", "SCC", "LSIL", "ASC-H", "ASC-US", "other"]


@pytest.fixture
def folder(screened, tmp_path):
    return shutil.copytree(screened, tmp_path / "slide")


@pytest.fixture
def rows(folder, read_table):
    return read_table(folder / "cells.csv")


@pytest.fixture
def features(folder):
    return json.loads((folder / "cells.geojson").read_text())["features"]


def labels(folder):
    return {(cell.x, cell.y): cell.label for cell in corrected_cells(folder, CLASSES, 6) if cell.label}


def place(row):
    return int(row["x"]), int(row["y"])


def another(label):
    return "SCC" if label != "SCC" else "NILM"


def save(path, rows, delimiter=","):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


def export(folder, features):
    (folder / "export.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}, indent=2))


def annotation(name, kind, coordinates):
    properties = {"objectType": "annotation", "classification": {"name": name}}
    return {"type": "Feature", "geometry": {"type": kind, "coordinates": coordinates}, "properties": properties}


def test_what_nobody_touched_is_no_label(folder, rows, features):
    save(folder / "cells.csv", [row | {"label": row["label"].lower() + " "} for row in reversed(rows)], ";")
    export(folder, features)
    assert labels(folder) == {}


@pytest.mark.parametrize("name", ["cells.csv", "cells (corrected).csv"])
def test_changed_confirmed_and_added_rows_count(folder, rows, name):
    rows[0]["label"], rows[1]["confirmed"], rows[2]["confirmed"], rows[3]["label"] = (
        another(rows[0]["label"]),
        "X",
        "no",
        "",
    )
    save(folder / name, [*rows[:5], {"x": "1", "y": "2", "label": "HSIL"}], ";")
    assert labels(folder) == {place(rows[0]): rows[0]["label"], place(rows[1]): rows[1]["label"], (1, 2): "HSIL"}


def test_an_earlier_models_labels_are_no_corrections(folder, rows, features):
    earlier = another(rows[0]["label"])
    save(folder / "old.csv", [rows[0] | {"label": earlier, "predicted": earlier}])
    features[0]["properties"]["classification"]["name"] = earlier
    features[0]["properties"]["measurements"][f"p_{earlier}"] = 1.0
    export(folder, features)
    assert labels(folder) == {}


def test_qupath_classes_points_and_areas_count(folder, rows, features):
    features[0]["properties"]["classification"]["name"] = changed = another(rows[0]["label"])

    def around(row):
        x, y = place(row)
        return [[[x - 2, y - 2], [x + 2, y - 2], [x + 2, y + 2], [x - 2, y + 2], [x - 2, y - 2]]]

    drawn = [
        annotation("LSIL", "MultiPoint", [[place(rows[1])[0] + 2, place(rows[1])[1]]]),
        annotation("HSIL", "MultiPolygon", [around(rows[0]), around(rows[2])]),
        annotation("Region*", "Polygon", around(rows[3])),
    ]
    export(folder, features + drawn)
    assert labels(folder) == {place(rows[0]): changed, place(rows[1]): "LSIL", place(rows[2]): "HSIL"}


def test_an_export_without_measurements_counts_only_if_it_is_newer(folder, rows, features):
    features[0]["properties"]["classification"]["name"] = changed = another(rows[0]["label"])
    for feature in features:
        del feature["properties"]["measurements"]
    export(folder, features)
    assert labels(folder) == {place(rows[0]): changed}
    os.utime(folder / "export.geojson", (0, 0))
    with pytest.raises(InputError, match="older than this screening"):
        labels(folder)


def test_files_that_disagree_are_named(folder, rows, features):
    save(folder / "cells.csv", [rows[0] | {"confirmed": "yes"}])
    features[0]["properties"]["classification"]["name"] = another(rows[0]["label"])
    export(folder, features)
    with pytest.raises(InputError, match=r"cells.csv, line 2, but .*export.geojson"):
        labels(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"confirmed": "maybe"}, "confirmed is 'maybe'"),
        ({"x": "1,234"}, "x is '1,234'"),
        ({"predicted": ""}, "predicted is empty"),
    ],
)
def test_an_unclear_cell_is_named(folder, rows, change, message):
    save(folder / "cells.csv", [rows[0] | change])
    with pytest.raises(InputError, match=f"line 2: {message}"):
        labels(folder)


def test_a_workbook_is_not_passed_over_in_silence(folder):
    (folder / "cells.xlsx").write_bytes(b"PK")
    with pytest.raises(InputError, match="CSV UTF-8"):
        labels(folder)
