"""What every slide format offers: windows of a pyramid's levels, at any scale."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np

from cytosemi.data.images import Picture
from cytosemi.errors import InputError
from cytosemi.resampling import resample
from cytosemi.tiles import Shape, Window, covering

_MOST_ENLARGEMENT = 1.25  # of a level; beyond it, the next finer one is read


class UnreadableRegionError(Exception):
    """A part of a slide could not be decoded. Other parts may."""


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    """For work that cannot pass over a part of the slide."""
    try:
        yield
    except UnreadableRegionError as error:
        raise InputError(f"A part of {name} cannot be read ({error}). Copy it again.") from error


@dataclass(frozen=True)
class Region:
    """(3, h, w) uint8 pixels of one level, whose first is at `origin` of that level's `shape`."""

    pixels: np.ndarray
    origin: Shape
    shape: Shape

    def scaled(self, shape: Shape, window: Window) -> np.ndarray:
        """A window of the slide as it would be if resized to `shape`."""
        return resample(self.pixels, self.shape, shape, window, self.origin)

    def crop(self, top: int, left: int, height: int, width: int, mirror: bool = True) -> np.ndarray:
        """By the level's own coordinates. Beyond the slide's edge it is mirrored, or else black."""
        top, left = top - self.origin[0], left - self.origin[1]
        part = self.pixels[:, max(0, top) : top + height, max(0, left) : left + width]
        if part.shape[1:] == (height, width):
            return part
        above, before = max(0, -top), max(0, -left)
        padding = (0, 0), (above, height - above - part.shape[1]), (before, width - before - part.shape[2])
        return np.pad(part, padding, mode="symmetric" if mirror else "constant")


class Slide(ABC):
    """Safe to read from several threads.

    Attributes:
        levels: Each level's shape, finest first.
        mpp: µm per pixel of the finest, if the header says.
        missing_share: The part of the finest level for which the file holds no data.
        is_enhanced: Whether an enhancer made these pixels.
    """

    levels: list[Shape]
    mpp: float | None = None
    missing_share = 0.0
    is_enhanced = False

    @property
    def shape(self) -> Shape:
        return self.levels[0]

    @abstractmethod
    def _read(self, level: int, window: Window) -> np.ndarray:
        """(3, h, w) uint8."""

    def close(self) -> None:  # noqa: B027  # only some formats hold a file open
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def level_for(self, shape: Shape) -> int:
        """The coarsest level that has the detail of the slide resized to `shape`."""
        fine_enough = [index for index, own in enumerate(self.levels) if max(own) * _MOST_ENLARGEMENT >= max(shape)]
        return max(fine_enough, default=0)

    def region(self, shape: Shape, window: Window, level: int | None = None) -> Region:
        """What lies under a window of the slide resized to `shape`."""
        level = self.level_for(shape) if level is None else level
        own = self.levels[level]
        rows, columns = covering(window, shape, own)
        try:
            return Region(self._read(level, (rows, columns)), (rows.start, columns.start), own)
        except MemoryError:
            raise
        except Exception as error:  # each codec has errors of its own
            raise UnreadableRegionError(f"{type(error).__name__}: {error}") from error

    def scaled(self, shape: Shape, window: Window) -> np.ndarray:
        return self.region(shape, window).scaled(shape, window)


class Field(Slide):
    """A plain image, held whole."""

    def __init__(self, picture: Picture) -> None:
        self._pixels, self.levels, self.mpp = picture.pixels, [picture.pixels.shape[1:]], picture.mpp

    def _read(self, level: int, window: Window) -> np.ndarray:
        return self._pixels[:, *window]
