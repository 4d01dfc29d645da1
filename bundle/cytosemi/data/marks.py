"""A mask or annotation file as it was drawn: its values, colours or names, before any has a meaning."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cytosemi.data.annotations import read_drawing
from cytosemi.data.damaged_masks import is_smeared_binary, restore
from cytosemi.data.listing import ANNOTATION_SUFFIXES, has_suffix
from cytosemi.data.outlines import paint
from cytosemi.data.planes import ReadOptions
from cytosemi.data.rasters import Raster, read_raster
from cytosemi.data.samples import Sample
from cytosemi.data.text import fold
from cytosemi.errors import InputError

UNMARKED = ""  # the name of what lies outside every outline
BLACK = "#000000"

_MOST_COLOURS = 5000
_STRIP_ROWS = 256


class Mark(NamedTuple):
    """One kind of pixel. A palette entry or a grey level has both a value and a colour."""

    value: int | None = None
    colour: str | None = None
    name: str | None = None
    in_palette: bool = False

    @property
    def keys(self) -> list[str]:
        """The ways in which the `classes` option may refer to it."""
        return [fold(str(key)) for key in (self.name, self.colour, self.value) if key is not None]


@dataclass
class Marking:
    codes: np.ndarray  # (H, W) integers
    marks: dict[int, Mark]  # by code, ascending
    areas: dict[int, int]  # pixels, by code
    is_wide: bool = False  # stored with more than 8 bits, as object ids usually are
    remark: str | None = None

    def translate(self, table: Sequence[int], dtype: type = np.uint8, step: int = 1) -> np.ndarray:
        """Replace each mark by its entry in `table`, at every `step`-th pixel."""
        codes = self.codes[::step, ::step]
        lookup: np.ndarray = np.array(table, dtype)
        known = np.array(list(self.marks), codes.dtype)
        result: np.ndarray = np.empty(codes.shape, dtype)
        for top in range(0, len(codes), _STRIP_ROWS):
            result[top : top + _STRIP_ROWS] = lookup[np.searchsorted(known, codes[top : top + _STRIP_ROWS])]
        return result


def read_marking(sample: Sample, shape: tuple[int, int], plane: int | None = None) -> Marking:
    """The marks of a sample, whose image has the given (H, W)."""
    if sample.mask is None:
        raise InputError(f"{sample.name} has no mask. Give it one, or leave it out.")
    is_drawn = has_suffix(sample.mask, ANNOTATION_SUFFIXES)
    source = read_drawing(sample.mask, sample.image) if is_drawn else read_raster(sample.mask, ReadOptions(plane=plane))
    try:
        size = source.values.shape[:2] if isinstance(source, Raster) else source.size or shape
        if tuple(size) != tuple(shape):
            cure = "One is rotated; save both upright." if size == shape[::-1] else "Export both at one size."
            raise InputError(f"is {size[1]} × {size[0]}, but {sample.name} is {shape[1]} × {shape[0]}. {cure}")
        if isinstance(source, Raster):
            return _from_raster(source)
        codes, names = paint(source, shape)
    except InputError as error:
        raise InputError(f"{sample.mask} {error}") from None
    areas = _areas(codes)
    marks = {code: Mark(name=[UNMARKED, *names][code]) for code in areas}
    return Marking(codes, marks, areas, remark="Points, lines and bare boxes were skipped" if source.skipped else None)


def _from_raster(raster: Raster) -> Marking:
    values = _integers(raster)
    if raster.palette is not None:
        return _from_palette(values[..., 0], raster.palette)
    if values.shape[2] == 3 and (values == values[..., :1]).all():
        values = values[..., :1]
    marking = None if raster.is_lossy else _from_values(values)
    if marking is None or (values.shape[2] == 1 and values.itemsize == 1 and is_smeared_binary(marking.areas)):
        marking = _from_values(restore(values.astype(np.uint8)))
        marking.remark = "Values blurred by compression were restored"
    return marking


def _integers(raster: Raster) -> np.ndarray:
    values = raster.values
    if values.shape[2] not in (1, 3):
        raise InputError(f"has {values.shape[2]} channels. Save the mask with one, or as RGB.")
    if raster.alpha is not None and raster.alpha.any() and not raster.alpha.all():  # a layer painted over the image
        painted = raster.alpha[..., None] > raster.alpha.max() / 2
        values = values * painted if (values * painted).any() else painted
    if values.dtype == bool:
        return values.astype(np.uint8)
    if values.dtype.kind == "f":
        if not (np.isfinite(values) & (values == np.rint(values))).all():
            raise InputError("holds fractions, like a map of probabilities. Save the mask with whole numbers.")
        return values.astype(np.int32)
    return values


def _from_values(values: np.ndarray) -> Marking:
    if values.shape[2] == 1:
        areas = _areas(values[..., 0])
        marks = {value: Mark(value, _hex(value * 0x010101) if 0 <= value < 256 else None) for value in areas}
        return Marking(values[..., 0], marks, areas, is_wide=values.itemsize > 1)
    codes = np.zeros(values.shape[:2], np.uint32)
    for channel in np.moveaxis(values >> 8 if values.max() > 255 else values, -1, 0):
        codes <<= 8
        codes |= channel.astype(np.uint8)
    areas = _areas(codes)
    if len(areas) > _MOST_COLOURS:
        raise InputError(f"has {len(areas):,} colours, like a photograph. Check that it is the mask.")
    return Marking(codes, {code: Mark(None if code % 0x010101 else code & 255, _hex(code)) for code in areas}, areas)


def _from_palette(indices: np.ndarray, palette: np.ndarray) -> Marking:
    areas = _areas(indices)
    if (palette == palette[:, :1]).all():
        # A short grey palette is how a program packed a grey mask. A full ramp or a blank one says nothing.
        is_packed = len(np.unique(palette)) < 256 and len(np.unique(palette[list(areas)])) == len(areas)
        return _from_values((palette[indices, 0] if is_packed else indices)[..., None])
    marks = {index: Mark(index, "#" + palette[index].tobytes().hex(), in_palette=True) for index in areas}
    return Marking(indices, marks, areas)


def _hex(code: int) -> str:
    return f"#{code:06x}"


def _areas(codes: np.ndarray) -> dict[int, int]:
    """Count pixels by code. Masks are long runs of one value, so counting runs is quick."""
    flat = codes.ravel()
    starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
    values, which = np.unique(flat[starts], return_inverse=True)
    return dict(
        zip(values.tolist(), np.bincount(which, np.diff(starts, append=flat.size)).astype(int).tolist(), strict=True)
    )
