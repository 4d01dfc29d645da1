"""CSV manifests as spreadsheets save them, and tables that are safe to open in one."""

import csv
import difflib
import io
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Literal

from cytosemi.data.listing import Entry, Listing
from cytosemi.data.provenance import Provenance
from cytosemi.data.text import fold, list_some, read_text
from cytosemi.errors import InputError

if TYPE_CHECKING:
    from cytosemi.data.samples import Sample

MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt")
_COLUMNS = {  # the first of these headings that the table has is used
    "image": ("image", "images", "imagepath", "imagefile", "filename", "file", "path"),
    "mask": ("mask", "masks", "maskpath", "maskfile"),
    "label": ("label", "labels", "class"),
    "group": ("group", "groups"),
    "split": ("split", "splits"),
}
_HEADER_WITHIN_ROWS = 50
# Apostrophes are skipped so that text which already looks escaped is escaped again, and reads back as it was.
_FORMULA = re.compile(r"(?![-+]?\d+(\.\d+)?([eE][-+]?\d+)?\Z)['\s]*[-=+@]")


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A CSV table. Text that a spreadsheet would run as a formula gets an apostrophe, which our reader drops."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    for row in (header, *rows):
        writer.writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row)
    return buffer.getvalue()


def manifest_text(
    samples: Sequence["Sample"],
    folder: Path,
    target: Literal["mask", "label"],
    extra: Mapping[str, Sequence[object]] | None = None,
) -> str:
    """A manifest of these samples, to be saved in `folder`, with the `extra` columns appended."""
    extra = extra or {}
    folder = folder.resolve()

    def relative(path: Path | None) -> str:
        if path is None:
            return ""
        return (Path(os.path.relpath(path, folder)) if path.drive == folder.drive else path).as_posix()

    def truth(sample: "Sample") -> str | None:
        return relative(sample.mask) if target == "mask" else sample.label

    rows = (
        [relative(sample.image), truth(sample), sample.group, sample.split, *cells]
        for sample, *cells in zip(samples, *extra.values(), strict=True)
    )
    return csv_text(["image", target, "group", "split", *extra], rows)


def list_manifest(path: Path) -> Listing:
    locator, provenance = _Locator(path.parent), Provenance()
    labels_are_predicted = provenance.is_prediction(path)
    listing, predicted = Listing(), []
    for row in _read_rows(path):
        mask = locator.find(row["mask"]) if row["mask"] else None
        if mask and provenance.is_prediction(mask):
            predicted.append(row["mask"])
            mask = None
        label = "" if labels_are_predicted else row["label"]
        name = row["image"].replace("\\", "/")
        listing.entries.append(Entry(locator.find(row["image"]), name, mask, label, row["group"], row["split"]))
    if not listing.entries:
        raise InputError(f"{path} has no rows under its header. Add one for each image.")
    if labels_are_predicted or predicted:
        listing.notes.append(f"Uncorrected predictions are not used as labels: {list_some(predicted or [path.name])}.")
    return listing


def _read_rows(path: Path) -> list[dict[str, str]]:
    text = read_text(path, cure="Save it from the spreadsheet as 'CSV UTF-8'.")
    try:
        delimiter, header_index, header = _find_header(text)
        positions = _column_positions(path, header)
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        numbered = [(reader.line_num, cells) for cells in islice(reader, header_index + 1, None)]
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV table ({error}). Look for a quote that is never closed.") from None
    rows = []
    for line, cells in numbered:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"{path}, line {line}: more cells than headings. Quote text that holds '{delimiter}'.")
        row = dict.fromkeys(_COLUMNS, "")
        row.update({column: _unescape(cells[index]) for column, index in positions.items() if index < len(cells)})
        if not any(row.values()) or list(map(_heading, cells)) == header:
            continue
        if any("\n" in cell or "\0" in cell for cell in row.values()):
            raise InputError(f"{path}, line {line}: a cell spans lines. Look for a quote that is never closed.")
        if not row["image"]:
            raise InputError(f"{path}, line {line}: the image is empty. Fill it in, or delete the row.")
        rows.append(row)
    return rows


def _find_header(text: str) -> tuple[str, int, list[str]]:
    """The delimiter, row number and headings of the row that names most of our columns."""
    candidates = [
        (delimiter, index, list(map(_heading, cells)))
        for delimiter in ",;\t|"
        for index, cells in enumerate(
            islice(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), _HEADER_WITHIN_ROWS)
        )
    ]

    def score(candidate: tuple[str, int, list[str]]) -> list[int]:
        found = [bool(set(names) & set(candidate[2])) for names in _COLUMNS.values()]
        return [found[0], sum(found), "image" in candidate[2]]

    return max(candidates, key=score, default=(",", 0, []))


def _column_positions(path: Path, header: list[str]) -> dict[str, int]:
    positions = {}
    for column, names in _COLUMNS.items():
        if heading := next((name for name in names if name in header), None):
            if header.count(heading) > 1:
                raise InputError(f"{path} has two columns named '{heading}'. Rename or delete one.")
            positions[column] = header.index(heading)
        elif near := difflib.get_close_matches(column, header, n=1, cutoff=0.8):
            raise InputError(f"{path} has a column '{near[0]}' but none named '{column}'. Correct the heading.")
    if "image" not in positions:
        raise InputError(f"{path} has no 'image' column. Its header should be like: image,mask,label,group,split")
    return positions


def _heading(cell: str) -> str:
    return re.sub(r"[-_]", "", fold(cell))


def _unescape(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


class _Locator:
    """Finds the file that a cell means, though the table was written on Windows or a Mac."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._children: dict[Path, dict[str, list[Path]]] = {}

    def find(self, text: str) -> Path:
        path = Path(os.path.normpath(self._folder / text.replace("\\", "/")))
        if os.path.lexists(path):
            return path
        windows = PureWindowsPath(text)
        if windows.drive:  # another computer's path: seek its longest tail beside the manifest
            tails = (self._folder.joinpath(*windows.parts[start:]) for start in range(1, len(windows.parts)))
            return next(filter(None, map(self._respelled, tails)), path)
        return self._respelled(path) or path

    def _respelled(self, path: Path) -> Path | None:
        if os.path.lexists(path):
            return path
        parent = self._respelled(path.parent) if path.parent != path else None
        if parent is None or not parent.is_dir():
            return None
        if parent not in self._children:
            self._children[parent] = {}
            for child in parent.glob("*"):
                self._children[parent].setdefault(fold(child.name), []).append(child)
        matches = self._children[parent].get(fold(path.name), [])
        return matches[0] if len(matches) == 1 else None
