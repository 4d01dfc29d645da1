"""Covering an image with overlapping tiles, of which only the middles are kept."""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

Shape = tuple[int, int]
Window = tuple[slice, slice]


class Tile(NamedTuple):
    """The `core` that a tile writes, the wider `window` that it reads, and the core's place in that window."""

    core: Window
    window: Window
    inner: Window

    @classmethod
    def of(cls, core: Window, window: Window) -> "Tile":
        return cls(core, window, (_within(core[0], window[0]), _within(core[1], window[1])))

    @classmethod
    def around(cls, core: Window, reach: int, shape: Shape, grid: int = 1) -> "Tile":
        rows, columns = (widen(span, reach, length, grid) for span, length in zip(core, shape, strict=True))
        return cls.of(core, (rows, columns))

    @property
    def origin(self) -> Shape:
        return self.window[0].start, self.window[1].start


def cut_tiles(shape: Shape, size: int, reach: int, grid: int = 1, within: Window | None = None) -> Iterator[Tile]:
    """Cores of about `size` that cover `shape`, each read with `reach` more around it, from a multiple of `grid`.

    With `within`, they cover only that window.
    """
    axes = []
    for length, span in zip(shape, within or whole(shape), strict=True):
        covered = span.stop - span.start
        count = max(1, -(-(covered - reach) // size))  # the two ends each lack a margin, so their cores may be longer
        cores = [slice(*ends) for ends in pairwise(span.start + covered * index // count for index in range(count + 1))]
        axes.append([(core, widen(core, reach, length, grid)) for core in cores])
    for (rows, read_rows), (columns, read_columns) in product(*axes):
        yield Tile.of((rows, columns), (read_rows, read_columns))


def widen(span: slice, reach: int, length: int, grid: int = 1) -> slice:
    return slice(max(0, (span.start - reach) // grid * grid), min(length, -(-(span.stop + reach) // grid) * grid))


def covering(window: Window, resized: Shape, shape: Shape) -> Window:
    """What lies under a window of an image that was resized from `shape`, with the border that resampling needs."""
    rows, columns = (
        slice(max(0, (span.start - 1) * length // after - 1), min(length, -(-(span.stop + 1) * length // after) + 1))
        for span, after, length in zip(window, resized, shape, strict=True)
    )
    return rows, columns


def whole(shape: Shape) -> Window:
    return slice(0, shape[0]), slice(0, shape[1])


def window_around(centre: Shape, shape: Shape, most_pixels: int) -> Window:
    """The squarest window of at most `most_pixels` that lies in `shape`, as near to `centre` as it fits."""
    height = min(shape[0], max(int(most_pixels**0.5), most_pixels // shape[1]))
    width = min(shape[1], most_pixels // height)
    top, left = (
        min(max(0, int(middle) - side // 2), length - side)
        for middle, side, length in zip(centre, (height, width), shape, strict=True)
    )
    return slice(top, top + height), slice(left, left + width)


def _within(span: slice, outer: slice) -> slice:
    return slice(span.start - outer.start, span.stop - outer.start)
