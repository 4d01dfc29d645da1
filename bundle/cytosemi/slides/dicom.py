"""DICOM that OpenSlide does not take: single fields, and tiled files that lack a pyramid's attributes."""

import warnings
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, pixel_array

from cytosemi.data.images import ReadOptions, to_pixels
from cytosemi.data.planes import check_size, pick_plane, scale_from
from cytosemi.errors import InputError
from cytosemi.slides.slide import Slide
from cytosemi.tiles import Window

_NOT_THE_SPECIMEN = {"LABEL", "OVERVIEW", "THUMBNAIL"}
_MOST_FRAMES_COMPARED = 64

# Over-long names and the like do not touch the pixels, and the warnings would quote the patient's name.
warnings.filterwarnings("ignore", module="pydicom")


def read_header(path: Path) -> pydicom.Dataset:
    return pydicom.dcmread(path, stop_before_pixels=True)


def is_pyramid_level(header: pydicom.Dataset) -> bool:
    return "TotalPixelMatrixRows" in header and "VOLUME" in header.get("ImageType", ())


def lesser_levels(paths: Sequence[Path]) -> set[Path]:
    """A DICOM slide is a series of files. These are all but the finest of each series."""
    series: dict[tuple[Path, str], list[tuple[int, Path]]] = {}
    for path in paths:
        try:
            header = read_header(path)
        except Exception:  # it stays in the list, and is reported when it is opened
            continue
        if "TotalPixelMatrixRows" in header and "ImageType" in header:
            rows = 0 if _NOT_THE_SPECIMEN & set(header.ImageType) else header.TotalPixelMatrixRows
            series.setdefault((path.parent, header.get("SeriesInstanceUID", path.name)), []).append((rows, path))
    return {path for files in series.values() for _, path in sorted(files)[:-1]}


class DicomSlide(Slide):
    def __init__(self, path: Path, header: pydicom.Dataset, options: ReadOptions) -> None:
        self._path, self._header, self._options = path, header, options
        self._frame = header.Rows, header.Columns
        check_size(*self._frame)
        shape = header.get("TotalPixelMatrixRows", header.Rows), header.get("TotalPixelMatrixColumns", header.Columns)
        down, self._across = (-(-length // side) for length, side in zip(shape, self._frame, strict=True))
        planes, spare = divmod(int(header.get("NumberOfFrames", 1)), down * self._across)
        if spare or header.get("DimensionOrganizationType") == "TILED_SPARSE":
            raise InputError("has sparse tiles but no Image Type. Export it again, as a standard DICOM slide.")
        self._first = pick_plane(planes, options) * down * self._across
        self._range = None if down * self._across == 1 else (0.0, 2.0**header.BitsStored - 1)
        self.levels, self.mpp = [shape], _scale(header)
        self._steps = self._across, 1  # from a frame's number to that of the one below, and to the right
        if min(down, self._across) > 1 and header.get("DimensionOrganizationType") != "TILED_FULL":
            self._steps = self._find_order(down)

    def _find_order(self, down: int) -> tuple[int, int]:
        """A file that does not say may hold its tiles by rows or by columns. In the right order, their edges meet."""
        count = min(down * self._across, _MOST_FRAMES_COMPARED)
        first = self._first + (down * self._across - count) // 2
        frames = (self._decode(index).astype(int) for index in range(first, first + count))
        tops, bottoms, lefts, rights = zip(*((f[:, 0], f[:, -1], f[..., 0], f[..., -1]) for f in frames), strict=True)
        by_rows, by_columns = (np.abs(np.subtract(a[1:], b[:-1])).mean() for a, b in ((lefts, rights), (tops, bottoms)))
        if min(by_rows, by_columns) > 0.6 * max(by_rows, by_columns):
            raise InputError("does not say where its tiles lie. Export it again, as a standard DICOM slide.")
        return (self._across, 1) if by_rows <= by_columns else (1, down)

    def _read(self, level: int, window: Window) -> np.ndarray:
        (rows, columns), (height, width) = window, self._frame
        downs, acrosses = (
            range(s.start // side, -(-s.stop // side)) for s, side in zip(window, self._frame, strict=True)
        )
        block = np.empty((3, len(downs) * height, len(acrosses) * width), np.uint8)
        for (row, down), (column, across) in product(enumerate(downs), enumerate(acrosses)):
            frame = self._decode(self._first + down * self._steps[0] + across * self._steps[1])
            block[:, row * height : (row + 1) * height, column * width : (column + 1) * width] = frame
        top, left = downs[0] * height, acrosses[0] * width
        return block[:, rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]

    def _decode(self, index: int) -> np.ndarray:
        values, colours = pixel_array(self._path, index=index), self._header.PhotometricInterpretation
        if colours == "PALETTE COLOR":
            values = apply_color_lut(values, self._header)
        pixels = to_pixels(np.atleast_3d(values), self._options, str(self._path), self._range)
        return 255 - pixels if colours == "MONOCHROME1" else pixels


def _scale(header: Any) -> float | None:
    groups = header.get("SharedFunctionalGroupsSequence") or [{}]
    measures = groups[0].get("PixelMeasuresSequence") or [header]
    spacing = measures[0].get("PixelSpacing")
    return scale_from(*(1 / float(size) for size in spacing), unit="mm") if spacing and all(spacing) else None
