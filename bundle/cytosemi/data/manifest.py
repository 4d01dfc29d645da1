"""CSV manifests: one row an image."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Literal

from cytosemi.data.listing import Entry, Listing
from cytosemi.data.provenance import Provenance
from cytosemi.data.tables import csv_text, read_table
from cytosemi.data.text import fold, list_some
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
    for _, row in read_table(path, _COLUMNS, required=["image"]):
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
