"""COCO: the annotations of many images in one file."""

from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from cytosemi.data.outlines import Drawing, Stencil
from cytosemi.data.planes import check_size
from cytosemi.data.text import fold
from cytosemi.errors import InputError


class Coco:
    def __init__(self, content: dict[str, Any]) -> None:
        self._names = {category["id"]: str(category["name"] or "") for category in content["categories"]}
        self._annotations = defaultdict(list)
        for annotation in content["annotations"]:
            self._annotations[annotation["image_id"]].append(annotation)
        self._records = defaultdict(list)
        for record in content["images"]:
            self._records[fold(PureWindowsPath(record["file_name"]).name)].append(record)

    def annotated(self, images: list[Path]) -> list[Path]:
        """The images that have annotations here. Tools also list those that nobody has looked at yet."""
        claims: dict[Any, list[tuple[int, Path]]] = defaultdict(list)
        for image in images:
            if (record := self._record(image)) and record["id"] in self._annotations:
                claims[record["id"]].append((_shared_tail(record, image), image))
        return [image for rivals in claims.values() if (image := _clear_winner(rivals))]

    def drawing(self, image: Path) -> Drawing:
        import shapely

        record = self._record(image)
        if record is None:
            raise InputError(f"has no single entry for {image.name}. Check the file_name of its images.")
        drawing = Drawing(size=(int(record["height"]), int(record["width"])) if record.get("height") else None)
        for annotation in self._annotations.get(record["id"], ()):
            name, parts = self._names[annotation["category_id"]], annotation.get("segmentation") or []
            if isinstance(parts, dict):
                drawing.add(name, _decode_runs(parts["counts"], *parts["size"]))
            else:
                polygons = [shapely.Polygon(np.reshape(part, (-1, 2))) for part in parts if len(part) >= 6]
                drawing.add(name, shapely.MultiPolygon(polygons))
        return drawing

    def _record(self, image: Path) -> dict[str, Any] | None:
        records = self._records.get(fold(image.name), [])
        return _clear_winner([(_shared_tail(record, image), record) for record in records])


def _shared_tail(record: dict[str, Any], image: Path) -> int:
    """How many last parts of the two paths agree."""
    pairs = zip(reversed(PureWindowsPath(record["file_name"]).parts), reversed(image.parts), strict=False)
    return [*(fold(listed) == fold(found) for listed, found in pairs), False].index(False)


def _clear_winner(scored: list[tuple[int, Any]]) -> Any:
    highest = max((score for score, _ in scored), default=0)
    best = [item for score, item in scored if score == highest]
    return best[0] if len(best) == 1 else None


def _decode_runs(counts: list[int] | str, height: int, width: int) -> Stencil:
    """Run lengths alternate outside and inside, down the columns."""
    check_size(height, width)
    runs = _unpack(counts) if isinstance(counts, str) else counts
    if sum(runs) != height * width:
        raise ValueError("run lengths do not add up to the image")
    inside = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T
    rows, columns = np.flatnonzero(inside.any(1)), np.flatnonzero(inside.any(0))
    if not rows.size:
        return Stencil(inside[:0].copy())
    return Stencil(inside[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].copy(), columns[0], rows[0])


def _unpack(text: str) -> list[int]:
    """COCO's packed form: 5 bits a character, a sixth for 'more follows', and runs stored as differences."""
    runs: list[int] = []
    number = shift = 0
    for character in text:
        bits = ord(character) - 48
        number |= (bits & 0x1F) << shift
        shift += 5
        if not bits & 0x20:
            number -= 1 << shift if bits & 0x10 else 0
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = shift = 0
    return runs
