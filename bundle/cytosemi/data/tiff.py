"""TIFF in its many dialects: planar, tiled, pyramidal, OME, ImageJ and Aperio."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from cytosemi.data.planes import ReadOptions, check_size, orient, pick_plane, scale_from, take_plane
from cytosemi.data.rasters import Raster
from cytosemi.errors import InputError

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # a damaged file gets one message, from us

_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_NOT_SCENES = ("thumbnail", "label", "macro", "overview")


def read_tiff(path: Path, options: ReadOptions) -> Raster:
    with tifffile.TiffFile(path) as tiff:
        series, options = pick_scene(tiff, options)
        page = series.keyframe
        check_size(page.imagelength, page.imagewidth, series.nbytes)
        if not all(page.databytecounts) and not page.is_tiled:
            raise ValueError("pixel data is missing")
        # An (H, W, C) array saved without axis names looks like H planes that are C pixels wide.
        is_channels_last = series.axes == "QYX" and 2 * series.shape[2] < min(series.shape[:2])
        values = take_plane(series.asarray(), "YXC" if is_channels_last else series.axes, options)
        raster = interpret(orient(values, page.tags.valueof("Orientation", 1)), page)
        raster.mpp = tiff_scale(tiff, page)
        return raster


def write_tiff(path: Path, pixels: np.ndarray, mpp: float | None, **layout: Any) -> None:
    """Save (3, H, W) uint8 with its scale."""
    scale: dict[str, Any] = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": RESUNIT.CENTIMETER} if mpp else {}
    tifffile.imwrite(path, np.moveaxis(pixels, 0, -1), photometric="rgb", metadata=None, **scale, **layout)


def pick_scene(tiff: tifffile.TiffFile, options: ReadOptions) -> tuple[tifffile.TiffPageSeries, ReadOptions]:
    """The series to read, and the options that are left to apply to it."""
    first, *others = tiff.series
    others = [series for series in others if not series.keyframe.is_reduced]
    scenes = [first, *(series for series in others if series.name.lower() not in _NOT_SCENES)]
    return scenes[pick_plane(len(scenes), options)], replace(options, plane=None) if len(scenes) > 1 else options


def interpret(values: np.ndarray, page: tifffile.TiffPage) -> Raster:
    raster = Raster(values, is_lossy=page.compression in _JPEG)
    has_alpha = page.extrasamples in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
    if has_alpha and values.shape[2] == page.samplesperpixel:
        raster.values, raster.alpha = values[..., :-1], values[..., -1]
    if page.photometric == PHOTOMETRIC.SEPARATED:
        remaining = _inverted(raster.values, page)
        raster.values = (remaining[..., :3] * (remaining[..., 3:4] / np.float32(_white(values, page)))).round()
    elif page.photometric == PHOTOMETRIC.MINISWHITE and page.bitspersample == 8 and values.shape[2] == 1:
        # ImageJ's inverting look-up table: an image is seen through it, but a mask keeps its stored values.
        raster.palette = np.arange(256, dtype=np.uint8)[::-1, None].repeat(3, axis=1)
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        raster.values = _inverted(raster.values, page)
    elif page.photometric == PHOTOMETRIC.PALETTE:
        # ImageJ marks a many-channel image so too, with the first channel's display colours.
        if values.shape[2] == 1 and page.colormap is not None:
            raster.palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
    elif page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) and not raster.is_lossy:
        raise InputError(f"stores its colours as {PHOTOMETRIC(page.photometric).name}. Export it as RGB.")
    return raster


def _white(values: np.ndarray, page: tifffile.TiffPage) -> int:
    return 1 if values.dtype.kind == "f" else 2**page.bitspersample - 1


def _inverted(values: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    return ~values if values.dtype == bool else _white(values, page) - values


def tiff_scale(tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> float | None:
    if tiff.is_ome and (pixels := ElementTree.fromstring(tiff.ome_metadata or "").find(".//{*}Pixels")) is not None:
        sizes = [float(pixels.get(f"PhysicalSize{axis}", 0)) for axis in "XY"]
        if all(sizes):
            return scale_from(*(1 / size for size in sizes), unit=pixels.get("PhysicalSizeXUnit", "µm"))
    if tiff.is_svs and (match := re.search(r"\bMPP = (\d*\.?\d*[1-9])", page.description)):
        return scale_from(1 / float(match[1]), 1 / float(match[1]), unit="µm")
    units: dict[int, str] = {RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "cm", RESUNIT.MILLIMETER: "mm"}
    units[RESUNIT.MICROMETER] = "µm"
    unit = (tiff.imagej_metadata or {}).get("unit") or units.get(page.resolutionunit, "")
    return scale_from(*page.resolution, unit=str(unit))
