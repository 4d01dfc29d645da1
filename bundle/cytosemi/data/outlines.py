"""Named outlines, and painting them into a raster."""

import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from cytosemi.data.text import fold
from cytosemi.errors import InputError

if TYPE_CHECKING:
    from shapely import Geometry

# "Region*" and "Ignore*" are QuPath's built-in classes; the underscored names are LabelMe's.
BACKGROUND_NAMES = ("background", "_background_", "region*", "region", "roi")
IGNORE_NAMES = ("ignore", "__ignore__", "ignore*")
UNCLASSIFIED = "unclassified"

_SMALL_WINDOW = 128 * 128


@dataclass
class Stencil:
    """An area stored as pixels instead of corners."""

    inside: np.ndarray  # (h, w) bool
    left: int = 0
    top: int = 0

    @property
    def area(self) -> int:
        return int(self.inside.sum())

    @property
    def bounds(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.left + self.inside.shape[1], self.top + self.inside.shape[0]


@dataclass
class Drawing:
    """The annotations of one image."""

    outlines: list[tuple[str, "Geometry | Stencil"]] = field(default_factory=list)
    size: tuple[int, int] | None = None  # (H, W) of the image that was annotated, if the file says
    skipped: int = 0  # points, lines and bare boxes

    def add(self, name: str, geometry: "Geometry | Stencil") -> None:
        import shapely

        if not isinstance(geometry, Stencil):
            # Freehand outlines often cross themselves; the zero buffer then drops all that has no area.
            geometry = shapely.union_all(shapely.buffer(shapely.make_valid(shapely.get_parts(geometry)), 0))
        if geometry.area:
            self.outlines.append((name.strip() or UNCLASSIFIED, geometry))
        else:
            self.skipped += 1


def paint(drawing: Drawing, shape: tuple[int, int]) -> tuple[np.ndarray, list[str]]:
    """An (H, W) raster that holds n where the n-th of the returned names was drawn, and 0 elsewhere.

    Classes of large objects go first, so a nucleus stays on top of any cell, whatever the order in the file.
    """
    areas = defaultdict(list)
    for name, geometry in drawing.outlines:
        areas[name].append(geometry.area)
    typical_area = {name: statistics.median(sizes) for name, sizes in areas.items()}

    def depth(outline: tuple[str, "Geometry | Stencil"]) -> tuple[bool, float]:
        name, geometry = outline
        return fold(name) in IGNORE_NAMES, -(geometry.area if fold(name) in BACKGROUND_NAMES else typical_area[name])

    numbers = {name: number for number, name in enumerate(areas, start=1)}
    canvas = np.zeros(shape, np.min_scalar_type(len(numbers)))
    for name, geometry in sorted(drawing.outlines, key=depth):
        x0, y0, x1, y1 = geometry.bounds
        left, top = max(0, int(x0)), max(0, int(y0))
        window = canvas[top : max(0, int(np.ceil(y1))), left : max(0, int(np.ceil(x1)))]
        if not window.size:
            raise InputError(
                f"has an outline at x={x0:.0f}, y={y0:.0f}, outside its {shape[1]} × {shape[0]} image. "
                "Export the outlines from that same image, not from the slide that it was cut from."
            )
        if isinstance(geometry, Stencil):
            inside = geometry.inside[top - geometry.top :, left - geometry.left :]
            window[inside[: window.shape[0], : window.shape[1]]] = numbers[name]
        else:
            _fill(window, left, top, geometry, numbers[name])
    return canvas, list(numbers)


def _fill(window: np.ndarray, left: int, top: int, geometry: "Geometry", number: int) -> None:
    """Set the pixels whose centres are inside. Large windows are halved, so that only the edge costs time."""
    import shapely

    shapely.prepare(geometry)
    height, width = window.shape
    box = shapely.box(left, top, left + width, top + height)
    if geometry.covers(box):
        window[:] = number
    elif window.size <= _SMALL_WINDOW:
        rows, columns = np.ogrid[top : top + height, left : left + width]
        # The nudge gives a centre that lies on an edge to one side only.
        window[shapely.contains_xy(geometry, columns + 0.500001, rows + 0.500002)] = number
    elif geometry.intersects(box):
        row, column = (height // 2, 0) if height > width else (0, width // 2)
        _fill(window[: row or None, : column or None], left, top, geometry, number)
        _fill(window[row:, column:], left + column, top + row, geometry, number)
